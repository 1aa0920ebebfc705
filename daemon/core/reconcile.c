/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/reconcile.h"

#include "daemon/core/host.h"
#include "daemon/core/log.h"
#include "daemon/core/runtime-files.h"
#include "daemon/core/sync.h"
#include "lib/backend/table.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#define RETRY_SEC 1.0
#define DEFERRAL_SEC 0.5

typedef struct Reconciler {
    Call call; /* to connect, probe or list, while the link is LINK_CONNECTING */
    HypervisorInfo hypervisor;
    const Target *earlier;
    Probe found;
    DomainList domains;
    uint64_t comparison_serial; /* the serial of the comparison's last sync */
    bool failure_logged;

    Call ping;
    bool pinging;
    TAILQ_HEAD(, Waiter) waiters;
    ev_timer retry_timer, turn_timer, deferral_timer, check_timer;
} Reconciler;

/* Requests a sync for each UUID, and empties the list. */
static void sync_each(Core *core, StringList *list) {
    StringList uuids = *list;
    Uuid uuid;

    *list = (StringList){0};
    core->comparison_due |= uuids.failed;
    FOREACH_STRING (text, &uuids)
        if (uuid_parse(*text, &uuid))
            sync_request(core, &uuid, ADMIT_STORED_DEFINITION);
    string_list_done(&uuids);
}

static void link_failed(Core *core, const Error *error, int r) {
    if (!core->reconciler->failure_logged)
        log_result(LOG_WARNING, error, r, "cannot reach libvirt, and will keep trying");
    core->reconciler->failure_logged = core->comparison_due = true;
    core->link = LINK_DOWN;
}

static void submit(Core *core, Call call) {
    core->link = LINK_CONNECTING;
    call.userdata = core;
    core_submit(core, &core->reconciler->call, call);
}

static void on_listed(Call *call) {
    Core *core = call->userdata;

    int r =
        call->result != 0 ? call->result : ledger_list_uuids(core->ledger, &call->list->uuids, &call->error);
    if (r == 0)
        r = range_file_list(core, &call->list->uuids, &call->error);
    if (r != 0) {
        link_failed(core, &call->error, r);
        return;
    }

    *core->sync_failure = '\0';
    sync_each(core, &call->list->uuids);
    core->link = LINK_COMPARING;
    core->reconciler->comparison_serial = core->last_serial;
}

static void list(Core *core) {
    domain_list_done(&core->reconciler->domains);
    submit(core, (Call){.verb = VERB_LIST, .list = &core->reconciler->domains, .done = on_listed});
}

/* This blocks. Without KVM, libvirt has no capabilities to give, and that is not a failure. */
static void probe(Call *call) {
    Reconciler *self = ((Core *)call->userdata)->reconciler;
    ProbeInputs inputs = {.table = backends,
                          .domcaps = self->hypervisor.domain_capabilities,
                          .libvirt_version = self->hypervisor.version,
                          .earlier = &self->earlier->host};

    error_done(&call->error);
    call->result = host_probe(&inputs, &self->earlier->settings, &self->found, &call->error);
    free(TAKE_PTR(self->hypervisor.domain_capabilities));
}

static void on_probed(Call *call) {
    Core *core = call->userdata;

    int r = call->result != 0 ? call->result : host_take_facts(core, &core->reconciler->found, &call->error);
    if (r != 0)
        link_failed(core, &call->error, r);
    else
        list(core);
}

static void probe_and_list(Core *core) {
    Reconciler *self = core->reconciler;

    probe_done(&self->found);
    self->found = (Probe){0};
    self->earlier = core->target;
    if (core->options.host_facts)
        list(core);
    else
        submit(
            core,
            (Call){.verb = VERB_DESCRIBE, .describe = &self->hypervisor, .work = probe, .done = on_probed});
}

static void on_connected(Call *call) {
    Core *core = call->userdata;

    if (call->result != 0) {
        link_failed(core, &call->error, call->result);
        return;
    }
    log_info("connected to libvirt");
    core->reconciler->failure_logged = false;
    string_list_done(&core->unrenderable);
    probe_and_list(core);
}

static void compare_everything(Core *core) {
    ev_timer_stop(core->loop, &core->reconciler->retry_timer);
    core->comparison_due = core->link != LINK_DOWN && core->link != LINK_UP;
    if (core->link == LINK_DOWN)
        submit(core, (Call){.verb = VERB_CONNECT, .done = on_connected});
    else if (core->link == LINK_UP)
        list(core);
}

void reconcile_now(Core *core) {
    core->checks_expired_usec = clock_usec(CLOCK_BOOTTIME);
    if (core->link == LINK_UP)
        probe_and_list(core);
    else
        compare_everything(core);
}

/* Defers the sync of a domain that nsevd does not know, so as not to slow the client that is using it. */
void reconcile_domain_changed(Core *core, const Uuid *uuid) {
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;

    if (ledger_find_guest(core->ledger, uuid, &guest, &ignored) != REFUSAL_NOT_FOUND ||
        ledger_find_claim(core->ledger, uuid, &guest, &ignored) != REFUSAL_NOT_FOUND ||
        core->definition_expected) {
        core->definition_expected = false;
        sync_request(core, uuid, ADMIT_STORED_DEFINITION);
    } else if (!string_list_contains(&core->deferred_syncs, uuid->text)) {
        string_list_add(&core->deferred_syncs, uuid->text);
    }
}

void reconcile_connection_lost(Core *core) {
    /* While connecting, the call in progress fails by itself and reports the loss. */
    core->comparison_due = true;
    if (core->link != LINK_CONNECTING)
        link_failed(core, &(Error){0}, -ENOTCONN);
}

