/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/connection.h"

#include <malloc.h>
#include <poll.h>

#include "daemon/bus/gate.h"
#include "daemon/bus/objects.h"
#include "daemon/core/log.h"
#include "daemon/ledger/events.h"
#include "lib/base/clock.h"
#include "lib/base/paths.h"

#define RECONNECT_SEC 1.0
/* The timeout for connecting, which is the only time that nsevd blocks on the bus daemon. */
#define BUS_PATIENCE_USEC (5 * USEC_PER_SEC)
/* How long one turn of the loop may spend on the bus, so that a flood of calls cannot delay a hook. */
#define TURN_SEC 0.0002
#define TRIM_AFTER_SEC 1.0

static void disconnect(Bus *bus) {
    ev_io_stop(bus->core->loop, &bus->watcher);
    ev_timer_stop(bus->core->loop, &bus->timer);
    gate_forget_callers(bus);
    bus->handle = sd_bus_close_unref(bus->handle);
}

static int connect_bus(Bus *bus, Error *error) {
    int r = sd_bus_open_system(&bus->handle);

    if (r >= 0)
        r = sd_bus_set_method_call_timeout(bus->handle, BUS_PATIENCE_USEC);
    if (r >= 0)
        r = objects_add(bus);
    if (r >= 0)
        r = sd_bus_request_name(bus->handle, NSEV_BUS_NAME, 0);
    if (r >= 0)
        return 0;
    disconnect(bus);
    return fault(error, r, "cannot own " NSEV_BUS_NAME " on the system bus");
}

/* Returns freed memory to the kernel. The C library would otherwise keep that of a large answer. */
DEFINE_TIMER_HANDLER(on_trim_timer) {
    malloc_trim(0);
}

/* Whether answers are queued here. The bus daemon stops taking them if a client never reads its own. */
static bool has_backlog(const Bus *bus) {
    uint64_t unsent = 0;

    return sd_bus_get_n_queued_write(bus->handle, &unsent) >= 0 && unsent > 0 &&
           sd_bus_is_open(bus->handle) > 0;
}

static void process(Bus *bus) {
    double end = ev_time() + TURN_SEC;
    int r;

    while ((r = sd_bus_process(bus->handle, NULL)) > 0 && !has_backlog(bus) && ev_time() < end)
        ;
    if (r < 0 && sd_bus_is_open(bus->handle) <= 0) {
        log_warning("lost the system bus, and will keep trying to reach it");
        disconnect(bus);
    }
    if (!ev_is_active(&bus->trim_timer))
        timer_start(bus->core->loop, &bus->trim_timer, on_trim_timer, bus, TRIM_AFTER_SEC);
}

static void on_ready(_unused_ struct ev_loop *loop, ev_io *watcher, _unused_ int events) {
    process(watcher->data);
}

DEFINE_TIMER_HANDLER(on_timer) {
    _cleanup_(error_done) Error ignored = {0};
    Bus *bus = timer->data;

    if (bus->handle)
        process(bus);
    else if (connect_bus(bus, &ignored) == 0)
        log_info("back on the system bus");
}

void bus_end_turn(Bus *bus) {
    struct ev_loop *loop = bus->core->loop;
    uint64_t deadline = UINT64_MAX;

    if (!bus->handle) {
        if (!ev_is_active(&bus->timer))
            timer_start(loop, &bus->timer, on_timer, bus, RECONNECT_SEC);
        return;
    }

    bool more_events = !has_backlog(bus) && objects_announce_events(bus), backlog = has_backlog(bus);
    int fd = sd_bus_get_fd(bus->handle), wanted = sd_bus_get_events(bus->handle);
    if (fd < 0 || wanted < 0 || sd_bus_get_timeout(bus->handle, &deadline) < 0) {
        timer_start(loop, &bus->timer, on_timer, bus, 0);
        return;
    }

    int mask = (wanted & POLLIN && !backlog ? EV_READ : 0) | (wanted & POLLOUT ? EV_WRITE : 0);
    if (!ev_is_active(&bus->watcher) || (bus->watcher.events & (EV_READ | EV_WRITE)) != mask) {
        ev_io_stop(loop, &bus->watcher);
        ev_io_set(&bus->watcher, fd, mask);
        ev_io_start(loop, &bus->watcher);
    }
    ev_timer_stop(loop, &bus->timer);
    if (!backlog && (more_events || deadline != UINT64_MAX))
        timer_start(loop, &bus->timer, on_timer, bus,
                    more_events ? 0 : clock_seconds_until(CLOCK_MONOTONIC, deadline));
}

int bus_new(Core *core, Bus **ret, Error *error) {
    Bus *bus = *ret = calloc(1, sizeof(Bus));
    uint64_t dropped;

    if (!bus)
        return -ENOMEM;
    bus->core = core;
    TAILQ_INIT(&bus->requests);
    TAILQ_INIT(&bus->listings);
    ev_init(&bus->watcher, on_ready);
    bus->watcher.data = bus;

    int r = events_bounds(core->ledger, &dropped, &bus->announced_sequence, error);
    return r != 0 ? r : connect_bus(bus, error);
}

void bus_free(Bus *bus) {
    if (!bus)
        return;
    for (BusRequest *request = TAILQ_FIRST(&bus->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        request_free(request);
    }
    ev_timer_stop(bus->core->loop, &bus->trim_timer);
    ev_timer_stop(bus->core->loop, &bus->listing_timer);
    disconnect(bus);
    free(bus->manager_vtable);
    free(bus->guest_vtable);
    free(bus);
}
