/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/compat/findings.h"
#include "lib/domain/domain.h"
#include "lib/host/target.h"

/* Finds what rendering cannot mend, for every choice at once. */
int domain_check_compat(const Domain *domain, const Target *target, Findings *ret);

/*
 * Adds what is wrong with the devices of a running guest, whose XML needs no request. A problem names its
 * device's alias, and reads the same whatever else is plugged or unplugged.
 */
int domain_check_live_devices(const Domain *domain, const Target *target, Choice choice,
                              StringList *ret_problems);
