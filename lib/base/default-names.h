/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/string-list.h"

/*
 * The patterns of the domain names to which the policy gives a default request. nsevd publishes them, so that
 * the hook and the filter know whose guest a domain is even while nsevd is down. This needs only libc.
 */
#define DEFAULT_NAMES_FILE "default-names"
#define DEFAULT_NAMES_MAX 256
#define DEFAULT_NAME_NEEDS_REQUEST \
    "the policy gives a guest of this name a default request; rename it, or change the policy"

bool default_names_include(const char *name);
