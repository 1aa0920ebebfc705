/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <inttypes.h>

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#define KIND_WIDTH 17

static void print_event(json_t *event) {
    time_t seconds = (time_t)(member_number(event, "time_usec") / USEC_PER_SEC);
    json_t *details = json_object_get(event, "details"), *detail;
    _cleanup_table_ Table line = {.alignment = "l"};
    const char *name = member_text(event, "name");
    char time[32] = "";
    struct tm local;
    size_t i;

    if (localtime_r(&seconds, &local))
        strftime(time, sizeof(time), "%F %T", &local);
    table_add(&line, json_object_get(event, "error") ? STYLE_WARNING : STYLE_PLAIN,
              "%6" PRIu64 "  %s  %-*s  %s%s%s", member_number(event, "sequence"), time, KIND_WIDTH,
              member_text(event, "kind"), name, *name && json_array_size(details) > 0 ? ": " : "",
              json_array_size(details) > 0 ? json_string_value(json_array_get(details, 0)) : "");
    json_array_foreach (details, i, detail)
        if (i > 0)
            table_add_plain(&line, "%*s%s", 31 + KIND_WIDTH, "", json_string_value(detail));
    table_print(&line);
}

static void print_events(json_t *result) {
    json_t *event;
    size_t i;

    if (member_is_true(result, "gap"))
        fputs("warning: earlier events have left the audit trail\n", stderr);
    json_array_foreach (json_object_get(result, "events"), i, event)
        print_event(event);
}

/* nsevd answers a page at a time. */
static int read_events(uint64_t after, json_t **ret, Error *error) {
    int r = client_call(CALL_QUERY, "Events", ret, error, "t", after);

    while (r == 0 && member_is_true(*ret, "more")) {
        _cleanup_json_ json_t *page = NULL;

        r = client_call(CALL_QUERY, "Events", &page, error, "t", member_number(*ret, "sequence"));
        if (r == 0 &&
            (json_array_extend(json_object_get(*ret, "events"), json_object_get(page, "events")) < 0 ||
             json_object_del(page, "events") < 0 ||
             (!member_is_true(page, "gap") && json_object_del(page, "gap") < 0) ||
             json_object_update(*ret, page) < 0))
            r = -ENOMEM;
    }
    return r;
}

static int follow_events(uint64_t after, bool as_json, Error *error) {
    _cleanup_(client_watch_freep) ClientWatch *watch = NULL;

    /* Listening comes first, so that no event falls between a reading and the wait after it. */
    int r = client_watch_events(&watch, error);
    while (r == 0) {
        _cleanup_json_ json_t *result = NULL;
        json_t *event;
        size_t i;

        if ((r = read_events(after, &result, error)) != 0)
            break;
        after = member_number(result, "sequence");
        if (!as_json)
            print_events(result);
        json_array_foreach (as_json ? json_object_get(result, "events") : NULL, i, event) {
            json_dumpf(event, stdout, JSON_COMPACT);
            putchar('\n');
        }
        r = fflush(stdout) != 0 ? fault(error, -errno, "cannot write the output")
                                : client_watch_wait(watch, error);
    }
    return r;
}

static int command_events(const Arguments *arguments, json_t **ret, Error *error) {
    uint64_t after = 0;

    int r = arguments_get_number(arguments, OPTION_SINCE, INT64_MAX, &after, error);
    if (r != 0)
        return r;
    if (arguments->options[OPTION_FOLLOW])
        return follow_events(after, arguments->options[OPTION_JSON] != NULL, error);
    return read_events(after, ret, error);
}

static int command_why(const Arguments *arguments, json_t **ret, Error *error) {
    return client_call(CALL_QUERY, "Explain", ret, error, "s", arguments->operands[0]);
}

static void print_explanation(json_t *result) {
    json_t *guest = json_object_get(result, "guest");
    _cleanup_table_ Table line = {.alignment = "l"};

    print_events(result);
    putchar('\n');
    if (guest)
        print_outcome(guest);
    else
        table_add_plain(&line, "nsev has no guest %s now.", member_text(result, "name"));
    if (json_object_get(result, "qemu_error"))
        table_add(&line, STYLE_BAD, "QEMU's first error in the last launch: %s",
                  member_text(result, "qemu_error"));
    table_print(&line);
    print_remarks(result);
}

/* The trail tells what the comparison changed. */
static int command_reconcile(_unused_ const Arguments *arguments, json_t **ret, Error *error) {
    _cleanup_json_ json_t *before = NULL, *outcome = NULL;

    int r = client_call(CALL_QUERY, "Events", &before, error, "t", (uint64_t)INT64_MAX);
    if (r == 0)
        r = client_call(CALL_JOB, "Reconcile", &outcome, error, "");
    if (r == 0)
        r = read_events(member_number(before, "sequence"), ret, error);
    return r == 0 && json_object_update_missing(*ret, outcome) < 0 ? -ENOMEM : r;
}

static void print_reconciled(json_t *result) {
    print_events(result);
    printf("nsevd is in step with libvirt%s.\n",
           json_array_size(json_object_get(result, "events")) > 0 ? "" : ", and nothing had to change");
    print_remarks(result);
}

static int command_job(const Arguments *arguments, json_t **ret, Error *error) {
    uint64_t id;

    if (!text_to_uint64(arguments->operands[0], 10, &id))
        return refuse(error, REFUSAL_INVALID,
                      "\"%.40s\" is not a job; give the number that --no-wait printed",
                      arguments->operands[0]);
    return client_call(CALL_QUERY, "GetJob", ret, error, "t", id);
}

static void print_job(json_t *result) {
    _cleanup_table_ Table line = {.alignment = "l"};

    table_add_plain(&line, "Job %" PRIu64 ", for guest %s: %s", member_number(result, "job"),
                    member_text(result, "name"), member_text(result, "state"));
    table_print(&line);
    print_lines(stdout, STYLE_PLAIN, "  ", json_object_get(result, "details"));
}

const Command events_commands[] = {
    {"events", NULL, "Show the audit trail: every decision and change, numbered",
     OPTION_BIT(OPTION_SINCE) | OPTION_BIT(OPTION_FOLLOW), command_events, print_events},
    {"why", "GUEST", "Show what was decided about a guest, and how it failed", 0, command_why,
     print_explanation},
    {"reconcile", NULL, "Have nsevd probe the host, and compare every guest with libvirt and QEMU", 0,
     command_reconcile, print_reconciled},
    {"job", "NUMBER", "Say how a start or stop made with --no-wait has gone", 0, command_job, print_job},
    {0},
};
