/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/undrain.h"

#include "daemon/core/host.h"
#include "daemon/core/job-start.h"
#include "daemon/ledger/drained.h"

typedef struct Undrain {
    UndrainOrder order;
    char last_name[DOMAIN_NAME_SIZE];
    bool last_paused;
    ev_timer timer;
} Undrain;

static void schedule_next(Core *core);

void undrain_drop(Core *core) {
    _cleanup_free_ Undrain *undrain = TAKE_PTR(core->undrain);

    if (undrain)
        ev_timer_stop(core->loop, &undrain->timer);
}

static void report(Core *core, const JobOrder *guest, int r, const Error *error) {
    core->undrain->order.tried(core->undrain->order.userdata, guest, r, error);
    schedule_next(core);
}

static void on_started(void *userdata, const Job *job) {
    _cleanup_(error_done) Error ignored = {0};
    Core *core = userdata;

    /* A launch takes the guest off the list, even if it then fails. */
    if (job->task.result != 0)
        drained_add(core->ledger, &job->order.uuid, core->undrain->last_paused, &ignored);
    report(core, &job->order, job->task.result, &job->task.error);
}

DEFINE_TIMER_HANDLER(start_next) {
    _cleanup_(error_done) Error error = {0};
    Core *core = timer->data;
    Undrain *undrain = core->undrain;
    Guest guest;

    int r = core->cordon
                ? refuse(&error, REFUSAL_CONFLICT, "the host was cordoned again, which ends the undrain")
                : drained_find_next(core->ledger, undrain->last_name, &guest, &undrain->last_paused, &error);
    if (r != 0) {
        undrain->order.done(undrain->order.userdata, r == REFUSAL_NOT_FOUND ? 0 : r, &error);
        undrain_drop(core);
        return;
    }

    JobOrder order = job_order_for(&guest, &own_caller);
    order.by_nsevd = true;
    order.done = on_started;
    order.userdata = core;
    TEXT_COPY(undrain->last_name, guest.name);
    if ((r = job_start(core, &order, undrain->last_paused, &error)) != 0)
        report(core, &order, r, &error);
}

static void schedule_next(Core *core) {
    timer_start(core->loop, &core->undrain->timer, start_next, core, 0);
}

int undrain_begin(Core *core, const UndrainOrder *order, Error *error) {
    if (core->undrain)
        return refuse(error, REFUSAL_BUSY, "the drained guests are being started already; wait for that");

    int r = host_set_cordon(core, NULL, error);
    if (r != 0 || !(core->undrain = calloc(1, sizeof(Undrain))))
        return r != 0 ? r : -ENOMEM;
    core->undrain->order = *order;
    schedule_next(core);
    return 0;
}
