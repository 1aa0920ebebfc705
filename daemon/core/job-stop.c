/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/job-stop.h"

#include "daemon/core/lifecycle.h"
#include "daemon/core/log.h"
#include "daemon/core/runtime-check.h"
#include "daemon/ledger/drained.h"

#define HELD_UP_SEC 3.0

typedef struct Stop {
    Job job;
    bool force;
    bool undefine;
    bool for_drain;
    unsigned timeout_sec;
    bool retried;
} Stop;

static int begin(Task *task);

/* A note that cannot be written must not hold up a stop. */
static void warn_if_unnoted(Task *task, int r, const Error *error) {
    if (r != 0)
        log_result_about(LOG_WARNING, LOG_UUID(&task->uuid), error, r,
                         "cannot record whether 'undrain' should start it");
}

static void note_if_drained(Task *task, bool paused) {
    _cleanup_(error_done) Error error = {0};

    if (((Stop *)task)->for_drain)
        warn_if_unnoted(task, drained_add(task->core->ledger, &task->uuid, paused, &error), &error);
}

/* Clears the claim's expiry. Otherwise stopping a launch that never ran would restore its reservation. */
static int end(Task *task) {
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;

    /* Whoever else stops a guest wants it to stay off after a drain. */
    if (!((Stop *)task)->for_drain)
        warn_if_unnoted(task, drained_remove(task->core->ledger, &task->uuid, &ignored), &ignored);
    if (ledger_find_claim(task->core->ledger, &task->uuid, &guest, &ignored) != 0 ||
        (guest_is_standing(&guest) && !((Stop *)task)->undefine))
        return job_settle(task);

    if (guest_is_active(&guest)) {
        guest.expires_usec = 0;
        lifecycle_renew(task->core, &guest, &ignored);
    } else if (guest_is_standing(&guest)) {
        lifecycle_apply(task->core, ON_CANCEL, &task->uuid, &ignored);
    }
    return job_settle(task);
}

static int on_undefined(Task *task) {
    int r = task->call.result == REFUSAL_NOT_FOUND ? 0 : task_take_result(task);

    if (r == REFUSAL_CONFLICT)
        error_add(&task->error, "to discard its snapshots, checkpoints and saved state too, use --force");
    return r != 0 ? r : end(task);
}

static int on_inactive(Task *task) {
    const Stop *stop = (Stop *)task;

    return stop->undefine ? task_try(task, (Call){.verb = VERB_UNDEFINE, .discard_saved_state = stop->force},
                                     on_undefined)
                          : end(task);
}

static int on_stop_awaited(Task *task) {
    if (!domain_is_active(&task->info))
        return end(task);
    return refuse(&task->error, REFUSAL_BUSY,
                  "the guest has not shut down within %u s and is still running; wait, or use --force",
                  ((Stop *)task)->timeout_sec);
}

static int on_woken(Task *task) {
    return task_inspect(task, on_stop_awaited);
}

static int on_stop_asked(Task *task) {
    Stop *stop = (Stop *)task;

    /* The guest may have stopped by itself meanwhile. */
    if ((task->call.result == REFUSAL_CONFLICT || task->call.result == REFUSAL_NOT_FOUND) && !stop->retried) {
        stop->retried = true;
        return begin(task);
    }
    if (task->call.result != 0)
        return task_take_result(task);
    if (stop->force)
        return on_inactive(task);
    return stop->timeout_sec > 0 ? task_park(task, stop->timeout_sec, on_woken) : job_settle(task);
}

static int shut_down(Task *task) {
    return task_try(task, (Call){.verb = VERB_SHUTDOWN}, on_stop_asked);
}

/* A guest that has never run has nothing to lose, and may be waiting for its tenant's consent to run. */
static int on_history_known(Task *task) {
    Guest guest;

    if (!task->inquiry.yes)
        return task_try(task, (Call){.verb = VERB_DESTROY}, on_stop_asked);

    int r = ledger_find_claim(task->core->ledger, &task->uuid, &guest, &task->error);
    if (r == 0 && guest.confirmation != CONFIRMATION_CONFIRMED &&
        guest.protection.choice.mechanism != MECHANISM_NONE)
        r = refuse(
            &task->error, REFUSAL_CONFLICT,
            "the hypervisor does not confirm its protection, so it may not run even to shut down; use --force");
    return r != 0 ? r : task_call(task, (Call){.verb = VERB_RESUME}, shut_down);
}

