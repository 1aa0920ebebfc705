/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/drain.h"

#include "daemon/core/host.h"
#include "daemon/core/job-stop.h"
#include "daemon/core/reservation.h"
#include "daemon/core/runtime-check.h"
#include "daemon/core/status.h"
#include "lib/base/clock.h"

#define POLL_SEC 0.25
/* libvirt itself waits up to 45 s for a QEMU to die. */
#define KILL_PATIENCE_SEC 60

typedef struct Drain {
    DrainOrder order;
    uint64_t deadline_usec;
    ev_timer timer;
    StringList asked; /* UUIDs */
    StringList due;   /* UUIDs */
    StringList remaining;
} Drain;

void drain_drop(Core *core) {
    _cleanup_free_ Drain *drain = TAKE_PTR(core->drain);

    if (!drain)
        return;
    core->drain_kills = false;
    ev_timer_stop(core->loop, &drain->timer);
    string_list_done(&drain->asked);
    string_list_done(&drain->due);
    string_list_done(&drain->remaining);
}

static int note_remaining(const Guest *guest, void *userdata, _unused_ Error *error) {
    Core *core = userdata;
    Drain *drain = core->drain;

    if (guest->state == GUEST_DEFINED ||
        (guest_is_standing(guest) && status_shown_state(core, guest) == GUEST_RESERVED))
        return 0;
    string_list_add(&drain->remaining, guest->name);
    if ((core->drain_kills || guest_runs(guest)) && !string_list_contains(&drain->asked, guest->uuid.text))
        string_list_add(&drain->due, guest->uuid.text);
    return drain->remaining.failed ? -ENOMEM : 0;
}

/* A guest that is busy with another job is asked at a later poll. */
static void ask_to_stop(Core *core, const char *text) {
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;
    Uuid uuid;

    if (!uuid_parse(text, &uuid) || ledger_find_guest(core->ledger, &uuid, &guest, &ignored) != 0)
        return;
    if (core->drain_kills && reservation_stop(core, &guest, &ignored) == 0)
        return;
    /* Asking a hung QEMU would block, and the kill would then have to wait for that. */
    if (!core->drain_kills && runtime_check_is_stuck(core, &uuid))
        return;
    if (job_drain(core, &guest, core->drain_kills, &ignored) == 0)
        string_list_add(&core->drain->asked, text);
}

static void begin_killing(Core *core) {
    Drain *drain = core->drain;

    core->drain_kills = true;
    drain->deadline_usec = clock_usec(CLOCK_MONOTONIC) + KILL_PATIENCE_SEC * USEC_PER_SEC;
    string_list_done(&drain->asked);
}

DEFINE_TIMER_HANDLER(poll_guests) {
    _cleanup_(error_done) Error error = {0};
    Core *core = timer->data;
    Drain *drain = core->drain;

    bool overdue = clock_usec(CLOCK_MONOTONIC) >= drain->deadline_usec;
    if (overdue && drain->order.force && !core->drain_kills) {
        begin_killing(core);
        overdue = false;
    }
    string_list_done(&drain->remaining);
    string_list_done(&drain->due);

    int r = ledger_list_guests(core->ledger, NULL, ALL_GUESTS, note_remaining, core, &error);
    if (r == 0 && !core->cordon)
        r = refuse(&error, REFUSAL_CONFLICT, "the host was uncordoned, which ends the drain");
    FOREACH_STRING (uuid, &drain->due)
        if (r == 0)
            ask_to_stop(core, *uuid);

    if (r == 0 && drain->remaining.count > 0 && !overdue) {
        timer_start(core->loop, &drain->timer, poll_guests, core, POLL_SEC);
        return;
    }
    drain->order.done(drain->order.userdata, r, &error, &drain->remaining);
    drain_drop(core);
}

static void give_way(Core *core) {
    _cleanup_(error_done) Error error = {0};
    const Drain *drain = core->drain;

    int r = refuse(&error, REFUSAL_CONFLICT, "a drain with --force has taken this one's place");
    drain->order.done(drain->order.userdata, r, &error, &drain->remaining);
    drain_drop(core);
}

int drain_begin(Core *core, const DrainOrder *order, Error *error) {
    if (core->drain && !order->force)
        return refuse(error, REFUSAL_BUSY,
                      "the host is being drained already; wait for that, or add --force");

    int r = host_set_cordon(core, order->reason, error);
    if (r == 0 && core->drain)
        give_way(core);
    if (r != 0 || !(core->drain = malloc(sizeof(Drain))))
        return r != 0 ? r : -ENOMEM;
    *core->drain =
        (Drain){*order, .deadline_usec = clock_usec(CLOCK_MONOTONIC) + order->timeout_sec * USEC_PER_SEC};
    timer_start(core->loop, &core->drain->timer, poll_guests, core, 0);
    return 0;
}
