/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdbool.h>

/*
 * Two tenant names are the same if they differ only in case, or in whether an accent is composed. The locale
 * plays no part. This needs libunistring, so nsev-hook and the filter cannot use it.
 */

/* A key that is equal for the same tenants: the name case-folded, in NFC. NULL when out of memory. */
char *tenant_fold(const char *tenant);
/* False when out of memory. */
bool tenant_equal(const char *a, const char *b);
