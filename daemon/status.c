/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/status.h"

#include "daemon/operation.h"

int status_find_guest(Manager *manager, const char *uuid_or_name, Guest *ret, Error *error) {
    int r = ledger_find_guest(manager->ledger, uuid_or_name, ret, error);

    if (r == REFUSAL_NOT_FOUND)
        error_add(error, "nsev has no guest \"%.255s\"; see 'nsevctl list'", uuid_or_name);
    return r;
}

/* The ledger holds what libvirt has shown; a job under way knows a little more. */
static GuestState shown_state(Manager *manager, const Guest *guest) {
    const Operation *job = operation_find_job(manager, &guest->uuid);

    if (!job || job->settling || job->kind == OPERATION_DEFINE || guest->state == GUEST_DEFINED)
        return guest->state;
    if (job->kind == OPERATION_CREATE || job->kind == OPERATION_START)
        return guest->state == GUEST_RESERVED ? GUEST_STARTING : guest->state;
    return GUEST_STOPPING;
}

int status_of_guest(Manager *manager, const Guest *guest, json_t **ret, Error *error) {
    RangeSet ranges = {0};
    Guest shown = *guest;

    int r =
        guest->state == GUEST_DEFINED ? 0 : ledger_read_ranges(manager->ledger, &guest->uuid, &ranges, error);
    if (r != 0)
        return r;
    shown.state = shown_state(manager, guest);
    *ret = guest_to_json(&shown, &manager->target, &ranges);
    return *ret ? 0 : -ENOMEM;
}

typedef struct Listing {
    Manager *manager;
    json_t *guests;
} Listing;

static int add_guest(const Guest *guest, void *userdata, Error *error) {
    Listing *listing = userdata;
    json_t *object = NULL;

    int r = status_of_guest(listing->manager, guest, &object, error);
    return r != 0 ? r : json_array_append_new(listing->guests, object) < 0 ? -ENOMEM : 0;
}

int status_of_guests(Manager *manager, json_t **ret, Error *error) {
    _cleanup_json_ json_t *guests = json_array();

    int r = ledger_list_guests(manager->ledger, add_guest, &(Listing){manager, guests}, error);
    if (r != 0)
        return r;
    *ret = json_pack("{s:O}", "guests", guests);
    return *ret ? 0 : -ENOMEM;
}

static json_t *pool_to_json(Pool pool, uint64_t total, uint64_t used, uint64_t unmanaged) {
    /* clang-format off */
    return json_pack("{s:s, s:s, s:o, s:I, s:I, s:b}",
                     "name", pool_names[pool],
                     "unit", pool_unit(pool),
                     "total", total == AMOUNT_UNKNOWN ? json_null() : json_integer((json_int_t)total),
                     "used", (json_int_t)used,
                     "unmanaged", (json_int_t)unmanaged,
                     "overdrawn", used > total);
    /* clang-format on */
}

static int add_range(Range range, const char *guest_name, void *ranges) {
    json_t *object = range_to_json(range);

    if (json_array_append_new(ranges, object) < 0 ||
        json_object_set_new(object, "guest", json_string(guest_name)) < 0)
        return -ENOMEM;
    return 0;
}

int status_of_pools(Manager *manager, json_t **ret, Error *error) {
    const Target *target = &manager->target;
    const HostFacts *host = &target->host;
    Amounts totals = host_pool_totals(host, &target->settings), unmanaged;
    _cleanup_json_ json_t *pools = json_array(), *ranges = json_array();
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
            json_array_append_new(
                pools, pool_to_json(pool, totals.of[pool], usage.used.of[pool], unmanaged.of[pool])) < 0)
            return -ENOMEM;

    /* clang-format off */
    *ret = json_pack("{s:s, s:s, s:b, s:b, s:O, s:o, s:O}",
                     "stack", stack_names[host->stack],
                     "l1_variant", variant_names[host->l1_variant],
                     "rehearsal", target->rehearse,
                     "emulated", host->emulated,
                     "pools", pools,
                     "windows", range_set_to_json(&host->passthrough.windows),
                     "ranges", ranges);
    /* clang-format on */
    return *ret ? 0 : -ENOMEM;
}
