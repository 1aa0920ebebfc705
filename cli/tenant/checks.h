/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/option.h"
#include "lib/attest/checks.h"

/* The list of checks that each of a tenant's commands returns. */

/*
 * Reads `skip`, whose values may name any of `required`. `inputs` has the options that each check uses, or
 * NULL. They are refused if that check is skipped, since the tenant would believe that they had been checked.
 */
int checks_read_skip(const Option *skip, RequiredSet required,
                     Option *const *const inputs[static _REQUIRED_MAX], Checks *ret, Error *error);

/*
 * Builds a command's result from its checks and `details`, which it takes and which may be NULL. `r` is the
 * outcome of the rest of the command. Returns 0, and marks the result valid, only if both were good.
 */
int checks_to_result(const Checks *checks, int r, json_t *details, json_t **ret, Error *error);
void print_checks(json_t *result);

/* Joins a short array of names with commas. */
ShortText member_words(json_t *result, const char *key);
