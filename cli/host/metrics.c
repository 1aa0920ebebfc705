/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/host/metrics.h"

#include "lib/base/clock.h"
#include "lib/domain/request.h"
#include "policy/limits.h"

static void begin_metric(Export *export, const char *name, const char *type, const char *help) {
    add_line(export, "# HELP nsev_%s %s\n# TYPE nsev_%s %s", name, help, name, type);
}

static void write_number(Export *export, const char *name, const char *type, const char *help,
                         uint64_t value) {
    begin_metric(export, name, type, help);
    add_line(export, "nsev_%s %" PRIu64, name, value);
}

static void write_flag(Export *export, const char *name, const char *help) {
    write_number(export, name, "gauge", help, member_is_true(export->capacity, name));
}

/* An unknown total is absent from the result, and so has no sample. */
static void write_pool_metric(Export *export, const char *name, const char *member, const char *help) {
    begin_metric(export, name, "gauge", help);
    FOREACH_ITEM (pool, export->capacity, "pools") {
        json_t *value = json_object_get(pool, member);
        bool in_mib = member_is(pool, "unit", "MiB");

        if (value)
            add_line(export, "nsev_%s{pool=\"%s\",unit=\"%s\"} %" PRIu64, name, member_text(pool, "name"),
                     in_mib ? "bytes" : member_text(pool, "unit"),
                     json_is_boolean(value) ? json_is_true(value)
                                            : member_number(pool, member) * (in_mib ? MIB : 1));
    }
}

static void write_vmsa_counter(Export *export, const char *name, const char *member, const char *help) {
    json_t *pool = export_find_pool(export, POOL_VMSA);

    if (json_object_get(pool, member))
        write_number(export, name, "counter", help, member_number(pool, member));
}

/* Every state has a sample, so that a series falls to zero and does not vanish. */
static void write_guest_metrics(Export *export) {
    const char *state;
    json_t *count;

    begin_metric(export, "guests", "gauge", "Guests and reservations, by state.");
    json_object_foreach (json_object_get(export->guests, "states"), state, count)
        add_line(export, "nsev_guests{state=\"%s\"} %" JSON_INTEGER_FORMAT, state, json_integer_value(count));
    write_number(export, "guests_differing", "gauge",
                 "Running guests that do not have all that they asked for.",
                 member_number(export->guests, "differing"));
}

static void add_seconds(Export *export, const char *name, uint64_t usec) {
    add_line(export, "nsev_%s %" PRIu64 ".%06" PRIu64, name, usec / USEC_PER_SEC, usec % USEC_PER_SEC);
}

static void write_counters(Export *export) {
    json_t *counters = json_object_get(export->capacity, "counters");

    begin_metric(export, "refusals_total", "counter", "Guests not admitted since nsevd started, by error.");
    for (int r = 0; r < _REFUSAL_MAX; r++)
        add_line(export, "nsev_refusals_total{error=\"%s\"} %" PRIu64,
                 strrchr(result_to_error_name(r), '.') + 1,
                 member_number(json_object_get(counters, "refusals"), result_to_error_name(r)));

    begin_metric(export, "launch_duration_seconds", "summary", "Time taken by the starts that nsevd made.");
    add_seconds(export, "launch_duration_seconds_sum", member_number(counters, "launch_usec"));
    add_line(export, "nsev_launch_duration_seconds_count %" PRIu64, member_number(counters, "launches"));

    begin_metric(export, "comparison_age_seconds", "gauge",
                 "Time since the ledger was compared with libvirt.");
    if (json_object_get(counters, "comparison_age_usec"))
        add_seconds(export, "comparison_age_seconds", member_number(counters, "comparison_age_usec"));
}

typedef struct Label {
    char text[2 * TENANT_SIZE];
} Label;

