/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <inttypes.h>

#include "cli/common/client.h"
#include "cli/common/describe.h"
#include "cli/guests/commands.h"

static int command_list(_unused_ char **operands, json_t **ret, Error *error) {
    return client_list_guests(ret, error);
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
    print_remarks(result);
}

static void print_guest(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "ll"};

    table_add_field(&table, "Guest", "%s", member_text(result, "name"));
    table_add_field(&table, "UUID", "%s", member_text(result, "uuid"));
    table_add_field(&table, "State", "%s", member_text(result, "state"));
    if (json_object_get(result, "expires_in_sec"))
        table_add_field(&table, "Expires", "in %" PRIu64 " s", member_number(result, "expires_in_sec"));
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

const Command status_commands[] = {
    {"list", NULL, "List the guests", OPTION_LIST(&host_option), command_list, print_list},
    {"show", "GUEST", "Show a guest's protection, and how it was confirmed", OPTION_LIST(&host_option),
     command_show, print_guest},
    {0},
};
