/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"

#define DRAIN_TIMEOUT_DEFAULT_SEC 300

static const char *reason_of(const Arguments *arguments) {
    return arguments->options[OPTION_REASON] ? arguments->options[OPTION_REASON] : "";
}

static int command_cordon(const Arguments *arguments, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "Cordon", ret, error, "s", reason_of(arguments));
}

static int command_uncordon(_unused_ const Arguments *arguments, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "Uncordon", ret, error, "");
}

static int command_drain(const Arguments *arguments, json_t **ret, Error *error) {
    uint64_t timeout = DRAIN_TIMEOUT_DEFAULT_SEC;

    int r = arguments_get_number(arguments, OPTION_TIMEOUT, TIMEOUT_MAX_SEC, &timeout, error);
    if (r == 0)
        r = client_call(CALL_JOB, "Drain", ret, error, "su", reason_of(arguments), (uint32_t)timeout);
    if (r == 0 && json_array_size(json_object_get(*ret, "remaining")) > 0)
        r = refuse(error, REFUSAL_BUSY,
                   "some guests or reservations remain; drain again, or use 'nsevctl stop --force'");
    return r;
}

static void print_cordon(json_t *result) {
    puts(member_is_true(result, "cordoned") ? "The host is cordoned, and makes no new claim."
                                            : "The host takes new guests.");
    print_lines(stdout, STYLE_WARNING, "remains: ", json_object_get(result, "remaining"));
}

const Command cordon_commands[] = {
    {"cordon", NULL, "Refuse new guests, and leave running and reserved ones alone",
     OPTION_BIT(OPTION_REASON), command_cordon, print_cordon},
    {"uncordon", NULL, "Take new guests again", 0, command_uncordon, print_cordon},
    {"drain", NULL, "Cordon, shut every guest down, and report what remains",
     OPTION_BIT(OPTION_REASON) | OPTION_BIT(OPTION_TIMEOUT), command_drain, print_cordon},
    {0},
};
