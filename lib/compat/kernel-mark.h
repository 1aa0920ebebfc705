/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/compat/findings.h"
#include "lib/domain/domain.h"
#include "lib/host/target.h"

/* Passthrough's firmware keeps this much at the top of RAM. */
#define FIRMWARE_AREA_MIB 2

/*
 * Reads the header of the domain's kernel, as one without the mark would hang under passthrough. A kernel
 * that cannot be read rules passthrough out only when `launching`, since it may be put in place until then.
 * If the header tells, `ret_kernel_mib` gets the room that the kernel needs in one piece.
 */
int domain_check_kernel_mark(const Domain *domain, const Target *target, bool launching, Findings *findings,
                             uint64_t *ret_kernel_mib);
