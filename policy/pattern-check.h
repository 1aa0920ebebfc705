/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"

/*
 * A mistyped pattern matches nothing, and its guests then fall through to a later rule, which may be weaker.
 * These report a pattern in `match` that cannot mean what its author wrote.
 */
void check_tenant_pattern(JsonFile *file, json_t *match, const char *pattern, const char *folded);
void check_name_pattern(JsonFile *file, json_t *match, const char *pattern);