/* The name of a tenant or a rule has no line break, which is the format's third special character. */
static Label escape_label(const char *name) {
    Label label = {0};

    for (char *end = label.text; *name && end < label.text + sizeof(label.text) - 2; name++) {
        if (*name == '"' || *name == '\\')
            *end++ = '\\';
        *end++ = *name;
    }
    return label;
}

/* A quota that is not set is absent from the result, and so has no sample. */
static void write_tenant_metric(Export *export, const char *name, const char *member, const char *help) {
    begin_metric(export, name, "gauge", help);
    FOREACH_ITEM (tenant, export->capacity, "tenants")
        for (Quota quota = 0; quota < QUOTA_STORAGE_MIB; quota++) {
            json_t *value = json_object_get(json_object_get(tenant, member), quota_names[quota]);
            bool in_mib = quota == QUOTA_MEMORY_MIB;

            if (value)
                add_line(export, "nsev_%s{tenant=\"%s\",resource=\"%s\"} %" PRIu64, name,
                         escape_label(member_text(tenant, "tenant")).text,
                         in_mib ? "memory_bytes" : quota_names[quota],
                         (uint64_t)json_integer_value(value) * (in_mib ? MIB : 1));
        }
}

static void write_guarantee_metric(Export *export, const char *name, const char *member, const char *help) {
    begin_metric(export, name, "gauge", help);
    FOREACH_ITEM (guarantee, export->capacity, "guarantees") {
        bool in_mib = member_is(guarantee, "unit", "MiB");

        add_line(export, "nsev_%s{rule=\"%s\",pool=\"%s\",unit=\"%s\"} %" PRIu64, name,
                 escape_label(member_text(guarantee, "rule")).text, member_text(guarantee, "pool"),
                 in_mib ? "bytes" : member_text(guarantee, "unit"),
                 member_number(guarantee, member) * (in_mib ? MIB : 1));
    }
}

void write_prometheus(Export *export) {
    write_number(export, "export_timestamp_seconds", "gauge", "When these figures were taken.", time(NULL));
    write_flag(export, "rehearsal", "1 if nsevd is rehearsing, and nothing is encrypted.");
    write_flag(export, "emulated", "1 if the machine is emulated.");
    write_flag(export, "cordoned", "1 if the host takes no new guests.");
    write_flag(export, "stale", "1 if these figures may be behind libvirt.");
    write_flag(export, "l1_reports_lost", "1 if this L1 can give no evidence until it reboots.");

    begin_metric(export, "offer", "gauge", "1 for each mechanism and variant that the host can run.");
    FOREACH_CHOICE (choice)
        if (export_offers(export, *choice))
            add_line(export, "nsev_offer{mechanism=\"%s\",variant=\"%s\",platform=\"%s\"} 1",
                     mechanism_names[choice->mechanism], variant_names[choice->variant],
                     export_platform(export));

    write_pool_metric(export, "pool_size", "total", "The size of a pool; absent if it is unknown.");
    write_pool_metric(export, "pool_used", "used", "What guests and reservations hold of a pool.");
    write_pool_metric(export, "pool_unmanaged", "unmanaged", "The part held by guests that are not nsev's.");
    write_pool_metric(export, "pool_overdrawn", "overdrawn", "1 if more is held than the pool has.");
    write_vmsa_counter(export, "vmsa_swaps_total", "swaps",
                       "Times that a pooled VMSA was rewritten for another vCPU.");
    write_vmsa_counter(export, "vmsa_waits_total", "waits",
                       "Times that a vCPU had to wait for a pooled VMSA.");
    write_tenant_metric(export, "tenant_used", "used", "What a tenant's guests and reservations hold.");
    write_tenant_metric(export, "tenant_quota", "quota", "The most that they may hold; absent if unlimited.");
    write_guarantee_metric(export, "guarantee_size", "size", "The part of a pool that is kept for a rule.");
    write_guarantee_metric(export, "guarantee_used", "used", "What that rule's tenants hold of the pool.");
    write_guest_metrics(export);
    write_counters(export);
}
