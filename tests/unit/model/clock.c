/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "tests/unit/model/clock.h"

#include <ev.h>

#include "lib/base/clock.h"
#include "tests/unit/testing.h"

static uint64_t now_usec = USEC_PER_SEC;
static struct {
    ev_timer *timer;
    uint64_t due_usec;
} timers[256];
static size_t n_timers;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __wrap_clock_gettime(clockid_t clock, struct timespec *ret);
void __wrap_ev_timer_start(struct ev_loop *loop, ev_timer *timer);
void __wrap_ev_timer_stop(struct ev_loop *loop, ev_timer *timer);
ev_tstamp __wrap_ev_timer_remaining(struct ev_loop *loop, ev_timer *timer);

int __wrap_clock_gettime(_unused_ clockid_t clock, struct timespec *ret) {
    now_usec++;
    *ret = (struct timespec){(time_t)(now_usec / USEC_PER_SEC), (long)(now_usec % USEC_PER_SEC * 1000)};
    return 0;
}

void __wrap_ev_timer_start(_unused_ struct ev_loop *loop, ev_timer *timer) {
    require(!timer->active && n_timers < ELEMENTSOF(timers));
    timers[n_timers].timer = timer;
    timers[n_timers].due_usec = now_usec + (uint64_t)(timer->at * USEC_PER_SEC);
    timer->active = (int)++n_timers;
}

void __wrap_ev_timer_stop(_unused_ struct ev_loop *loop, ev_timer *timer) {
    if (!timer->active)
        return;
    timers[timer->active - 1] = timers[--n_timers];
    timers[timer->active - 1].timer->active = timer->active;
    timer->active = 0;
}

ev_tstamp __wrap_ev_timer_remaining(_unused_ struct ev_loop *loop, ev_timer *timer) {
    return ((double)timers[timer->active - 1].due_usec - (double)now_usec) / USEC_PER_SEC;
}
/* NOLINTEND(bugprone-reserved-identifier) */

uint64_t model_now_usec(void) {
    return now_usec;
}

bool model_run_next_timer(double seconds) {
    uint64_t limit = now_usec + (uint64_t)(seconds * USEC_PER_SEC);
    size_t first = 0;

    for (size_t i = 1; i < n_timers; i++)
        first = timers[i].due_usec < timers[first].due_usec ? i : first;
    if (n_timers == 0 || timers[first].due_usec > limit) {
        now_usec = limit;
        return false;
    }

    ev_timer *timer = timers[first].timer;
    now_usec = MAX_OF(now_usec, timers[first].due_usec);
    __wrap_ev_timer_stop(NULL, timer);
    timer->cb(NULL, timer, EV_TIMER);
    return true;
}

void model_forget_timers(void) {
    n_timers = 0;
}
