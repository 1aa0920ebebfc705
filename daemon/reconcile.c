/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/reconcile.h"

#include "daemon/definition-watch.h"
#include "daemon/host.h"
#include "daemon/job.h"
#include "daemon/launch.h"
#include "daemon/log.h"
#include "daemon/sync.h"

#define RETRY_SEC 1.0
#define WAITERS_MAX 1024

typedef struct Waiter {
    Manager *manager;
    sd_bus_message *request;
    SettledHandler handler;
    uint64_t serial;
    bool needs_pong; /* libvirt has not been heard from since the request came */
    ev_timer timer;
    TAILQ_ENTRY(Waiter) link;
} Waiter;

static void compare_everything(Manager *manager);

static void on_retry_timer(_unused_ struct ev_loop *loop, ev_timer *timer, _unused_ int events) {
    compare_everything(timer->data);
}

void reconcile_later(Manager *manager) {
    if (!ev_is_active(&manager->reconnect_timer))
        manager_start_timer(manager, &manager->reconnect_timer, on_retry_timer, manager, RETRY_SEC);
}

static void link_failed(Manager *manager, const Error *error, int r) {
    if (!manager->link_failure_logged)
        log_result(LOG_WARNING, error, r, "cannot reach libvirt, and will keep trying");
    manager->link_failure_logged = true;
    manager->link = LINK_DOWN;
    reconcile_later(manager);
    manager_notify_ready(manager);
    reconcile_note_progress(manager);
}

static void submit_call(Manager *manager, VirtCall *call) {
    if (!call) {
        link_failed(manager, &(Error){0}, -ENOMEM);
        return;
    }
    manager->link = LINK_CONNECTING;
    virt_worker_submit(manager->worker, call);
}

static void submit(Manager *manager, VirtVerb verb, void (*done)(VirtCall *call)) {
    VirtCall *call = virt_call_new(verb, NULL, NULL, NULL);

    if (call) {
        call->done = done;
        call->userdata = manager;
    }
    submit_call(manager, call);
}

static void on_listed(VirtCall *call) {
    Manager *manager = call->userdata;

    int r = call->result != 0 ? call->result : ledger_list_uuids(manager->ledger, &call->uuids, &call->error);
    if (r == 0)
        r = launch_list_published(&call->uuids, &call->error);
    if (r != 0) {
        link_failed(manager, &call->error, r);
        return;
    }

    manager->comparison_failed = false;
    FOREACH_STRING (text, &call->uuids) {
        Uuid uuid;

        if (uuid_parse(*text, &uuid))
            sync_request(manager, &uuid, ADMIT_STORED_DEFINITION);
    }
    manager->link = LINK_COMPARING;
    manager->comparison_serial = manager->last_serial;
    reconcile_note_progress(manager);
}

static void on_probed(Manager *manager, const Error *error, int r) {
    if (r != 0)
        link_failed(manager, error, r);
    else
        submit(manager, VIRT_LIST, on_listed);
}

static void probe_and_list(Manager *manager) {
    if (manager->options.host_facts)
        submit(manager, VIRT_LIST, on_listed);
    else
        submit_call(manager, host_refresh_call_new(manager, on_probed));
}

static void on_connected(VirtCall *call) {
    Manager *manager = call->userdata;

    if (call->result != 0) {
        link_failed(manager, &call->error, call->result);
        return;
    }
    log_info("connected to libvirt");
    manager->link_failure_logged = false;
    string_list_done(&manager->unrenderable);
    definition_watch_renew(manager);
    probe_and_list(manager);
}

void reconcile_now(Manager *manager) {
    if (manager->link == LINK_UP)
        probe_and_list(manager);
    else
        compare_everything(manager);
}

static void compare_everything(Manager *manager) {
    ev_timer_stop(manager->loop, &manager->reconnect_timer);
    if (manager->link == LINK_DOWN)
        submit(manager, VIRT_CONNECT, on_connected);
    else if (manager->link == LINK_UP)
        submit(manager, VIRT_LIST, on_listed);
    else
        reconcile_later(manager);
}

static void on_domain_changed(void *manager, const Uuid *uuid) {
    sync_request(manager, uuid, ADMIT_STORED_DEFINITION);
}

static void on_guest_rebooted(void *manager, const Uuid *uuid) {
    job_note_reboot(manager, uuid);
}

static void on_guest_reset(void *manager, const Uuid *uuid) {
    launch_note_reset(manager, uuid);
}

static void on_connection_lost(void *userdata) {
    Manager *manager = userdata;

    /* A call to connect or list is under way, and its result decides. A later comparison checks that it did.
     */
    if (manager->link == LINK_CONNECTING) {
        reconcile_later(manager);
        return;
    }
    link_failed(manager, &(Error){0}, -ENOTCONN);
}

