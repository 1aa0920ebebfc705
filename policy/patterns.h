/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"

/*
 * The patterns in a policy. A mistyped one matches nothing, and its guests then fall through to a later rule,
 * which may be weaker. So these report a JSON string that cannot mean what its author wrote.
 */

#define PATTERN_SIZE 256

/* Adds the pattern to `written`, and to `folded` as tenant_fold() spells names. */
void pattern_read_tenant(JsonFile *file, json_t *string, StringList *written, StringList *folded);
/* For the name of a domain or a network, where case counts. */
void pattern_read_name(JsonFile *file, json_t *string, char ret[static PATTERN_SIZE]);

bool patterns_match(const StringList *patterns, const char *text);
/* Whether the pattern `earlier` surely matches every tenant that `later` could. */
bool pattern_shadows(const char *earlier, const char *later);
/* Whether it matches only its own text. */
bool pattern_is_literal(const char *pattern);