static void on_pong(Call *call) {
    Core *core = call->userdata;
    Waiter *waiter;

    core->reconciler->pinging = false;
    if (call->result != 0) {
        TEXT_COPY(core->sync_failure, "libvirt has failed to answer");
        core->comparison_due = true;
    }
    /* Sync the domains whose events arrived before the ping's answer. */
    sync_each(core, &core->deferred_syncs);
    TAILQ_FOREACH (waiter, &core->reconciler->waiters, link)
        if (waiter->needs_ping) {
            waiter->needs_ping = false;
            waiter->serial = core->last_serial;
        }
}

DEFINE_TIMER_HANDLER(on_patience_over) {
    ((Waiter *)timer->data)->impatient = true;
}

void reconcile_wait(Core *core, Waiter *waiter) {
    Reconciler *self = core->reconciler;

    /* Retry now and not at the timer, since libvirt or the disk may have recovered. */
    if (core->link == LINK_DOWN || (core->link == LINK_UP && *core->sync_failure))
        compare_everything(core);

    /* Only one ping is sent at a time, so that a hung libvirt blocks only one thread. */
    waiter->needs_ping &= core->link == LINK_UP;
    if (waiter->needs_ping && !self->pinging) {
        self->pinging = true;
        core_submit(core, &self->ping, (Call){.verb = VERB_PING, .done = on_pong, .userdata = core});
    }
    sync_each(core, &core->deferred_syncs);
    waiter->serial = core->last_serial;
    waiter->impatient = false;
    TAILQ_INSERT_TAIL(&self->waiters, waiter, link);
    timer_start(core->loop, &waiter->timer, on_patience_over, waiter, waiter->patience_sec);
}

/* Answers one waiter that is ready, and returns whether there was one. */
static bool answer_a_waiter(Core *core) {
    Waiter *waiter;

    TAILQ_FOREACH (waiter, &core->reconciler->waiters, link) {
        bool settled = core->link == LINK_UP && !waiter->needs_ping && !sync_is_running(core, waiter->serial);

        if (!settled && !waiter->impatient && core->link != LINK_DOWN)
            continue;
        ev_timer_stop(core->loop, &waiter->timer);
        TAILQ_REMOVE(&core->reconciler->waiters, waiter, link);
        waiter->done(waiter->userdata, core->link == LINK_DOWN ? "nsevd cannot reach libvirt"
                                       : *core->sync_failure   ? core->sync_failure
                                       : settled               ? NULL
                                                               : "libvirt has not answered in time");
        return true;
    }
    return false;
}

DEFINE_TIMER_HANDLER(on_retry_timer) {
    compare_everything(timer->data);
}

DEFINE_TIMER_HANDLER(on_deferral_timer) {
    sync_each(timer->data, &((Core *)timer->data)->deferred_syncs);
}

void reconcile_end_turn(Core *core) {
    Reconciler *self = core->reconciler;

    if (core->link == LINK_COMPARING && !sync_is_running(core, self->comparison_serial)) {
        core->link = LINK_UP;
        if (!*core->sync_failure)
            host_note_compared(core);
    }
    /* Answer only one waiter in each turn of the loop, so that many cannot delay a hook. */
    if (answer_a_waiter(core))
        timer_start(core->loop, &self->turn_timer, take_another_turn, NULL, 0);
    if (core->comparison_due && !ev_is_active(&self->retry_timer))
        timer_start(core->loop, &self->retry_timer, on_retry_timer, core, RETRY_SEC);
    if (core->deferred_syncs.count > 0 && !ev_is_active(&self->deferral_timer))
        timer_start(core->loop, &self->deferral_timer, on_deferral_timer, core, DEFERRAL_SEC);
}

static int add_running(const Guest *guest, void *uuids, _unused_ Error *error) {
    if (guest_runs(guest))
        string_list_add(uuids, guest->uuid.text);
    return 0;
}

DEFINE_TIMER_HANDLER(on_check_timer) {
    _cleanup_(error_done) Error ignored = {0};
    Core *core = timer->data;

    timer_start(core->loop, timer, on_check_timer, core, (double)core->target->settings.observe_every_sec);
    core->checks_expired_usec = clock_usec(CLOCK_BOOTTIME);
    if (core->link == LINK_UP)
        ledger_list_guests(core->ledger, NULL, ALL_GUESTS, add_running, &core->deferred_syncs, &ignored);
}

int reconcile_start(Core *core) {
    if (!(core->reconciler = calloc(1, sizeof(Reconciler))))
        return -ENOMEM;
    TAILQ_INIT(&core->reconciler->waiters);
    timer_start(core->loop, &core->reconciler->check_timer, on_check_timer, core,
                (double)core->target->settings.observe_every_sec);
    compare_everything(core);
    return 0;
}

void reconcile_stop(Core *core) {
    _cleanup_free_ Reconciler *self = TAKE_PTR(core->reconciler);
    Waiter *waiter;

    if (!self)
        return;
    TAILQ_FOREACH (waiter, &self->waiters, link)
        ev_timer_stop(core->loop, &waiter->timer);
    ev_timer_stop(core->loop, &self->retry_timer);
    ev_timer_stop(core->loop, &self->turn_timer);
    ev_timer_stop(core->loop, &self->deferral_timer);
    ev_timer_stop(core->loop, &self->check_timer);
    error_done(&self->call.error);
    error_done(&self->ping.error);
    probe_done(&self->found);
    domain_list_done(&self->domains);
}
