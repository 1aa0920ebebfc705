/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/link.h"

#include <malloc.h>
#include <poll.h>

#include "daemon/bus/authorize.h"
#include "daemon/bus/objects.h"
#include "daemon/log.h"
#include "lib/base/clock.h"
#include "lib/base/paths.h"

#define RECONNECT_SEC 1.0
/* The few calls to the bus daemon itself are made from the loop. */
#define BUS_PATIENCE_USEC (5 * USEC_PER_SEC)
/* A short turn, so that a flood of calls cannot keep a hook waiting. */
#define TURN_SEC 0.01
#define TRIM_AFTER_SEC 1.0

struct BusLink {
    Manager *manager;
    sd_bus *bus;
    ev_io watcher;
    ev_timer timer;
    ev_timer trim_timer;
    ev_prepare prepare;
};

static void disconnect(BusLink *link) {
    ev_io_stop(link->manager->loop, &link->watcher);
    ev_timer_stop(link->manager->loop, &link->timer);
    authority_free(TAKE_PTR(link->manager->authority));
    link->bus = sd_bus_close_unref(link->bus);
}

static int connect_bus(BusLink *link, Error *error) {
    int r = sd_bus_open_system(&link->bus);

    if (r >= 0)
        r = sd_bus_set_method_call_timeout(link->bus, BUS_PATIENCE_USEC);
    if (r >= 0)
        r = authority_new(&link->manager->authority);
    if (r >= 0)
        r = bus_add_manager_object(link->bus, link->manager);
    if (r >= 0)
        r = bus_add_guest_objects(link->bus, link->manager);
    if (r >= 0)
        r = sd_bus_request_name(link->bus, NSEV_BUS_NAME, 0);
    if (r >= 0)
        return 0;
    disconnect(link);
    return fault(error, r, "cannot own " NSEV_BUS_NAME " on the system bus");
}

/* A list of thousands of guests takes tens of MiB to build, which the C library would keep for good. */
static void on_trim_timer(_unused_ struct ev_loop *loop, _unused_ ev_timer *timer, _unused_ int events) {
    malloc_trim(0);
}

static void process(BusLink *link) {
    double end = ev_time() + TURN_SEC;
    int r;

    while ((r = sd_bus_process(link->bus, NULL)) > 0 && ev_time() < end)
        ;
    if (r < 0 && sd_bus_is_open(link->bus) <= 0) {
        log_warning("lost the system bus, and will keep trying to reach it");
        disconnect(link);
    }
    if (!ev_is_active(&link->trim_timer))
        manager_start_timer(link->manager, &link->trim_timer, on_trim_timer, link, TRIM_AFTER_SEC);
}

static void on_ready(_unused_ struct ev_loop *loop, ev_io *watcher, _unused_ int events) {
    process(watcher->data);
}

static void on_timer(_unused_ struct ev_loop *loop, ev_timer *timer, _unused_ int events) {
    _cleanup_(error_done) Error ignored = {0};
    BusLink *link = timer->data;

    if (link->bus)
        process(link);
    else if (connect_bus(link, &ignored) == 0)
        log_info("back on the system bus");
}

/* Before the loop sleeps, asks sd-bus what it is waiting for. */
static void on_prepare(struct ev_loop *loop, ev_prepare *prepare, _unused_ int events) {
    BusLink *link = prepare->data;
    uint64_t deadline = UINT64_MAX;

    if (!link->bus) {
        if (!ev_is_active(&link->timer))
            manager_start_timer(link->manager, &link->timer, on_timer, link, RECONNECT_SEC);
        return;
    }

    bool more_events = bus_announce_events(link->bus, link->manager);
    int fd = sd_bus_get_fd(link->bus), wanted = sd_bus_get_events(link->bus);
    if (fd < 0 || wanted < 0 || sd_bus_get_timeout(link->bus, &deadline) < 0) {
        manager_start_timer(link->manager, &link->timer, on_timer, link, 0);
        return;
    }

    int mask = (wanted & POLLIN ? EV_READ : 0) | (wanted & POLLOUT ? EV_WRITE : 0);
    if (!ev_is_active(&link->watcher) || (link->watcher.events & (EV_READ | EV_WRITE)) != mask) {
        ev_io_stop(loop, &link->watcher);
        ev_io_set(&link->watcher, fd, mask);
        ev_io_start(loop, &link->watcher);
    }
    ev_timer_stop(loop, &link->timer);
    if (more_events || deadline != UINT64_MAX)
        manager_start_timer(link->manager, &link->timer, on_timer, link,
                            more_events ? 0 : clock_seconds_until(CLOCK_MONOTONIC, deadline));
}

int bus_link_new(Manager *manager, BusLink **ret, Error *error) {
    BusLink *link = calloc(1, sizeof(BusLink));

    if (!link)
        return -ENOMEM;
    link->manager = manager;
    ev_init(&link->watcher, on_ready);
    ev_prepare_init(&link->prepare, on_prepare);
    link->watcher.data = link->prepare.data = link;
    ev_prepare_start(manager->loop, &link->prepare);
    *ret = link;
    return connect_bus(link, error);
}

void bus_link_free(BusLink *link) {
    if (!link)
        return;
    ev_prepare_stop(link->manager->loop, &link->prepare);
    ev_timer_stop(link->manager->loop, &link->trim_timer);
    disconnect(link);
    free(link);
}
