/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/job.h"

static bool job_stops(OperationKind kind) {
    return kind == OPERATION_SHUTDOWN || kind == OPERATION_DESTROY || kind == OPERATION_DELETE;
}

int job_submit(Manager *manager, JobOrder *order, Error *error) {
    const Operation *other = operation_find_job(manager, &order->uuid);

    /* Force is the way out of a shutdown that the guest ignores. */
    if (other && !(other->kind == OPERATION_SHUTDOWN && order->force))
        return refuse(error, REFUSAL_BUSY,
                      "another job for this guest is under way; try again when it has ended");
    if (operation_count_jobs(manager) >= JOBS_MAX)
        return refuse(error, REFUSAL_BUSY, "nsevd has %d jobs under way, which is its limit; try again",
                      JOBS_MAX);

    Operation *job = operation_new(manager, order->kind, &order->uuid,
                                   job_stops(order->kind) ? job_begin_stop : job_begin_launch);
    if (!job)
        return -ENOMEM;
    job->request = sd_bus_message_ref(order->request);
    job->domain = TAKE_PTR(order->domain);
    job->force = order->force;
    job->timeout_sec = order->timeout_sec;
    operation_enqueue(job);
    return 0;
}
