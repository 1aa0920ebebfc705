/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/lifecycle.h"

#include "daemon/core/log.h"
#include "daemon/core/runtime-files.h"
#include "daemon/core/task.h"
#include "daemon/ledger/launches.h"
#include "daemon/ledger/usage.h"
#include "lib/base/clock.h"
#include "lib/domain/runtime-check.h"
#include "lib/domain/tenant-name.h"

#define EXPIRY_RETRY_SEC 1.0
/* Limits the work in one turn of the loop, so that many expiries cannot delay a hook. */
#define EXPIRIES_PER_TURN 256

/* clang-format off */
enum {
    FREE = GUEST_DEFINED, RESERVED = GUEST_RESERVED, HELD = GUEST_HELD, STARTING = GUEST_STARTING,
    RUNNING = GUEST_RUNNING, PAUSED = GUEST_PAUSED, STOPPING = GUEST_STOPPING, UNKNOWN = GUEST_UNKNOWN,
    BACK = _GUEST_STATE_MAX, /* to RESERVED if the guest still has a reservation, and otherwise FREE */
};

#define FROM(free, reserved, held, starting, running, paused, stopping, unknown) \
    {[FREE] = (free), [RESERVED] = (reserved), [HELD] = (held), [STARTING] = (starting), \
     [RUNNING] = (running), [PAUSED] = (paused), [STOPPING] = (stopping), [UNKNOWN] = (unknown)}

/* The next state for each transition and current state. `why` is logged if the next state is FREE. */
static const struct {
    unsigned next[_GUEST_STATE_MAX];
    const char *why;
} table[_TRANSITION_MAX] = {
    /*                    FREE      RESERVED  HELD      STARTING  RUNNING   PAUSED    STOPPING  UNKNOWN */
    [ON_RESERVE]  = {FROM(RESERVED, RESERVED, HELD,     STARTING, RUNNING,  PAUSED,   STOPPING, UNKNOWN),  NULL},
    [ON_HOLD]     = {FROM(HELD,     RESERVED, HELD,     HELD,     HELD,     HELD,     HELD,     HELD),     NULL},
    [ON_PREPARE]  = {FROM(STARTING, STARTING, STARTING, STARTING, STARTING, STARTING, STARTING, STARTING), NULL},
    [ON_STARTED]  = {FROM(FREE,     RESERVED, HELD,     RUNNING,  RUNNING,  PAUSED,   STOPPING, UNKNOWN),  NULL},
    [ON_RUNNING]  = {FROM(RUNNING,  RUNNING,  RUNNING,  RUNNING,  RUNNING,  RUNNING,  RUNNING,  RUNNING),  NULL},
    [ON_PAUSED]   = {FROM(PAUSED,   PAUSED,   PAUSED,   PAUSED,   PAUSED,   PAUSED,   PAUSED,   PAUSED),   NULL},
    [ON_STOPPING] = {FROM(STOPPING, STOPPING, STOPPING, STOPPING, STOPPING, STOPPING, STOPPING, STOPPING), NULL},
    [ON_END]      = {FROM(FREE,     RESERVED, FREE,     BACK,     BACK,     BACK,     BACK,     BACK),     "stopped"},
    [ON_REBOOT]   = {FROM(FREE,     RESERVED, HELD,     HELD,     HELD,     HELD,     HELD,     HELD),     NULL},
    [ON_LOSS]     = {FROM(FREE,     RESERVED, UNKNOWN,  UNKNOWN,  RUNNING,  PAUSED,   STOPPING, UNKNOWN),  NULL},
    [ON_CANCEL]   = {FROM(FREE,     FREE,     HELD,     STARTING, RUNNING,  PAUSED,   STOPPING, UNKNOWN),  "cancelled"},
    [ON_EXPIRY]   = {FROM(FREE,     FREE,     HELD,     STARTING, RUNNING,  PAUSED,   STOPPING, UNKNOWN),  "expired"},
    [ON_DISPLACE] = {FROM(FREE,     FREE,     FREE,     STARTING, RUNNING,  PAUSED,   STOPPING, UNKNOWN),  "displaced"},
    [ON_RESTORE]  = {FROM(FREE,     RESERVED, HELD,     FREE,     FREE,     FREE,     FREE,     FREE),     "restored"},
};
/* clang-format on */

