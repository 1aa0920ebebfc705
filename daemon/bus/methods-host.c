/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The methods that act on the host as a whole. */

#include "daemon/bus/methods.h"
#include "daemon/host.h"
#include "daemon/job.h"
#include "daemon/observe.h"
#include "daemon/reconcile.h"
#include "lib/base/clock.h"

#define DRAIN_POLL_SEC 0.25
#define RECONCILE_PATIENCE_SEC 120.0

/* One at a time. It asks each guest once, and kills none. */
typedef struct Drain {
    Manager *manager;
    sd_bus_message *request;
    Caller caller;
    uint64_t deadline_usec;
    ev_timer timer;
    StringList asked; /* UUIDs */
    StringList remaining;
    StringList due; /* UUIDs */
} Drain;

void bus_drop_drain(Manager *manager) {
    Drain *drain = TAKE_PTR(manager->drain);

    if (!drain)
        return;
    ev_timer_stop(manager->loop, &drain->timer);
    sd_bus_message_unref(drain->request);
    string_list_done(&drain->asked);
    string_list_done(&drain->remaining);
    string_list_done(&drain->due);
    free(drain);
}

static int note_remaining(const Guest *guest, void *userdata, _unused_ Error *error) {
    Drain *drain = userdata;

    if (guest->state != GUEST_DEFINED)
        string_list_add(&drain->remaining, guest->name);
    if (guest->state == GUEST_RUNNING && !string_list_contains(&drain->asked, guest->uuid.text))
        string_list_add(&drain->due, guest->uuid.text);
    return drain->remaining.failed ? -ENOMEM : 0;
}

/* A guest that is busy with another job is asked at a later poll. */
static void ask_to_stop(Drain *drain, const char *uuid) {
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;

    if (ledger_find_guest(drain->manager->ledger, uuid, &guest, &ignored) != 0)
        return;

    JobOrder order = job_order_for(&guest, OPERATION_SHUTDOWN, &drain->caller);
    order.by_nsevd = true;
    if (job_submit(drain->manager, &order, &ignored) == 0)
        string_list_add(&drain->asked, uuid);
}

static void on_drain_timer(_unused_ struct ev_loop *loop, ev_timer *timer, _unused_ int events) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;
    Drain *drain = timer->data;
    Manager *manager = drain->manager;

    string_list_done(&drain->remaining);
    string_list_done(&drain->due);
    int r = ledger_list_guests(manager->ledger, note_remaining, drain, &error);
    if (r == 0 && !manager->cordon)
        r = refuse(&error, REFUSAL_CONFLICT, "the host was uncordoned, which ends the drain");
    FOREACH_STRING (uuid, &drain->due)
        if (r == 0)
            ask_to_stop(drain, *uuid);

    if (r == 0 && drain->remaining.count > 0 && clock_usec(CLOCK_MONOTONIC) < drain->deadline_usec) {
        manager_start_timer(manager, &drain->timer, on_drain_timer, drain, DRAIN_POLL_SEC);
        return;
    }
    result = json_pack("{s:b, s:o}", "cordoned", true, "remaining", json_from_string_list(&drain->remaining));
    bus_reply(drain->request, r, result, &error);
    bus_drop_drain(manager);
}

static int begin_drain(Manager *manager, sd_bus_message *request, Error *error) {
    uint32_t timeout_sec;
    Caller caller;

    int r = sd_bus_message_read(request, "u", &timeout_sec);
    if (r >= 0)
        r = bus_identify(manager, request, &caller, error);
    if (r != 0)
        return r;
    if (manager->drain)
        return refuse(error, REFUSAL_BUSY,
                      "the host is being drained already; wait for that, or uncordon it");

    Drain *drain = manager->drain = calloc(1, sizeof(Drain));
    if (!drain)
        return -ENOMEM;
    drain->manager = manager;
    drain->request = sd_bus_message_ref(request);
    drain->caller = caller;
    drain->deadline_usec = clock_usec(CLOCK_MONOTONIC) + timeout_sec * USEC_PER_SEC;
    manager_start_timer(manager, &drain->timer, on_drain_timer, drain, 0);
    return 0;
}

static int change_host(Manager *manager, sd_bus_message *request, Error *error) {
    const char *reason = NULL;

    if (method_is(request, "Reload"))
        return manager_reload_policy(manager, error);

    int r = method_is(request, "Uncordon") ? 0 : sd_bus_message_read(request, "s", &reason);
    if (r >= 0)
        r = host_set_cordon(manager, reason && !*reason && manager->cordon ? manager->cordon : reason, error);
    return r == 0 && method_is(request, "Drain") ? begin_drain(manager, request, error) : r;
}

static void answer_host(Manager *manager, sd_bus_message *request) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;

    int r = change_host(manager, request, &error);
    if (r == 0 && method_is(request, "Drain"))
        return;
    if (method_is(request, "Reload"))
        result = json_pack("{s:I, s:o}", "n_rules", (json_int_t)manager->policy.n_rules, "warnings",
                           json_from_string_list(&manager->policy.warnings));
    else
        result =
            json_pack("{s:b, s:s*}", "cordoned", manager->cordon != NULL, "cordon_reason", manager->cordon);
    bus_reply(request, r, result, &error);
}

DEFINE_METHOD(bus_method_host) {
    return bus_authorize(manager, request, ACTION_MANAGE_HOST, answer_host);
}

static void answer_reconciled(Manager *manager, sd_bus_message *request, bool stale) {
    _cleanup_(string_list_done) StringList warnings = {0};
    _cleanup_(error_done) Error error = {0};
    int r = 0;

    observe_say_unanswered(manager, &warnings);

    _cleanup_json_ json_t *result =
        json_pack("{s:b, s:o}", "stale", stale, "warnings", json_from_string_list(&warnings));
    if (stale)
        r = refuse(&error, manager->link == LINK_DOWN ? REFUSAL_UNREACHABLE : REFUSAL_BUSY,
                   "nsevd could not compare every guest with libvirt; see 'journalctl -u nsevd'");
    bus_reply(request, r, result, &error);
}

/* A comparison that was under way when the request came may have missed what the caller has just done. */
static void begin_reconciling(Manager *manager, sd_bus_message *request, _unused_ bool stale) {
    observe_expire(manager);
    reconcile_now(manager);
    reconcile_wait(manager, request, RECONCILE_PATIENCE_SEC, answer_reconciled);
}

static void await_reconciling(Manager *manager, sd_bus_message *request) {
    reconcile_wait(manager, request, JOB_PATIENCE_SEC, begin_reconciling);
}

DEFINE_METHOD(bus_method_reconcile) {
    return bus_authorize(manager, request, ACTION_MANAGE_HOST, await_reconciling);
}
