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
