/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Passes a tenant's sealed secrets to the firmware. nsevd has no key to them. */

#include "daemon/job.h"
#include "daemon/launch-record.h"
#include "daemon/sync.h"

static int on_injected(Operation *job, VirtCall *call) {
    int r = operation_check(job, call);

    if (r == -EIO)
        error_add(
            &job->error,
            "a packet fits only the launch that it was sealed for, before that has first run, and needs OVMF's AmdSev build");
    return r != 0 ? r : sync_settle(job, NULL);
}

static int on_inspected(Operation *job, VirtCall *call) {
    Guest guest;

    int r = operation_check(job, call);
    if (r == 0)
        r = job_check_owner(job, &call->info);
    if (r == 0)
        r = launch_check_present(job->manager, &job->uuid, job->launch, &guest, &job->error);
    if (r != 0)
        return r;
    if (call->info.state != VIRT_PAUSED)
        return refuse(&job->error, REFUSAL_CONFLICT,
                      "a guest takes secrets only before it first runs; stop it, and start it with --paused");

    const char *why_not = launch_why_no_measurement(&job->manager->target, guest.protection.choice);
    if (why_not)
        return refuse(&job->error, REFUSAL_UNSUPPORTED, "no secret can be injected: %s", why_not);
    return operation_call(job, VIRT_SET_SECRET, job->packet, NULL, on_injected);
}

int job_begin_injection(Operation *job, _unused_ VirtCall *call) {
    return operation_call(job, VIRT_INSPECT, NULL, NULL, on_inspected);
}
