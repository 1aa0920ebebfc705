/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

/* This SNP machine's own launch policy, which takes a slow report. AMOUNT_UNKNOWN if not recorded. */
int own_policy_read(const char *sysroot, uint64_t *ret, Error *error);
