/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/describe.h"
#include "cli/host/commands.h"

static OPTION(reason_option, "reason", "TEXT", "Explanation to show to whoever is refused");
static OPTION(timeout_option, "timeout", "SECONDS",
              "How long to wait for the guests to shut down (default: 300)");

static int command_cordon(_unused_ char **operands, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "Cordon", ret, error, "s", option_or(&reason_option, ""));
}

static int command_uncordon(_unused_ char **operands, json_t **ret, Error *error) {
    return client_call(CALL_JOB, "Uncordon", ret, error, "");
}

static int command_drain(_unused_ char **operands, json_t **ret, Error *error) {
    uint64_t timeout = 300;

    int r = option_get_number(&timeout_option, 0, TIMEOUT_MAX_SEC, &timeout, error);
    if (r == 0)
        r = client_call(CALL_JOB, "Drain", ret, error, "su", option_or(&reason_option, ""),
                        (uint32_t)timeout);
    if (r == 0 && member_count(*ret, "remaining") > 0)
        r = refuse(error, REFUSAL_BUSY,
                   "some guests or reservations remain; drain again, or use 'nsevctl stop --force'");
    return r;
}

static void print_cordon(json_t *result) {
    puts(member_is_true(result, "cordoned") ? "The host is cordoned: it accepts no new guests."
                                            : "The host accepts new guests.");
    print_lines(stdout, STYLE_WARNING, "remains: ", result, "remaining");
}

const Command cordon_commands[] = {
    {"cordon", NULL, "Stop accepting new guests\nRunning guests and reservations are left alone.",
     OPTION_LIST(&reason_option, &host_option), command_cordon, print_cordon},
    {"uncordon", NULL, "Accept new guests again", OPTION_LIST(&host_option), command_uncordon, print_cordon},
    {"drain", NULL,
     "Cordon the host and shut every guest down\n"
     "It lists the guests and reservations that remain, and then exits with 8.",
     OPTION_LIST(&reason_option, &timeout_option, &host_option), command_drain, print_cordon},
    {0},
};
