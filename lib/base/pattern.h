/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/macro.h"

/*
 * Shell patterns over UTF-8 characters, with libc alone. fnmatch() will not do: its answer depends on the
 * locale, and it takes a malformed pattern for plain text without saying so.
 */

bool pattern_matches(const char *pattern, const char *text);

/* Moves past one element, such as "a", "\\*" or "[a-z]". Returns what is wrong with it, or NULL. */
const char *pattern_skip_element(const char **pattern);

/*
 * The patterns of the domain names to which the policy gives a default request. nsevd publishes them, so that
 * the hook and the filter know whose guest a domain is even while nsevd is down. This needs only libc.
 */
#define DEFAULT_NAMES_FILE "default-names"
#define DEFAULT_NAMES_MAX 256
#define DEFAULT_NAME_NEEDS_REQUEST \
    "the policy gives a guest of this name a default request; rename it, or change the policy"

/* With NULL, whether they include any name. */
bool default_names_include(const char *name);
