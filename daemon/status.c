/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/status.h"

#include "daemon/ledger/trail.h"
#include "daemon/observe.h"
#include "daemon/operation.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/host/nested.h"

int status_find_guest(Manager *manager, const char *uuid_or_name, Guest *ret, Error *error) {
    int r = ledger_find_guest(manager->ledger, uuid_or_name, ret, error);

    if (r == REFUSAL_NOT_FOUND)
        error_add(error, "nsev has no guest \"%.255s\"; see 'nsevctl list'", uuid_or_name);
    return r;
}

/* The ledger holds what libvirt has shown; a job under way knows a little more. */
static GuestState shown_state(Manager *manager, const Guest *guest) {
    const Operation *job = operation_find_job(manager, &guest->uuid);

    if (!job || job->settling || guest->state == GUEST_DEFINED || guest->expires_usec > 0)
        return guest->state;
    if (job->kind == OPERATION_SHUTDOWN || job->kind == OPERATION_DESTROY || job->kind == OPERATION_DELETE)
        return GUEST_STOPPING;
    return guest->state == GUEST_RESERVED ? GUEST_STARTING : guest->state;
}

/* A running guest is shown by its claim, which knows nothing of later edits. */
static int add_definition_problem(Manager *manager, Guest *guest, Error *error) {
    _cleanup_(string_list_done) StringList problems = {0};
    _cleanup_free_ char *text = NULL;

    int r = ledger_read_definition_problem(manager->ledger, &guest->uuid, &text, error);
    if (r != 0 || !text)
        return r;
    string_list_say_lines(&problems, guest->problem);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        string_list_addf(&problems, "it cannot start again: %s", line);
    guest_set_problem(guest, &problems);
    return 0;
}

int status_of_guest(Manager *manager, const Caller *caller, const Guest *guest, json_t **ret, Error *error) {
    RangeSet ranges = {0};
    Guest shown = *guest;

    int r =
        guest->state == GUEST_DEFINED ? 0 : ledger_read_ranges(manager->ledger, &guest->uuid, &ranges, error);
    if (r == 0 && guest_runs(guest))
        r = add_definition_problem(manager, &shown, error);
    if (r != 0)
        return r;
    shown.state = shown_state(manager, guest);
    if (*shown.problem && !caller_acts_for(caller, guest->tenant))
        TEXT_COPY(shown.problem, "it has a problem, which only its tenant and root may read");
    _cleanup_json_ json_t *status = guest_to_json(&shown, &manager->target, &ranges);
    r = status ? observe_add_status(manager, guest, status, error) : -ENOMEM;
    if (r == 0)
        *ret = TAKE_PTR(status);
    return r;
}

typedef struct Listing {
    Manager *manager;
    const Caller *caller;
    json_t *guests;
} Listing;

static int add_guest(const Guest *guest, void *userdata, Error *error) {
    Listing *listing = userdata;
    json_t *object = NULL;

    int r = status_of_guest(listing->manager, listing->caller, guest, &object, error);
    return r != 0 ? r : json_array_append_new(listing->guests, object) < 0 ? -ENOMEM : 0;
}

int status_of_guests(Manager *manager, const Caller *caller, json_t **ret, Error *error) {
    _cleanup_json_ json_t *guests = json_array();
    uint64_t first, last;

    int r = ledger_list_guests(manager->ledger, add_guest, &(Listing){manager, caller, guests}, error);
    if (r == 0)
        r = trail_bounds(manager->ledger, &first, &last, error);
    if (r != 0)
        return r;
    *ret = json_pack("{s:O, s:I}", "guests", guests, "sequence", (json_int_t)last);
    return *ret ? 0 : -ENOMEM;
}

typedef struct Census {
    Manager *manager;
    json_int_t by_state[GUEST_UNKNOWN + 1];
    json_int_t differing;
} Census;

static int count_guest(const Guest *guest, void *userdata, _unused_ Error *error) {
    Census *census = userdata;

    census->by_state[shown_state(census->manager, guest)]++;
    census->differing += guest_differs(guest);
    return 0;
}

int status_count_guests(Manager *manager, json_t **ret, Error *error) {
    _cleanup_json_ json_t *states = json_object();
    Census census = {.manager = manager};

    int r = ledger_list_guests(manager->ledger, count_guest, &census, error);
    if (r != 0)
        return r;
    for (size_t i = 0; i < ELEMENTSOF(census.by_state); i++)
        if (json_object_set_new(states, guest_state_names[i], json_integer(census.by_state[i])) < 0)
            return -ENOMEM;
    *ret = json_pack("{s:O, s:I}", "states", states, "differing", census.differing);
    return *ret ? 0 : -ENOMEM;
}

static json_t *counter_to_json(uint64_t count) {
    return count > INT64_MAX ? NULL : json_integer((json_int_t)count);
}

