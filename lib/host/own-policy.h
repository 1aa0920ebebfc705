/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

/* The launch policy of this SNP machine, from a report, and so as slow. AMOUNT_UNKNOWN if a sysroot has none.
 */
int own_policy_read(const char *sysroot, uint64_t *ret, Error *error);
