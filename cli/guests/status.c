/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"
#include "cli/common/usage.h"
#include "lib/base/clock.h"
#include "lib/domain/tenant-name.h"

static OPTION(tenant_option, "tenant", "NAME", "List only this tenant's guests, and its use of its quota");

static int keep_tenant(json_t *listing, json_t *usage) {
    json_t *own = json_array();

    FOREACH_ITEM (guest, listing, "guests")
        if (tenant_equal(member_text(guest, "tenant"), member_text(usage, "tenant")))
            json_build_item(&own, json_incref(guest));
    json_object_del(usage, "stale");
    json_object_del(usage, "stale_reason");
    return json_object_update_new(listing, json_pack("{s:o, s:O}", "guests", own, "usage", usage)) < 0
               ? -ENOMEM
               : 0;
}

static int command_list(_unused_ char **operands, json_t **ret, Error *error) {
    _cleanup_json_ json_t *usage = NULL;

    int r = tenant_option.value ? client_call(CALL_QUERY, "GetUsage", &usage, error, "s", tenant_option.value)
                                : 0;
    if (r == 0)
        r = client_list_guests(ret, error);
    return r != 0 || !usage ? r : keep_tenant(*ret, usage);
}

static int command_show(char **operands, json_t **ret, Error *error) {
    return client_call(CALL_QUERY, "Show", ret, error, "s", operands[0]);
}

static void print_list(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "lllllrrll"};

    table_add_headings(&table, "NAME", "TENANT", "STATE", "MECHANISM", "VARIANT", "MEMORY", "VCPUS",
                       "EVIDENCE", "");
    FOREACH_ITEM (guest, result, "guests") {
        const char *state = member_text(guest, "state");

        table_add_texts(&table, member_text(guest, "name"), member_text(guest, "tenant"));
        table_add(&table, streq(state, "running") ? STYLE_GOOD : STYLE_PLAIN, "%s", state);
        if (has_mechanism(guest))
            table_add_texts(&table, member_text(guest, "mechanism"), member_text(guest, "variant"));
        else
            table_add_texts(&table, "-", "-");
        table_add_texts(&table, format_kib(member_number(guest, "memory_kib")).text);
        table_add_plain(&table, "%" PRIu64, member_number(guest, "vcpus"));
        table_add(&table, evidence_style(guest), "%s", evidence_label(guest));
        table_add(&table, STYLE_BAD, "%s",
                  member_count(guest, "problems") > 0 ? "has a problem; see 'nsevctl show'" : "");
    }

    if (member_count(result, "guests") > 0)
        table_print(&table);
    else
        puts("No guests.");

    _cleanup_json_ json_t *tenants = json_pack("[O*]", json_object_get(result, "usage"));
    print_tenants(tenants);
    print_guarantees(json_object_get(result, "usage"));
    print_remarks(result);
}

static void print_guest(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "ll"};

    table_add_field(&table, "Guest", "%s", member_text(result, "name"));
    table_add_field(&table, "UUID", "%s", member_text(result, "uuid"));
    table_add_field(&table, "State", "%s", member_text(result, "state"));
    if (json_object_get(result, "expires_in_sec"))
        table_add_field(&table, "Expires", "in %" PRIu64 " s", member_number(result, "expires_in_sec"));
    if (member_is_true(result, "standing"))
        table_add_field(&table, "Reservation", "standing");
    table_add_field(&table, "Launches", "%" PRIu64, member_number(result, "launches"));
    add_placement_fields(&table, result);
    if (json_object_get(result, "io_protection_ends"))
        table_add_field(&table, "I/O protection ends", "%s", member_text(result, "io_protection_ends"));
    if (member_is_true(result, "debug"))
        table_add_field(&table, "Debugging", "on, so the host can read and change the guest");
    table_print(&table);
    print_runtime_check(result);
    print_protection(result);
    print_remarks(result);
}

#define KIND_WIDTH 17

static OPTION(since_option, "since", "NUMBER", "Show only the events after the one with this number");
static OPTION(follow_option, "follow", NULL,
              "Keep printing new events; with --json, print one object per line");

