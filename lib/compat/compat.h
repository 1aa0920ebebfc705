/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/compat/findings.h"
#include "lib/domain/domain.h"

/* Finds what in the XML cannot work with encryption and rendering cannot fix, for each choice. */
int domain_check_compat(const Domain *domain, const Target *target, Findings *ret);

/*
 * Adds what is wrong with the devices of a running guest, whose XML needs no request. A problem names its
 * device's alias, and reads the same whatever else is plugged or unplugged.
 */
int domain_check_live_devices(const Domain *domain, const Target *target, Choice choice,
                              StringList *ret_problems);

/* Passthrough's firmware keeps this much at the top of RAM. */
#define FIRMWARE_AREA_MIB 2

/*
 * Reads the header of the domain's kernel, as one without the mark would hang under passthrough. A kernel
 * that cannot be read rules passthrough out only when `launching`, since it may be put in place until then.
 * If the header tells, `ret_kernel_mib` gets the room that the kernel needs in one piece.
 */
int domain_check_kernel_mark(const Domain *domain, const Target *target, bool launching, Findings *findings,
                             uint64_t *ret_kernel_mib);
