/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/domain/findings.h"

/* Finds what in the XML cannot work with encryption and rendering cannot fix, for each choice. */
int domain_check_compat(const Domain *domain, const Target *target, Compatibility *ret);

/*
 * Adds what is wrong with the devices of a running guest, whose XML needs no request. A problem names its
 * device's alias, and reads the same whatever else is plugged or unplugged.
 */
int domain_check_live_devices(const Domain *domain, const Target *target, Choice choice,
                              StringList *ret_problems);
