/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/domain/findings.h"
#include "lib/domain/target.h"

/*
 * Reads the header of the domain's kernel, as one without the mark would hang under passthrough. A kernel
 * that cannot be read rules passthrough out only when `launching`, since it may be put in place until then.
 */
int domain_check_kernel_mark(const Domain *domain, const Target *target, bool launching, Findings *findings);
