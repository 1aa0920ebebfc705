/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/describe.h"

#define STOP_TIMEOUT_DEFAULT_SEC 60
#define STOP_TIMEOUT_MAX_SEC 86400

static int command_define(const Arguments *arguments, json_t **ret, Error *error) {
    return client_call_with_domain(CALL_JOB, "Define", arguments, ret, error);
}

static int command_create(const Arguments *arguments, json_t **ret, Error *error) {
    return client_call_with_domain(CALL_JOB, "Create", arguments, ret, error);
}

static int command_start(const Arguments *arguments, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "Start", ret, error, "s", arguments->operands[0]);
}

static int command_stop(const Arguments *arguments, json_t **ret, Error *error) {
    uint64_t timeout = STOP_TIMEOUT_DEFAULT_SEC;

    int r = arguments_get_number(arguments, OPTION_TIMEOUT, STOP_TIMEOUT_MAX_SEC, &timeout, error);
    if (r != 0)
        return r;
    return client_call(CALL_JOB, "Stop", ret, error, "sbu", arguments->operands[0],
                       arguments->options[OPTION_FORCE] != NULL, (uint32_t)timeout);
}

static int command_delete(const Arguments *arguments, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "Delete", ret, error, "sb", arguments->operands[0],
                       arguments->options[OPTION_FORCE] != NULL);
}

static void print_outcome(json_t *result) {
    _cleanup_table_ Table line = {.alignment = "l"};

    print_remarks(result);
    if (!json_object_get(result, "state"))
        table_add_plain(&line, "Guest %s is gone.", member_text(result, "uuid"));
    else
        table_add_plain(&line, "Guest %s is %s: %s %s (%s).", member_text(result, "name"),
                        member_text(result, "state"), member_text(result, "variant"),
                        member_text(result, "mechanism"), evidence_sentence(result));
    table_print(&line);
}

const Command guest_commands[] = {
    {"define", "FILE", "Render a domain and define it in libvirt", OPTIONS_REQUEST, command_define,
     print_outcome},
    {"create", "FILE", "Define a domain and start it; a new one that cannot start is not kept",
     OPTIONS_REQUEST, command_create, print_outcome},
    {"start", "GUEST", "Render a guest again and start it", 0, command_start, print_outcome},
    {"stop", "GUEST", "Shut a guest down and free what it holds",
     OPTION_BIT(OPTION_FORCE) | OPTION_BIT(OPTION_TIMEOUT), command_stop, print_outcome},
    {"delete", "GUEST", "Remove a guest's definition; its disks stay", OPTION_BIT(OPTION_FORCE),
     command_delete, print_outcome},
    {0},
};