static json_t *pool_to_json(const Target *target, Pool pool, uint64_t total, uint64_t used,
                            uint64_t unmanaged) {
    VmsaCounters counters = {AMOUNT_UNKNOWN, AMOUNT_UNKNOWN};

    if (pool == POOL_VMSA && !target->rehearse)
        counters = nested_read_vmsa_counters();

    /* clang-format off */
    return json_pack("{s:s, s:s, s:o, s:I, s:I, s:b, s:o*, s:o*}",
                     "name", pool_names[pool],
                     "unit", pool_unit(pool),
                     "total", total == AMOUNT_UNKNOWN ? json_null() : json_integer((json_int_t)total),
                     "used", (json_int_t)used,
                     "unmanaged", (json_int_t)unmanaged,
                     "overdrawn", used > total,
                     "swaps", counter_to_json(counters.swaps),
                     "waits", counter_to_json(counters.waits));
    /* clang-format on */
}

static int add_range(Range range, const char *guest_name, void *ranges) {
    _cleanup_free_ char *name = text_escape(guest_name); /* it need not be one of nsev's */
    json_t *object = range_to_json(range);

    if (json_array_append_new(ranges, object) < 0 ||
        json_object_set_new(object, "guest", json_string(name)) < 0)
        return -ENOMEM;
    return 0;
}

/* Each as "virtualization/sev-snp". */
static json_t *offers_to_json(const Target *target) {
    _cleanup_(string_list_done) StringList offers = {0};

    FOREACH_CHOICE (choice)
        if (host_offers(&target->host, *choice) &&
            !(choice->mechanism == MECHANISM_VIRTUALIZATION && target->withdrawn[choice->variant]))
            string_list_addf(&offers, "%s/%s", mechanism_names[choice->mechanism],
                             variant_names[choice->variant]);
    return json_from_string_list(&offers);
}

static json_t *unavailable_to_json(const Target *target) {
    const HostFacts *host = &target->host;
    _cleanup_(string_list_done) StringList reasons = {0};

    for (Mechanism mechanism = MECHANISM_VIRTUALIZATION; mechanism < _MECHANISM_MAX; mechanism++)
        if (*host->why_no_mechanism[mechanism])
            string_list_say(&reasons, "%s: %s", mechanism_names[mechanism],
                            host->why_no_mechanism[mechanism]);
    for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++)
        if (target->withdrawn[variant])
            string_list_say(
                &reasons,
                "%s: the firmware has refused a launch with error 21, as where an update switched it off",
                variant_names[variant]);
        else if (*host->why_no_variant[variant] && !*host->why_no_mechanism[MECHANISM_VIRTUALIZATION])
            string_list_say(&reasons, "%s: %s", variant_names[variant], host->why_no_variant[variant]);
    return json_from_string_list(&reasons);
}

static json_t *counters_to_json(const Manager *manager) {
    const Counters *counters = &manager->counters;
    _cleanup_json_ json_t *refusals = json_object();
    uint64_t age_usec = clock_usec(CLOCK_BOOTTIME) - manager->compared_usec;

    for (int r = 0; r < _REFUSAL_MAX; r++)
        if (counters->refusals[r] > 0 &&
            json_object_set_new(refusals, result_to_error_name(r),
                                json_integer((json_int_t)counters->refusals[r])) < 0)
            return NULL;
    return json_pack("{s:O, s:I, s:I, s:o*}", "refusals", refusals, "launches",
                     (json_int_t)counters->launches, "launch_usec", (json_int_t)counters->launch_usec,
                     "comparison_age_usec",
                     manager->compared_usec > 0 ? json_integer((json_int_t)age_usec) : NULL);
}

int status_of_pools(Manager *manager, json_t **ret, Error *error) {
    const Target *target = &manager->target;
    const HostFacts *host = &target->host;
    Amounts totals = host_pool_totals(host, &target->settings), unmanaged;
    _cleanup_json_ json_t *pools = json_array(), *ranges = json_array();
    _cleanup_free_ char *state_directory = text_escape(manager->options.state_dir);
    _cleanup_(usage_done) Usage usage = {0};

    int r = ledger_read_usage(manager->ledger, &(Uuid){0}, "", &usage, error);
    if (r == 0)
        r = ledger_read_unmanaged(manager->ledger, &unmanaged, error);
    if (r == 0)
        r = ledger_list_ranges(manager->ledger, add_range, ranges, error);
    if (r != 0)
        return r;

    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if ((host_has_pool(host, pool) || usage.used.of[pool] > 0) &&
            json_array_append_new(pools, pool_to_json(target, pool, totals.of[pool], usage.used.of[pool],
                                                      unmanaged.of[pool])) < 0)
            return -ENOMEM;

    /* clang-format off */
    *ret = json_pack("{s:s, s:s, s:b, s:b, s:O, s:o, s:O, s:o, s:o, s:b, s:s*, s:b, s:o, s:s}",
                     "stack", stack_names[host->stack],
                     "l1_variant", variant_names[host->l1_variant],
                     "rehearsal", target->rehearse,
                     "emulated", host->emulated,
                     "pools", pools,
                     "windows", range_set_to_json(&host->passthrough.windows),
                     "ranges", ranges,
                     "offers", offers_to_json(target),
                     "unavailable", unavailable_to_json(target),
                     "cordoned", manager->cordon != NULL,
                     "cordon_reason", manager->cordon,
                     "l1_reports_lost", manager->l1_reports_lost,
                     "counters", counters_to_json(manager),
                     "state_directory", state_directory);
    /* clang-format on */
    return *ret ? 0 : -ENOMEM;
}
