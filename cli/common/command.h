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

/* Commands that run and inspect guests through nsevd. */
extern const Command adopt_commands[], console_commands[], launch_commands[], lifecycle_commands[],
    plan_commands[], status_commands[];

/* Commands that manage and diagnose a host. */
extern const Command capacity_commands[], diagnostics_commands[], doctor_commands[], export_commands[],
    maintenance_commands[], policy_commands[], probe_commands[];

/* A support bundle holds the results of these. */
int command_doctor(char **operands, json_t **ret, Error *error);
int command_probe(char **operands, json_t **ret, Error *error);

/* Commands that measure the performance of guests. */
extern const Command compare_commands[], exits_commands[];

/* Commands with which a tenant makes an image, and runs it on a host that it distrusts. */
extern const Command deploy_commands[], image_commands[], unlock_commands[];

/* Other commands that a tenant runs on its own machine. None of them talks to nsevd. */
extern const Command measure_commands[], session_commands[], verify_commands[];
