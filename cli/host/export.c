/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Exports this host's capacity to monitoring systems and schedulers. docs/exports.md describes them. */

#include <ctype.h>

#include "cli/common/client.h"
#include "cli/common/command.h"
#include "cli/common/describe.h"
#include "lib/backend/table.h"
#include "lib/base/clock.h"
#include "lib/host/pools.h"

#define NFD_NAMESPACE "nsev.feature.node.kubernetes.io/"
#define NFD_LIFETIME_SEC 300

static OPTION(output_option, "output", "FILE", "Replace FILE in one step instead of printing");
static Option *const export_options[] = {&output_option, &host_option, NULL};

typedef struct Export {
    json_t *capacity;
    json_t *guests;
    StringList lines;
} Export;

#define add_line(export, ...) string_list_addf(&(export)->lines, __VA_ARGS__)

static json_t *find_pool(const Export *export, Pool wanted) {
    return member_find(export->capacity, "pools", "name", pool_names[wanted]);
}

/* 0 if the host lacks the pool or its size is unknown: either way it has nothing to offer. */
static uint64_t pool_total(const Export *export, Pool pool) {
    return member_number(find_pool(export, pool), "total");
}

/* Advertising an offer whose pool is empty or unknown would only attract guests that are then refused. */
static bool is_usable(const Export *export, Choice choice) {
    HostFacts host = {DEFAULT_BACKEND,
                      .virtualization.ciphertext_hiding_asids = find_pool(export, POOL_ASID_SNP) != NULL};
    Amounts cost = host_guest_cost(&host, &default_settings, choice, 1, 1);

    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (cost.of[pool] > 0 && pool_total(export, pool) == 0)
            return false;
    return capacity_offers(export->capacity, choice);
}

static const char *platform_of(const Export *export) {
    if (member_is_true(export->capacity, "rehearsal"))
        return "rehearsed";
    return member_is_true(export->capacity, "emulated") ? "emulated" : "hardware";
}

/* Names get a prefix unless the hardware is real, so that a request for real protection cannot match. */
static ShortText scheduler_name(const Export *export, const char *stem, const char *suffix) {
    const char *platform = platform_of(export);
    bool real = streq(platform, "hardware");

    return short_text("%s%s%s%s", real ? "" : platform, real ? "" : "-", stem, suffix);
}

static ShortText offer_name(const Export *export, Choice choice) {
    const char *generation = startswith(variant_names[choice.variant], "sev-");

    return scheduler_name(export, choice.mechanism == MECHANISM_VIRTUALIZATION ? "own-key-" : "shared-key-",
                          generation ? generation : variant_names[choice.variant]);
}

static ShortText pool_name(const Export *export, Pool pool) {
    return scheduler_name(export, pool_names[pool], streq(pool_unit(pool), "MiB") ? "-mib" : "");
}

static void write_nfd(Export *export) {
    time_t expiry = time(NULL) + NFD_LIFETIME_SEC;
    bool offers = false;
    char stamp[32];

    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&expiry, &(struct tm){0}));
    add_line(export, "# +expiry-time=%s", stamp);
    FOREACH_CHOICE (choice)
        if (is_usable(export, *choice)) {
            add_line(export, NFD_NAMESPACE "%s=true", offer_name(export, *choice).text);
            offers = true;
        }

    bool accepting =
        offers && !member_is_true(export->capacity, "cordoned") && !member_is_true(export->capacity, "stale");
    add_line(export, NFD_NAMESPACE "%s=%s", scheduler_name(export, "accepting", "").text,
             accepting ? "true" : "false");

    /* Totals, since the scheduler subtracts its own pods. */
    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (pool_total(export, pool) > 0) {
            add_line(export, "# +no-label");
            add_line(export, "nsev-%s=%" PRIu64, pool_name(export, pool).text, pool_total(export, pool));
        }
}

