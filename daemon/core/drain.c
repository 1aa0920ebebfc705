/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/drain.h"

#include "daemon/core/host.h"
#include "daemon/core/job-stop.h"
#include "lib/base/clock.h"

#define POLL_SEC 0.25

typedef struct Drain {
    Caller caller;
    uint64_t deadline_usec;
    DrainHandler done;
    void *userdata;
    ev_timer timer;
    StringList asked; /* UUIDs */
    StringList due;   /* UUIDs */
    StringList remaining;
} Drain;

void drain_drop(Core *core) {
    _cleanup_free_ Drain *drain = TAKE_PTR(core->drain);

    if (!drain)
        return;
    ev_timer_stop(core->loop, &drain->timer);
    string_list_done(&drain->asked);
    string_list_done(&drain->due);
    string_list_done(&drain->remaining);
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
static void ask_to_stop(Core *core, const char *text) {
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;
    Uuid uuid;

    if (!uuid_parse(text, &uuid) || ledger_find_guest(core->ledger, &uuid, &guest, &ignored) != 0)
        return;

    JobOrder order = job_order_for(&guest, &core->drain->caller);
    order.by_nsevd = true;
    if (job_stop(core, &order, false, 0, &ignored) == 0)
        string_list_add(&core->drain->asked, text);
}

DEFINE_TIMER_HANDLER(poll_guests) {
    _cleanup_(error_done) Error error = {0};
    Core *core = timer->data;
    Drain *drain = core->drain;

    string_list_done(&drain->remaining);
    string_list_done(&drain->due);

    int r = ledger_list_guests(core->ledger, NULL, ALL_GUESTS, note_remaining, drain, &error);
    if (r == 0 && !core->cordon)
        r = refuse(&error, REFUSAL_CONFLICT, "the host was uncordoned, which ends the drain");
    FOREACH_STRING (uuid, &drain->due)
        if (r == 0)
            ask_to_stop(core, *uuid);

    if (r == 0 && drain->remaining.count > 0 && clock_usec(CLOCK_MONOTONIC) < drain->deadline_usec) {
        timer_start(core->loop, &drain->timer, poll_guests, core, POLL_SEC);
        return;
    }
    drain->done(drain->userdata, r, &error, &drain->remaining);
    drain_drop(core);
}

int drain_begin(Core *core, const Caller *caller, const char *reason, unsigned timeout_sec, DrainHandler done,
                void *userdata, Error *error) {
    if (core->drain)
        return refuse(error, REFUSAL_BUSY,
                      "the host is being drained already; wait for that, or uncordon it");

    int r = host_set_cordon(core, reason, error);
    if (r != 0 || !(core->drain = malloc(sizeof(Drain))))
        return r != 0 ? r : -ENOMEM;
    *core->drain = (Drain){.caller = *caller,
                           .done = done,
                           .userdata = userdata,
                           .deadline_usec = clock_usec(CLOCK_MONOTONIC) + timeout_sec * USEC_PER_SEC};
    timer_start(core->loop, &core->drain->timer, poll_guests, core, 0);
    return 0;
}