static int on_inspected(Task *task) {
    Stop *stop = (Stop *)task;

    /* The XML is needed only to find the guest's owner, and root may stop anybody's guest. */
    int r = stop->job.order.caller.privileged ? 0 : task_require_xml(task);
    if (r == 0)
        r = job_check_owner(&stop->job);
    if (r != 0)
        return r;

    if (!domain_is_active(&task->info))
        return on_inactive(task);
    note_if_drained(task, task->info.state == DOMAIN_PAUSED);
    if (stop->force)
        return task_try(task, (Call){.verb = VERB_DESTROY}, on_stop_asked);
    if (stop->undefine)
        return refuse(&task->error, REFUSAL_CONFLICT, "the guest is running; stop it first, or use --force");
    if (task->info.state == DOMAIN_PAUSED && stop->for_drain)
        return task_inquire(task, target_hypervisor(task->core->target)->has_run, (Inquiry){0},
                            on_history_known);
    if (task->info.state == DOMAIN_PAUSED)
        return refuse(&task->error, REFUSAL_CONFLICT,
                      "the guest is paused and cannot shut down; start it first, or use --force");
    return shut_down(task);
}

static int inspect(Task *task) {
    return task_inspect(task, on_inspected);
}

/* QEMU is hung, so libvirt cannot give the XML. Only the ledger can say who owns the guest. */
static bool may_kill_unseen(Task *task) {
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;

    if (ledger_find_claim(task->core->ledger, &task->uuid, &guest, &ignored) != 0 || !guest.managed ||
        !guest_is_active(&guest) || !caller_acts_for(&((Job *)task)->order.caller, guest.tenant))
        return false;
    note_if_drained(task, guest.state == GUEST_PAUSED);
    return true;
}

static int begin(Task *task) {
    if (((Stop *)task)->force && runtime_check_is_stuck(task->core, &task->uuid) && may_kill_unseen(task))
        return task_try(task, (Call){.verb = VERB_DESTROY}, inspect);
    return inspect(task);
}

static int queue_again(Task *task) {
    task->next = inspect;
    task_resume(task);
    return 0;
}

/* A job that waits for a hung QEMU ends only when QEMU does, so the kill cannot wait for its turn. */
DEFINE_TIMER_HANDLER(on_held_up) {
    Task *task = timer->data;
    bool held_up = false;

    if (task->begun || task->next != begin)
        return;
    FOREACH_TASK_OF (other, task->core, &task->uuid)
        held_up |= other->type->yields_to_force && other->begun && !other->parked;
    if (held_up && may_kill_unseen(task)) {
        task->begun = true;
        task_try(task, (Call){.verb = VERB_DESTROY}, queue_again);
    } else {
        timer_start(loop, timer, on_held_up, task, HELD_UP_SEC);
    }
}

#define STOP_TYPE JOB_TYPE(Stop, begin), .free = job_free, .stops_guest = true
static const TaskType shutdown_type = {STOP_TYPE, .yields_to_force = true}, delete_type = {STOP_TYPE};
static const TaskType force_type = {STOP_TYPE, .forces = true};
static const TaskType cancelled_type = {JOB_TYPE(Job, job_settle), .free = job_free};

static int submit_forced(Core *core, const char *name, JobOrder *order, const Stop *wanted, Error *error) {
    int r = job_submit(core, &force_type, name, order, wanted, error);
    Task *task = r == 0 ? task_find_job(core, &order->uuid) : NULL;

    if (task && task->type == &force_type && !task->begun)
        timer_start(core->loop, &task->timer, on_held_up, task, HELD_UP_SEC);
    return r;
}

static int submit_stop(Core *core, JobOrder *order, const Stop *wanted, Error *error) {
    return wanted->force
               ? submit_forced(core, "stop --force", order, wanted, error)
               : job_submit(core, &shutdown_type, wanted->timeout_sec > 0 ? "stop" : "shutdown request",
                            order, wanted, error);
}

int job_stop(Core *core, JobOrder *order, bool force, unsigned timeout_sec, Error *error) {
    return submit_stop(core, order, &(Stop){.force = force, .timeout_sec = timeout_sec}, error);
}

int job_drain(Core *core, const Guest *guest, bool force, Error *error) {
    JobOrder order = job_order_for(guest, &own_caller);

    order.by_nsevd = true;
    return submit_stop(core, &order, &(Stop){.force = force, .for_drain = true}, error);
}

int job_delete(Core *core, JobOrder *order, bool force, Error *error) {
    const Stop wanted = {.force = force, .undefine = true};

    return force ? submit_forced(core, "delete", order, &wanted, error)
                 : job_submit(core, &delete_type, "delete", order, &wanted, error);
}

int job_note_cancellation(Core *core, JobOrder *order, Error *error) {
    return job_submit(core, &cancelled_type, "stop", order, &(Job){0}, error);
}
