/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/operation.h"

#include "daemon/bus/reply.h"
#include "daemon/job.h"
#include "daemon/reconcile.h"
#include "daemon/sync.h"

Operation *operation_new(Manager *manager, OperationKind kind, const Uuid *uuid, Step first) {
    Operation *operation = malloc(sizeof(Operation));

    if (operation)
        *operation = (Operation){
            .manager = manager,
            .kind = kind,
            .uuid = *uuid,
            .serial = ++manager->last_serial,
            .next = first,
            .render_mode = ADMIT_STORED_DEFINITION,
        };
    return operation;
}

void operation_free(Operation *operation) {
    for (RequestField field = 0; field < _REQUEST_FIELD_MAX; field++)
        free(operation->options[field]);
    free(operation->request_xml);
    free(operation->packet);
    ev_timer_stop(operation->manager->loop, &operation->timer);
    sd_bus_message_unref(operation->request);
    domain_free(operation->domain);
    free(operation->replaced_xml);
    string_list_done(&operation->changes);
    string_list_done(&operation->warnings);
    error_done(&operation->veto_error);
    error_done(&operation->error);
    free(operation);
}

void operation_drop_all(Manager *manager) {
    for (Operation *operation = TAILQ_FIRST(&manager->operations), *next; operation; operation = next) {
        next = TAILQ_NEXT(operation, link);
        operation_free(operation);
    }
    TAILQ_INIT(&manager->operations);
}

static void run_step(Operation *operation, Step step, VirtCall *call) {
    int r;

    /* A step that returns 0 may have freed the operation. */
    while ((r = step(operation, call)) != 0) {
        keep_first(&operation->result, r);
        call = NULL;
        step = operation->settling ? sync_give_up : operation->undo ? TAKE_PTR(operation->undo) : sync_settle;
    }
}

/* Begins the domain's oldest waiting operation, unless one is under way. */
static void advance(Manager *manager, const Uuid *uuid) {
    Operation *operation, *first = NULL;

    TAILQ_FOREACH (operation, &manager->operations, link) {
        if (operation->parked || !uuid_equal(&operation->uuid, uuid))
            continue;
        if (operation->begun)
            return;
        first = first ? first : operation;
    }
    if (first) {
        first->begun = true;
        run_step(first, first->next, NULL);
    }
}

void operation_enqueue(Operation *operation) {
    Uuid uuid = operation->uuid;

    TAILQ_INSERT_TAIL(&operation->manager->operations, operation, link);
    advance(operation->manager, &uuid);
}

static void on_call_done(VirtCall *call) {
    Operation *operation = call->userdata;

    run_step(operation, operation->next, call);
}

int operation_call(Operation *operation, VirtVerb verb, const char *text, const char *expected, Step next) {
    VirtCall *call = virt_call_new(verb, &operation->uuid, text, expected);

    if (!call)
        return -ENOMEM;
    call->done = on_call_done;
    call->userdata = operation;
    operation->next = next;
    operation->overtaken = false;
    virt_worker_submit(operation->manager->worker, call);
    return 0;
}

int operation_check(Operation *operation, VirtCall *call) {
    /* After the first failure, later ones are only its echoes. */
    if (call->result != 0 && operation->result == 0)
        string_list_extend(&operation->error.reasons, &call->error.reasons);
    return call->result;
}

static void unpark(Operation *operation) {
    Uuid uuid = operation->uuid;

    ev_timer_stop(operation->manager->loop, &operation->timer);
    operation->parked = operation->begun = false;
    advance(operation->manager, &uuid);
}

static void on_park_timer(_unused_ struct ev_loop *loop, ev_timer *timer, _unused_ int events) {
    unpark(timer->data);
}

int operation_park(Operation *operation, double seconds, Step next) {
    Uuid uuid = operation->uuid;

    operation->parked = true;
    operation->next = next;
    manager_start_timer(operation->manager, &operation->timer, on_park_timer, operation, seconds);
    advance(operation->manager, &uuid);
    return 0;
}

void operation_wake(Manager *manager, const Uuid *uuid) {
    Operation *operation;

    /* Through the timer, so that the caller's own operation is not run under its feet. */
    TAILQ_FOREACH (operation, &manager->operations, link)
        if (operation->parked && uuid_equal(&operation->uuid, uuid))
            manager_start_timer(manager, &operation->timer, on_park_timer, operation, 0);
}

int operation_finish(Operation *operation) {
    Manager *manager = operation->manager;
    Uuid uuid = operation->uuid;

    TAILQ_REMOVE(&manager->operations, operation, link);
    if (operation->kind != OPERATION_SYNC)
        job_record_end(operation);
    if (operation->request)
        bus_reply_job(operation);
    operation_free(operation);
    advance(manager, &uuid);
    reconcile_note_progress(manager);
    return 0;
}

Operation *operation_find_job(Manager *manager, const Uuid *uuid) {
    Operation *operation, *newest = NULL;

    TAILQ_FOREACH (operation, &manager->operations, link)
        if (operation->kind != OPERATION_SYNC && uuid_equal(&operation->uuid, uuid))
            newest = operation;
    return newest;
}

size_t operation_count_jobs(const Manager *manager, const Caller *caller) {
    const Operation *operation;
    size_t count = 0;

    TAILQ_FOREACH (operation, &manager->operations, link)
        count += operation->kind != OPERATION_SYNC && (!caller || operation->caller.uid == caller->uid);
    return count;
}

bool operation_syncs_running(const Manager *manager, uint64_t up_to_serial) {
    const Operation *operation;

    TAILQ_FOREACH (operation, &manager->operations, link)
        if (operation->kind == OPERATION_SYNC && operation->begun && operation->serial <= up_to_serial)
            return true;
    return false;
}

void operation_note_hook(Manager *manager, const Uuid *uuid) {
    Operation *operation;

    TAILQ_FOREACH (operation, &manager->operations, link)
        if (uuid_equal(&operation->uuid, uuid)) {
            operation->overtaken = true;
            operation->released = false;
        }
}

void operation_note_release(Manager *manager, const Uuid *uuid) {
    Operation *operation;

    TAILQ_FOREACH (operation, &manager->operations, link)
        operation->released |= operation->kind == OPERATION_SYNC && uuid_equal(&operation->uuid, uuid);
}

void operation_note_veto(Manager *manager, const Uuid *uuid, int r, const Error *error) {
    Operation *job = operation_find_job(manager, uuid);

    if (!job || !job->launching || job->veto != 0)
        return;
    job->veto = r;
    string_list_extend(&job->veto_error.reasons, &error->reasons);
}