static void print_event(json_t *event) {
    time_t seconds = (time_t)(member_number(event, "time_usec") / USEC_PER_SEC);
    json_t *details = json_object_get(event, "details");
    const char *name = member_text(event, "name");
    char time[32] = "";
    struct tm local;

    if (localtime_r(&seconds, &local))
        strftime(time, sizeof(time), "%F %T", &local);
    print_line(stdout, json_object_get(event, "error") ? STYLE_WARNING : STYLE_PLAIN,
               "%6" PRIu64 "  %s  %-*s  %s%s%s", member_number(event, "sequence"), time, KIND_WIDTH,
               member_text(event, "kind"), name, *name && json_array_size(details) > 0 ? ": " : "",
               json_array_size(details) > 0 ? json_string_value(json_array_get(details, 0)) : "");
    for (size_t i = 1; i < json_array_size(details); i++)
        print_line(stdout, STYLE_PLAIN, "%*s%s", 31 + KIND_WIDTH, "",
                   json_string_value(json_array_get(details, i)));
}

static void print_events(json_t *result) {
    if (member_is_true(result, "gap"))
        fputs("warning: earlier events have been dropped from the event log\n", stderr);
    FOREACH_ITEM (event, result, "events")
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

static int follow_events(uint64_t after, Error *error) {
    /* Subscribe first, so that no event is missed between a read and the next wait. */
    int r = client_subscribe_events(error);
    while (r == 0) {
        _cleanup_json_ json_t *result = NULL;

        if ((r = read_events(after, &result, error)) != 0)
            break;
        after = member_number(result, "sequence");
        if (!json_option.value)
            print_events(result);
        else
            FOREACH_ITEM (event, result, "events") {
                json_dumpf(event, stdout, JSON_COMPACT);
                putchar('\n');
            }
        r = fflush(stdout) != 0 ? fault(error, -errno, "cannot write the output")
                                : client_wait_for_event(UINT64_MAX, error);
    }
    return r;
}

static int command_events(_unused_ char **operands, json_t **ret, Error *error) {
    uint64_t after = 0;

    int r = option_get_number(&since_option, 0, INT64_MAX, &after, error);
    return r != 0 ? r : follow_option.value ? follow_events(after, error) : read_events(after, ret, error);
}

static int command_why(char **operands, json_t **ret, Error *error) {
    return client_call(CALL_QUERY, "Explain", ret, error, "s", operands[0]);
}

static void print_explanation(json_t *result) {
    json_t *guest = json_object_get(result, "guest");

    print_events(result);
    putchar('\n');
    if (guest)
        print_outcome(guest);
    else
        print_line(stdout, STYLE_PLAIN, "nsev has no guest %s now.", member_text(result, "name"));
    if (json_object_get(result, "qemu_error"))
        print_line(stdout, STYLE_BAD, "QEMU's first error in the last launch: %s",
                   member_text(result, "qemu_error"));
    print_remarks(result);
}

/* The events since it began show what it changed. */
static int command_reconcile(_unused_ char **operands, json_t **ret, Error *error) {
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
    printf("nsevd is in sync with libvirt%s.\n",
           member_count(result, "events") > 0 ? "" : ", and nothing had to change");
    print_remarks(result);
}

static int command_job(char **operands, json_t **ret, Error *error) {
    uint64_t id;

    if (!text_to_uint64(operands[0], 10, &id))
        return refuse(error, REFUSAL_INVALID,
                      "\"%.40s\" is not a job; give the number that --no-wait printed", operands[0]);
    return client_call(CALL_QUERY, "GetJob", ret, error, "t", id);
}

static void print_job(json_t *result) {
    print_line(stdout, STYLE_PLAIN, "Job %" PRIu64 ", for guest %s: %s", member_number(result, "job"),
               member_text(result, "name"), member_text(result, "state"));
    print_lines(stdout, STYLE_PLAIN, "  ", result, "details");
}

const Command status_commands[] = {
    {"list", NULL, "List the guests", OPTION_LIST(&tenant_option, &host_option), command_list, print_list},
    {"show", "GUEST", "Show a guest's protection, and how it was confirmed", OPTION_LIST(&host_option),
     command_show, print_guest},
    {"why", "GUEST", "Show nsevd's decisions about a guest, and its failures", OPTION_LIST(&host_option),
     command_why, print_explanation},
    {"job", "NUMBER", "Show the state of a start or stop run with --no-wait", OPTION_LIST(&host_option),
     command_job, print_job},
    {"events", NULL, "Show the event log of every decision and change",
     OPTION_LIST(&since_option, &follow_option, &host_option), command_events, print_events},
    {"reconcile", NULL,
     "Make nsevd check the host and every guest again\n"
     "It probes the host, compares its records with libvirt and QEMU, and reports what changed.",
     OPTION_LIST(&host_option), command_reconcile, print_reconciled},
    {0},
};
