/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/describe.h"

#include "lib/domain/runtime-check.h"
#include "policy/protection.h"

static bool is_protected(json_t *guest) {
    return member_is_true(json_object_get(json_object_get(guest, "protection"), "memory"), "l0");
}

bool has_mechanism(json_t *guest) {
    return !member_is(guest, "mechanism", mechanism_names[MECHANISM_NONE]);
}

const char *evidence_label(json_t *guest) {
    if (member_is(guest, "evidence", "rehearsed"))
        return "rehearsed: UNPROTECTED";
    if (!is_protected(guest))
        return member_is(guest, "evidence", "planned") && member_is(guest, "state", "defined")
                   ? "-"
                   : "UNPROTECTED";
    return member_text(guest, "evidence");
}

static const char *evidence_sentence(json_t *guest) {
    if (member_is(guest, "evidence", "rehearsed"))
        return "rehearsed: nothing is encrypted, and the guest is unprotected";
    if (member_is(guest, "evidence", "planned"))
        return member_is_true(guest, "emulated")
                   ? "planned, on an emulated machine: the hypervisor has not confirmed it"
                   : "planned: the hypervisor has not confirmed it";
    if (!member_is_true(guest, "confirmed"))
        return "the hypervisor reports that the protection is NOT in effect";
    if (member_is(guest, "evidence", "emulated"))
        return "emulated: reported by the hypervisor, on an emulated machine that hides nothing from its real host";
    return "reported by the hypervisor, so only as trustworthy as the host";
}

Style evidence_style(json_t *guest) {
    return !is_protected(guest)                       ? STYLE_BAD
           : member_is(guest, "evidence", "reported") ? STYLE_GOOD
                                                      : STYLE_WARNING;
}

static const char *mechanism_gloss(const char *mechanism) {
    if (streq(mechanism, mechanism_names[MECHANISM_VIRTUALIZATION]))
        return " (a key of its own)";
    return streq(mechanism, mechanism_names[MECHANISM_PASSTHROUGH]) ? " (shares L1's key)" : "";
}

void add_placement_fields(Table *table, json_t *guest) {
    uint64_t vcpus = member_number(guest, "vcpus");
    const char *mechanism = member_text(guest, "mechanism");

    table_add_field(table, "Tenant", "%s", member_text(guest, "tenant"));
    table_add_field(table, "Rule", "%s", member_text(guest, "rule"));
    table_add_field(table, "Mechanism", "%s%s", mechanism, mechanism_gloss(mechanism));
    table_add_field(table, "Variant", "%s", member_text(guest, "variant"));
    table_add_field(table, "Size", "%s, %" PRIu64 " vCPU%s",
                    format_kib(member_number(guest, "memory_kib")).text, vcpus, vcpus == 1 ? "" : "s");
    FOREACH_ITEM (range, guest, "gpa")
        table_add_field(table, "Addresses", "%s at %s",
                        format_kib(member_number(range, "size_mib") * 1024).text, member_text(range, "base"));
    table_add(table, STYLE_HEADING, "Evidence:");
    table_add(table, evidence_style(guest), "%s", evidence_sentence(guest));
}

void print_protection(json_t *guest) {
    static const char *const labels[_ASSET_MAX] = {"Memory", "Registers", "Integrity", "I/O buffers",
                                                   "Attestation"};
    bool rehearsed = member_is(guest, "evidence", "rehearsed");
    json_t *protection = json_object_get(guest, rehearsed ? "planned_protection" : "protection");
    _cleanup_table_ Table table = {.alignment = "llll"};

    if (rehearsed)
        puts("\nNo protection is in effect. A real host would give:");
    putchar('\n');
    table_add_headings(&table, "PROTECTED FROM", "L0", "L1", "OTHER TENANTS");
    for (Asset asset = 0; asset < _ASSET_MAX; asset++) {
        table_add_texts(&table, labels[asset]);
        for (Party party = 0; party < _PARTY_MAX; party++) {
            bool holds = member_is_true(json_object_get(protection, asset_names[asset]), party_names[party]);

            table_add(&table, holds && !rehearsed ? STYLE_GOOD : STYLE_PLAIN, "%s",
                      !holds      ? "no"
                      : rehearsed ? "would be"
                                  : "yes");
        }
    }
    table_print(&table);
}

void print_runtime_check(json_t *guest) {
    _cleanup_table_ Table table = {.alignment = "llll"};

    if (!json_object_get(guest, "effect"))
        return;
    table_add_headings(&table, "IN EFFECT", "ASKED FOR", "REPORTED BY THE HYPERVISOR", "");
    FOREACH_ITEM (row, guest, "effect") {
        bool differs = effect_row_is(row, EFFECT_DIFFERS);

        table_add_texts(&table, member_text(row, "name"), member_text(row, "asked"),
                        member_text(row, "reported"));
        table_add(&table, differs ? STYLE_BAD : STYLE_WARNING, "%s",
                  differs                           ? "DIFFERS"
                  : effect_row_is(row, EFFECT_SAME) ? ""
                                                    : member_text(row, "status"));
    }
    putchar('\n');
    table_print(&table);
    printf("As of %" PRIu64 " s ago; 'nsevctl reconcile' checks again.\n",
           member_number(guest, "effect_age_sec"));
}

bool capacity_offers(json_t *capacity, Choice choice) {
    ShortText name = short_text("%s/%s", mechanism_names[choice.mechanism], variant_names[choice.variant]);

    return member_contains(capacity, "offers", name.text);
}

void print_remarks(json_t *result) {
    print_lines(stderr, STYLE_PLAIN, "changed: ", result, "changes");
    print_warnings(result);
    print_lines(stderr, STYLE_BAD, "problem: ", result, "problems");
    if (member_is_true(result, "stale"))
        print_line(stderr, STYLE_WARNING, "warning: this may be out of date: %s",
                   member_text(result, "stale_reason"));
}

void print_outcome(json_t *result) {
    const char *name = member_text(result, "name"), *state = member_text(result, "state");

    print_remarks(result);
    if (json_object_get(result, "job"))
        printf("Job %" PRIu64 " has begun; see 'nsevctl job'.\n", member_number(result, "job"));
    else if (!*state && *name)
        print_line(stdout, STYLE_PLAIN, "Guest %s has stopped.", name);
    else if (!*state)
        print_line(stdout, STYLE_PLAIN, "Guest %s is gone.", member_text(result, "uuid"));
    else if (!has_mechanism(result))
        print_line(stdout, STYLE_PLAIN, "Guest %s is %s, with no protection.", name, state);
    else
        print_line(stdout, STYLE_PLAIN, "Guest %s is %s: %s %s (%s).", name, state,
                   member_text(result, "variant"), member_text(result, "mechanism"),
                   evidence_sentence(result));
}