DEFINE_TIMER_HANDLER(on_expiry_timer) {
    lifecycle_expire(timer->data);
}

static void expire_by(Core *core, uint64_t usec) {
    double seconds = clock_seconds_until(CLOCK_BOOTTIME, usec);

    if (usec > 0 &&
        (!ev_is_active(&core->expiry_timer) || seconds < ev_timer_remaining(core->loop, &core->expiry_timer)))
        timer_start(core->loop, &core->expiry_timer, on_expiry_timer, core, seconds);
}

static int read_claim(Core *core, const Uuid *uuid, Guest *ret, Error *error) {
    int r = ledger_find_claim(core->ledger, uuid, ret, error);

    if (r == REFUSAL_NOT_FOUND)
        *ret = (Guest){.uuid = *uuid, .state = GUEST_DEFINED};
    return MIN_OF(r, 0);
}

/* A reservation keeps its expiry until the guest runs, so that it survives a failed start. */
static void take_step(Core *core, Transition transition, Guest *guest) {
    unsigned next = table[transition].next[guest->state];

    guest->state = (GuestState)(next != BACK ? next : guest->expires_usec > 0 ? RESERVED : FREE);
    if ((next == RUNNING || next == PAUSED || next == STOPPING) && !guest_is_standing(guest))
        guest->expires_usec = 0;
    if (!guest_is_active(guest))
        guest->confirmation = CONFIRMATION_PENDING;
    expire_by(core, guest->expires_usec);
}

int lifecycle_apply(Core *core, Transition transition, const Uuid *uuid, Error *error) {
    Guest guest;

    /* Remove the range file first, so that it never names addresses that the ledger has freed. */
    int r = transition == ON_END || transition == ON_REBOOT ? range_file_remove(core, uuid, error) : 0;
    if (r == 0)
        r = read_claim(core, uuid, &guest, error);
    if (r != 0 || guest.state == GUEST_DEFINED)
        return r;

    take_step(core, transition, &guest);
    if (guest.state != GUEST_DEFINED)
        return ledger_update_claim(core->ledger, &guest, error);

    r = ledger_release(core->ledger, uuid, table[transition].why, error);
    if (r == 0 && transition != ON_CANCEL && transition != ON_EXPIRY)
        log_about(LOG_INFO, LOG_GUEST(&guest), "released: %s", table[transition].why);
    return r;
}

int lifecycle_renew(Core *core, const Guest *guest, Error *error) {
    expire_by(core, guest->expires_usec);
    return ledger_update_claim(core->ledger, guest, error);
}

Claim claim_from_verdict(const Domain *domain, const Verdict *verdict) {
    Claim claim = {.cost = verdict->cost, .ranges = verdict->ranges, .domain = domain};

    guest_init(&claim.guest, domain, verdict);
    return claim;
}

/* A running guest already uses these addresses, so any reservation that overlaps them is cancelled. */
static int displace_reservations(Core *core, const RangeSet *ranges, const Uuid *uuid, Error *error) {
    Guest other;
    int r = 0;

    for (size_t i = 0; r == 0 && i < ranges->count; i++) {
        while ((r = ledger_find_reservation_in(core->ledger, ranges->items[i], uuid, &other, error)) == 0)
            if ((r = lifecycle_apply(core, ON_DISPLACE, &other.uuid, error)) != 0)
                return r;
        r = MIN_OF(r, 0);
    }
    return r;
}

