/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Shut down, destroy and delete. Each succeeds if there is nothing left to do. */

#include "daemon/job.h"
#include "daemon/observe.h"
#include "daemon/sync.h"

static int on_undefined(Operation *job, VirtCall *call) {
    int r = call->result == REFUSAL_NOT_FOUND ? 0 : operation_check(job, call);

    return r != 0 ? r : sync_settle(job, NULL);
}

/* Stopping needs a domain's XML only to learn whose it is, and root may stop anybody's. */
static int check_inspection(Operation *job, VirtCall *call) {
    return virt_is_oversized(&call->info) && job->caller.privileged ? 0 : operation_check(job, call);
}

static int on_stop_awaited(Operation *job, VirtCall *call) {
    int r = check_inspection(job, call);

    if (r == 0 && virt_is_active(&call->info))
        return refuse(&job->error, REFUSAL_BUSY,
                      "the guest has not shut down within %u s and is still running; wait, or use --force",
                      job->timeout_sec);
    return r != 0 ? r : sync_settle(job, NULL);
}

static int on_woken(Operation *job, _unused_ VirtCall *call) {
    return operation_call(job, VIRT_INSPECT, NULL, NULL, on_stop_awaited);
}

static int on_stop_asked(Operation *job, VirtCall *call) {
    /* The guest may have stopped by itself meanwhile. */
    if ((call->result == REFUSAL_CONFLICT || call->result == REFUSAL_NOT_FOUND) && job->attempts++ == 0)
        return job_begin_stop(job, NULL);

    int r = operation_check(job, call);
    if (r != 0)
        return r;
    if (job->kind == OPERATION_DELETE)
        return operation_call(job, VIRT_UNDEFINE, NULL, NULL, on_undefined);
    if (job->kind == OPERATION_SHUTDOWN && job->timeout_sec > 0)
        return operation_park(job, job->timeout_sec, on_woken);
    return sync_settle(job, NULL);
}

static int on_inspected(Operation *job, VirtCall *call) {
    int r = check_inspection(job, call);
    if (r == 0)
        r = job_check_owner(job, &call->info);
    if (r != 0)
        return r;

    if (!virt_is_active(&call->info) && job->kind == OPERATION_DELETE)
        return operation_call(job, VIRT_UNDEFINE, NULL, NULL, on_undefined);
    if (!virt_is_active(&call->info))
        return sync_settle(job, NULL);
    if (job->force)
        return operation_call(job, VIRT_DESTROY, NULL, NULL, on_stop_asked);

    if (job->kind == OPERATION_DELETE)
        return refuse(&job->error, REFUSAL_CONFLICT, "the guest is running; stop it first, or use --force");
    if (call->info.state == VIRT_PAUSED)
        return refuse(&job->error, REFUSAL_CONFLICT,
                      "the guest is paused and cannot shut down; start it first, or use --force");
    return operation_call(job, VIRT_SHUTDOWN, NULL, NULL, on_stop_asked);
}

static int on_hung_qemu_killed(Operation *job, _unused_ VirtCall *call) {
    return operation_call(job, VIRT_INSPECT, NULL, NULL, on_inspected);
}

int job_begin_stop(Operation *job, _unused_ VirtCall *call) {
    /* Its XML cannot be read until it is killed, so only the ledger can tell whose it is. */
    if (job->force && observe_is_stuck(job->manager, &job->uuid)) {
        Guest guest;

        int r = ledger_find_claim(job->manager->ledger, &job->uuid, &guest, &job->error);
        if (r < 0)
            return r;
        if (r == 0 && guest.managed && caller_acts_for(&job->caller, guest.tenant))
            return operation_call(job, VIRT_DESTROY, NULL, NULL, on_hung_qemu_killed);
    }
    return operation_call(job, VIRT_INSPECT, NULL, NULL, on_inspected);
}