static ShortText nova_name(ShortText name) {
    for (char *c = name.text; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return name;
}

/* No traits: Nova would schedule on one, and then boot the guest from XML without <nsev:guest>. */
static void write_nova(Export *export) {
    add_line(export, "# Merge this with any other entry for $COMPUTE_NODE: two stop nova-compute.\n"
                     "meta:\n  schema_version: '1.0'\n"
                     "providers:\n  - identification:\n      uuid: '$COMPUTE_NODE'");

    size_t count = 0;
    for (Pool pool = 0; pool < _POOL_MAX; pool++) {
        /* Nova counts ASIDs itself, and Placement takes totals from 1 to INT32_MAX. */
        if (streq(pool_unit(pool), "slots") || pool_total(export, pool) == 0)
            continue;
        if (count++ == 0)
            add_line(export, "    inventories:\n      additional:");
        add_line(export, "        - CUSTOM_NSEV_%s:\n            total: %" PRIu64,
                 nova_name(pool_name(export, pool)).text, MIN_OF(pool_total(export, pool), INT32_MAX));
    }
}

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
    json_t *pool = find_pool(export, POOL_VMSA);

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

static void write_prometheus(Export *export) {
    write_number(export, "export_timestamp_seconds", "gauge", "When these figures were taken.", time(NULL));
    write_flag(export, "rehearsal", "1 if nsevd is rehearsing, and nothing is encrypted.");
    write_flag(export, "emulated", "1 if the machine is emulated.");
    write_flag(export, "cordoned", "1 if the host takes no new guests.");
    write_flag(export, "stale", "1 if these figures may be behind libvirt.");
    write_flag(export, "l1_reports_lost", "1 if this L1 can give no evidence until it reboots.");

    begin_metric(export, "offer", "gauge", "1 for each mechanism and variant that the host can run.");
    FOREACH_CHOICE (choice)
        if (is_usable(export, *choice))
            add_line(export, "nsev_offer{mechanism=\"%s\",variant=\"%s\",platform=\"%s\"} 1",
                     mechanism_names[choice->mechanism], variant_names[choice->variant], platform_of(export));

    write_pool_metric(export, "pool_size", "total", "The size of a pool; absent if it is unknown.");
    write_pool_metric(export, "pool_used", "used", "What guests and reservations hold of a pool.");
    write_pool_metric(export, "pool_unmanaged", "unmanaged", "The part held by guests that are not nsev's.");
    write_pool_metric(export, "pool_overdrawn", "overdrawn", "1 if more is held than the pool has.");
    write_vmsa_counter(export, "vmsa_swaps_total", "swaps",
                       "Times that a pooled VMSA was rewritten for another vCPU.");
    write_vmsa_counter(export, "vmsa_waits_total", "waits",
                       "Times that a vCPU had to wait for a pooled VMSA.");
    write_guest_metrics(export);
    write_counters(export);
}

static int run_export(void (*write_format)(Export *), json_t *guests, json_t **ret, Error *error) {
    _cleanup_json_ json_t *capacity = NULL;

    int r = client_call(CALL_QUERY, "Capacity", &capacity, error, "");
    if (r != 0)
        return r;

    Export export = {.capacity = capacity, .guests = guests};
    write_format(&export);

    /* A scheduler must never get partial output. */
    _cleanup_free_ char *text = export.lines.failed ? NULL : string_list_join(&export.lines, "\n");
    string_list_done(&export.lines);
    const char *path = output_option.value;
    _cleanup_json_ json_t *result = text ? json_pack("{s:s, s:s+, s:b}", "platform", platform_of(&export),
                                                     "text", text, "\n", "written", path != NULL)
                                         : NULL;
    r = !result ? -ENOMEM : path ? output_write(path, member_text(result, "text"), error) : 0;
    if (r == 0)
        *ret = TAKE_PTR(result);
    return r;
}

static int command_prometheus(_unused_ char **operands, json_t **ret, Error *error) {
    _cleanup_json_ json_t *counts = NULL;

    int r = client_call(CALL_QUERY, "CountGuests", &counts, error, "");
    return r != 0 ? r : run_export(write_prometheus, counts, ret, error);
}

static int command_nfd(_unused_ char **operands, json_t **ret, Error *error) {
    return run_export(write_nfd, NULL, ret, error);
}

static int command_nova(_unused_ char **operands, json_t **ret, Error *error) {
    return run_export(write_nova, NULL, ret, error);
}

static void print_export(json_t *result) {
    if (!member_is_true(result, "written"))
        fputs(member_text(result, "text"), stdout);
}

const Command export_commands[] = {
    {"export prometheus", NULL, "Print capacity and counters as Prometheus metrics", export_options,
     command_prometheus, print_export},
    {"export nfd", NULL, "Print a Kubernetes Node Feature Discovery file", export_options, command_nfd,
     print_export},
    {"export nova", NULL, "Print a provider.yaml fragment for OpenStack Nova", export_options, command_nova,
     print_export},
    {0},
};
