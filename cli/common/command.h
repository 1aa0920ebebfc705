/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/arguments.h"
#include "lib/base/json-file.h"

/*
 * A command runs to a JSON result, which --json prints as it is and its printer shows to people. A command
 * may give a result along with a refusal; that is shown too.
 */
typedef int (*CommandRun)(const Arguments *arguments, json_t **ret, Error *error);
typedef void (*CommandPrint)(json_t *result);

typedef struct Command {
    const char *name; /* one word or two */
    const char *
        operand; /* NULL for none; in [brackets] if it may be left out; ends in "..." if it may be repeated */
    const char *summary;
    OptionSet options;
    CommandRun run;
    CommandPrint print;
} Command;

/* Each command-GROUP.c has a table, which ends with a zeroed entry. */
extern const Command plan_commands[];
extern const Command guest_commands[];
extern const Command status_commands[];
extern const Command capacity_commands[];
extern const Command policy_commands[];
extern const Command host_commands[];
extern const Command reserve_commands[];
extern const Command adopt_commands[];
extern const Command events_commands[];
extern const Command cordon_commands[];
extern const Command export_commands[];
extern const Command measure_commands[];
extern const Command verify_commands[];
extern const Command session_commands[];
extern const Command launch_commands[];
extern const Command exits_commands[];
extern const Command compare_commands[];
extern const Command report_commands[];
