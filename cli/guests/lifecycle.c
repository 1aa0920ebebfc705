/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"

#define STOP_TIMEOUT_DEFAULT_SEC 60

static int command_define(const Arguments *arguments, json_t **ret, Error *error) {
    return client_call_with_domain(CALL_JOB, "Define", arguments, ret, error, "");
}

static int command_create(const Arguments *arguments, json_t **ret, Error *error) {
    return client_call_with_domain(CALL_JOB, arguments->options[OPTION_PAUSED] ? "CreatePaused" : "Create",
                                   arguments, ret, error, "");
}

static int command_start(const Arguments *arguments, json_t **ret, Error *error) {
    bool paused = arguments->options[OPTION_PAUSED], queued = arguments->options[OPTION_NO_WAIT];

    if (paused && queued)
        return refuse(error, REFUSAL_INVALID, "--paused and --no-wait do not go together; leave one out");
    return client_call(CALL_JOB,
                       paused   ? "StartPaused"
                       : queued ? "QueueStart"
                                : "Start",
                       ret, error, "s", arguments->operands[0]);
}

static int command_stop(const Arguments *arguments, json_t **ret, Error *error) {
    uint64_t timeout = STOP_TIMEOUT_DEFAULT_SEC;

    int r = arguments_get_number(arguments, OPTION_TIMEOUT, TIMEOUT_MAX_SEC, &timeout, error);
    if (r != 0)
        return r;
    return client_call(CALL_JOB, arguments->options[OPTION_NO_WAIT] ? "QueueStop" : "Stop", ret, error, "sbu",
                       arguments->operands[0], arguments->options[OPTION_FORCE] != NULL, (uint32_t)timeout);
}

static int command_delete(const Arguments *arguments, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "Delete", ret, error, "sb", arguments->operands[0],
                       arguments->options[OPTION_FORCE] != NULL);
}

const Command guest_commands[] = {
    {"define", "FILE", "Render a domain and define it in libvirt", OPTIONS_REQUEST, command_define,
     print_outcome},
    {"create", "FILE", "Define a domain and start it; a new one that cannot start is not kept",
     OPTIONS_REQUEST | OPTION_BIT(OPTION_PAUSED), command_create, print_outcome},
    {"start", "GUEST", "Render a guest again and start it",
     OPTION_BIT(OPTION_NO_WAIT) | OPTION_BIT(OPTION_PAUSED), command_start, print_outcome},
    {"stop", "GUEST", "Shut a guest down and free what it holds",
     OPTION_BIT(OPTION_FORCE) | OPTION_BIT(OPTION_TIMEOUT) | OPTION_BIT(OPTION_NO_WAIT), command_stop,
     print_outcome},
    {"delete", "GUEST", "Remove a guest's definition or reservation; its disks stay",
     OPTION_BIT(OPTION_FORCE), command_delete, print_outcome},
    {0},
};
