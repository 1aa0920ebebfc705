/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"

static OPTION(reason_option, "reason", "TEXT", "Explanation to show to whoever is refused");
static OPTION(timeout_option, "timeout", "SECONDS",
              "How long to wait for the guests to shut down (default: 300)");
static OPTION(force_option, "force", NULL,
              "After that time, power off the guests that remain, and cancel the reservations");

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
        r = client_call(CALL_JOB, force_option.value ? "ForceDrain" : "Drain", ret, error, "su",
                        option_or(&reason_option, ""), (uint32_t)timeout);
    if (r == 0 && member_count(*ret, "remaining") > 0)
        r = refuse(error, REFUSAL_BUSY, "some guests or reservations remain; %s",
                   force_option.value ? "see 'nsevctl why'" : "drain again, or add --force");
    return r;
}

static void print_cordon(json_t *result) {
    puts(member_is_true(result, "cordoned") ? "The host is cordoned: it accepts no new guests."
                                            : "The host accepts new guests.");
    print_lines(stdout, STYLE_WARNING, "remains: ", result, "remaining");
    if (json_object_get(result, "remaining") && member_count(result, "remaining") == 0)
        puts("No managed guest is running, and none is reserved.");
}

/* The first guest that did not start decides the exit code. */
static int command_undrain(_unused_ char **operands, json_t **ret, Error *error) {
    int r = client_call(CALL_JOB, "Undrain", ret, error, "");

    FOREACH_ITEM (guest, *ret, "guests") {
        if (!json_object_get(guest, "error"))
            continue;
        keep_first(&r, result_from_error_name(member_text(guest, "error")));
        FOREACH_ITEM (reason, guest, "reasons")
            error_add(error, "%s: %s", member_text(guest, "name"), json_string_value(reason));
        if (member_count(guest, "reasons") == 0)
            error_add(error, "%s: it did not start, and only its tenant and root may read why",
                      member_text(guest, "name"));
    }
    return r;
}

static void print_undrained(json_t *result) {
    print_cordon(result);
    FOREACH_ITEM (guest, result, "guests")
        if (!json_object_get(guest, "error"))
            print_line(stdout, STYLE_PLAIN, "started: %s", member_text(guest, "name"));
    if (member_count(result, "guests") == 0)
        puts("No guest that a drain has stopped is still off.");
}

const Command maintenance_commands[] = {
    {"cordon", NULL, "Stop accepting new guests\nRunning guests and reservations are left alone.",
     OPTION_LIST(&reason_option, &host_option), command_cordon, print_cordon},
    {"uncordon", NULL, "Accept new guests again", OPTION_LIST(&host_option), command_uncordon, print_cordon},
    {"drain", NULL,
     "Cordon the host and shut every guest down\n"
     "It lists the guests and reservations that remain, and then exits with 8.",
     OPTION_LIST(&reason_option, &timeout_option, &force_option, &host_option), command_drain, print_cordon},
    {"undrain", NULL, "Uncordon the host and start the drained guests", OPTION_LIST(&host_option),
     command_undrain, print_undrained},
    {0},
};
