/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <ev.h>

#include "daemon/core/call.h"
#include "daemon/core/uploads.h"
#include "daemon/ledger/ledger.h"

/* How far the ledger can be trusted to agree with libvirt. */
typedef enum LinkState {
    LINK_DOWN,
    LINK_CONNECTING,
    LINK_COMPARING,
    LINK_UP,
} LinkState;

typedef struct CoreOptions {
    const char *host_facts;
    const char *policy;
    const char *settings;
    const char *state_dir;
    const char *runtime_dir;
    bool rehearse;
} CoreOptions;

/* Since nsevd started. */
typedef struct Counters {
    uint64_t refusals[_REFUSAL_MAX]; /* index 0 counts faults */
    uint64_t launches;
    uint64_t launch_usec;
} Counters;

/* What the modules of the core share. Only the loop's thread touches it. */
typedef struct Core {
    struct ev_loop *loop;
    CoreOptions options;
    void (*submit)(void *worker, Call *call);
    void *worker;

    const Target *target; /* replaced but never modified, so a worker can keep reading an older one */
    Policy policy;
    char *cordon;
    Counters counters;
    bool l1_reports_lost;

    Ledger *ledger;
    bool ledger_complete; /* false until a new or restored ledger has been compared with libvirt */
    ev_timer expiry_timer;

    LinkState link;
    uint64_t compared_usec;    /* on CLOCK_BOOTTIME */
    bool comparison_due;       /* compare every domain with libvirt shortly */
    char sync_failure[256];    /* why a sync has failed since the last comparison began, or empty */
    StringList deferred_syncs; /* UUIDs */
    bool definition_expected;  /* the filter has passed a managed definition, so its event is due */
    StringList unrenderable;   /* XML that libvirt stores unchanged, however nsevd renders it */

    TAILQ_HEAD(, Task) tasks; /* oldest first */
    uint64_t last_serial;
    TAILQ_HEAD(, RuntimeCheck) runtime_checks;
    uint64_t checks_expired_usec; /* on CLOCK_BOOTTIME */
    TAILQ_HEAD(, Reservation) reservations;
    size_t batch_size; /* how many of those were ready at the end of the last turn */
    ev_timer reservation_timer;
    struct {
        Uploads in_progress; /* only for the thread of LANE_FILES */
        bool sweep_due;
        ev_timer timer;
        Call sweep;
    } uploads;
    struct Drain *drain;
    bool drain_kills; /* a forced drain has run out of patience */
    struct Undrain *undrain;
    struct Reconciler *reconciler;
} Core;

/* Submits a call, which lives in `storage`. Frees the error that an earlier call may have left there. */
static inline void core_submit(Core *core, Call *storage, Call call) {
    error_done(&storage->error);
    *storage = call;
    core->submit(core->worker, storage);
}

typedef void (*TimerHandler)(struct ev_loop *loop, ev_timer *timer, int events);

static inline void timer_start(struct ev_loop *loop, ev_timer *timer, TimerHandler handler, void *data,
                               double seconds) {
    ev_timer_stop(loop, timer);
    ev_timer_init(timer, handler, seconds, 0);
    timer->data = data;
    ev_timer_start(loop, timer);
}

#define DEFINE_TIMER_HANDLER(name) \
    static inline void name(_unused_ struct ev_loop *loop, _unused_ ev_timer *timer, _unused_ int events)

DEFINE_TIMER_HANDLER(take_another_turn) {
}
