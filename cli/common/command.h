/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/output.h"
#include "cli/common/shared-options.h"

/* A table of commands ends with a zeroed entry. */
typedef struct Command {
    const char *name;    /* one word or two */
    const char *operand; /* NULL for none; "[X]" if it is optional; "X..." for any number */
    const char *help;    /* a line for the list of commands; any further lines are for its own --help */
    Option *const *options;

    /* `operands` ends with NULL. The result is what --json prints. It may come along with a refusal. */
    int (*run)(char **operands, json_t **ret, Error *error);
    /* Prints the result for people. */
    void (*print)(json_t *result);
} Command;