int reconcile_start(Manager *manager, const char *uri, Error *error) {
    VirtListener listener = {on_domain_changed, on_guest_rebooted, on_guest_reset, on_connection_lost,
                             manager};

    int r = virt_worker_new(manager->loop, uri, listener, &manager->worker, error);
    if (r == 0)
        compare_everything(manager);
    return r;
}

static bool is_settled(const Waiter *waiter) {
    const Manager *manager = waiter->manager;

    return manager->link == LINK_DOWN || (manager->link == LINK_UP && !waiter->needs_pong &&
                                          !operation_syncs_running(manager, waiter->serial));
}

static void waiter_answer(const Waiter *waiter) {
    Manager *manager = waiter->manager;

    waiter->handler(manager, waiter->request,
                    manager->link != LINK_UP || manager->comparison_failed || !is_settled(waiter));
}

static void waiter_free(Waiter *waiter) {
    ev_timer_stop(waiter->manager->loop, &waiter->timer);
    TAILQ_REMOVE(&waiter->manager->waiters, waiter, link);
    sd_bus_message_unref(waiter->request);
    free(waiter);
}

static void on_waiter_timer(_unused_ struct ev_loop *loop, ev_timer *timer, _unused_ int events) {
    waiter_answer(timer->data);
    waiter_free(timer->data);
}

void reconcile_note_progress(Manager *manager) {
    Waiter *waiter;

    if (manager->link == LINK_COMPARING && !operation_syncs_running(manager, manager->comparison_serial)) {
        manager->link = LINK_UP;
        if (!manager->comparison_failed)
            host_note_compared(manager);
        manager_notify_ready(manager);
    }
    /* Through the timer, since a handler may start operations of its own. */
    TAILQ_FOREACH (waiter, &manager->waiters, link)
        if (is_settled(waiter))
            manager_start_timer(manager, &waiter->timer, on_waiter_timer, waiter, 0);
}

static void add_waiter(Waiter wanted, double patience_sec) {
    Manager *manager = wanted.manager;
    size_t n_waiters = 0;
    Waiter *waiter;

    /* libvirt, or the disk, may be back already. */
    if (manager->link == LINK_DOWN || (manager->link == LINK_UP && manager->comparison_failed))
        compare_everything(manager);

    TAILQ_FOREACH (waiter, &manager->waiters, link)
        n_waiters++;
    wanted.serial = manager->last_serial;
    if (is_settled(&wanted) || n_waiters == WAITERS_MAX || !(waiter = malloc(sizeof(Waiter)))) {
        waiter_answer(&wanted);
        return;
    }
    *waiter = wanted;
    sd_bus_message_ref(waiter->request);
    TAILQ_INSERT_TAIL(&manager->waiters, waiter, link);
    manager_start_timer(manager, &waiter->timer, on_waiter_timer, waiter, patience_sec);
}

void reconcile_wait(Manager *manager, sd_bus_message *request, double patience_sec, SettledHandler handler) {
    add_waiter((Waiter){.manager = manager, .request = request, .handler = handler}, patience_sec);
}

static void on_pong(VirtCall *call) {
    Manager *manager = call->userdata;
    Waiter *waiter;

    manager->pinging = false;
    if (call->result != 0) {
        manager->comparison_failed = true;
        reconcile_later(manager);
    }
    TAILQ_FOREACH (waiter, &manager->waiters, link)
        if (waiter->needs_pong) {
            waiter->needs_pong = false;
            waiter->serial = manager->last_serial; /* for the events that came ahead of the answer */
        }
    reconcile_note_progress(manager);
}

/* One at a time, so that a hung libvirt ties up one thread however many callers ask. */
static void ping(Manager *manager) {
    VirtCall *call = manager->pinging ? NULL : virt_call_new(VIRT_PING, NULL, NULL, NULL);

    if (!call)
        return;
    call->done = on_pong;
    call->userdata = manager;
    manager->pinging = true;
    virt_worker_submit(manager->worker, call);
}

void reconcile_wait_and_ping(Manager *manager, sd_bus_message *request, double patience_sec,
                             SettledHandler handler) {
    /* Otherwise a comparison is due, and shows as much. */
    bool up = manager->link == LINK_UP;

    if (up)
        ping(manager);
    add_waiter((Waiter){.manager = manager, .request = request, .handler = handler, .needs_pong = up},
               patience_sec);
}

void reconcile_drop_waiters(Manager *manager) {
    for (Waiter *waiter = TAILQ_FIRST(&manager->waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        waiter_free(waiter);
    }
}