/* One transaction, so that a launch costs one commit. */
static int store(Core *core, const Claim *claim, Error *error) {
    const Guest *guest = &claim->guest;

    int r = ledger_begin(core->ledger, error);
    if (r == 0 && claim->forced)
        r = displace_reservations(core, &claim->ranges, &guest->uuid, error);
    if (r == 0)
        r = ledger_claim(core->ledger, guest, claim->request, &claim->cost, &claim->ranges,
                         claim->forced ? CLAIM_REGARDLESS : CLAIM_IF_FREE, error);
    if (r == 0 && guest->managed && guest_is_active(guest) &&
        guest->protection.choice.mechanism != MECHANISM_NONE) {
        _cleanup_(stored_check_done)
            StoredCheck check = {.asked = effect_asked(claim->domain, guest->protection.choice)};

        r = runtime_checks_store(core->ledger, &guest->uuid, &check, error);
    }
    return ledger_end(core->ledger, r, error);
}

int lifecycle_claim(Core *core, Transition transition, Claim *claim, Error *error) {
    Guest *guest = &claim->guest, earlier;
    RangeSet promised = {0};

    int r = read_claim(core, &guest->uuid, &earlier, error);
    if (r == 0 && earlier.state != GUEST_DEFINED && !claim->forced)
        r = ledger_read_ranges(core->ledger, &guest->uuid, &promised, error);
    if (r != 0)
        return r;

    if (promised.count > 0 && range_set_size(&promised) == range_set_size(&claim->ranges))
        claim->ranges = promised;
    bool inherits = !claim->forced || (guest_is_standing(&earlier) && guest_is_protected(guest));
    if (earlier.expires_usec > 0 && inherits && tenant_equal(earlier.tenant, guest->tenant))
        guest->expires_usec = earlier.expires_usec;
    guest->state = earlier.state;
    take_step(core, transition, guest);

    r = store(core, claim, error);
    if (r != 0 || !guest_is_active(guest))
        return r;
    if (claim->ranges.count == 0 && !*claim->stamp.text)
        r = range_file_remove(core, &guest->uuid, error);
    else if (!claim->forced)
        r = range_file_write(core, &guest->uuid, &claim->ranges, &claim->stamp, error);
    return r != 0 ? r : launch_mark_write(core, error);
}

static int expire_some(Core *core, Error *error) {
    Guest guest;

    for (int i = 0;; i++) {
        int r = ledger_find_next_to_expire(core->ledger, &guest, error);
        if (r != 0)
            return MIN_OF(r, 0);
        if (i == EXPIRIES_PER_TURN || guest.expires_usec > clock_usec(CLOCK_BOOTTIME))
            break;
        /* A reservation does not expire while a job is starting its guest, so extend it by a second. */
        guest.expires_usec = clock_usec(CLOCK_BOOTTIME) + USEC_PER_SEC;
        r = task_find_job(core, &guest.uuid) ? lifecycle_renew(core, &guest, error)
                                             : lifecycle_apply(core, ON_EXPIRY, &guest.uuid, error);
        if (r != 0)
            return r;
    }
    timer_start(core->loop, &core->expiry_timer, on_expiry_timer, core,
                clock_seconds_until(CLOCK_BOOTTIME, guest.expires_usec));
    return 0;
}

void lifecycle_expire(Core *core) {
    _cleanup_(error_done) Error error = {0};

    int r = ledger_begin(core->ledger, &error);
    r = ledger_end(core->ledger, r != 0 ? r : expire_some(core, &error), &error);
    if (r != 0) {
        log_result(LOG_ERR, &error, r, "cannot free expired reservations yet");
        timer_start(core->loop, &core->expiry_timer, on_expiry_timer, core, EXPIRY_RETRY_SEC);
    }
}

int lifecycle_forget_launches(Core *core, Error *error) {
    Guest guest;
    int r;

    while ((r = ledger_find_active_claim(core->ledger, &guest, error)) == 0)
        if ((r = lifecycle_apply(core, ON_RESTORE, &guest.uuid, error)) != 0)
            return r;
    return MIN_OF(r, 0);
}
