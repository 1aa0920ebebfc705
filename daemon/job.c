/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/job.h"

#include "daemon/audit.h"
#include "daemon/launch.h"
#include "daemon/log.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

/* One user cannot take every place. */
#define JOBS_PER_USER_MAX 32

static const struct {
    const char *name;
    Step first;
} kinds[] = {
    [OPERATION_DEFINE] = {"define", job_begin_launch},
    [OPERATION_CREATE] = {"create", job_begin_launch},
    [OPERATION_START] = {"start", job_begin_launch},
    [OPERATION_RELAUNCH] = {"relaunch", job_begin_relaunch},
    [OPERATION_INJECT] = {"launch inject", job_begin_injection},
    [OPERATION_RESUME] = {"launch resume", job_begin_launch},
    [OPERATION_SHUTDOWN] = {"stop", job_begin_stop},
    [OPERATION_DESTROY] = {"stop --force", job_begin_stop},
    [OPERATION_DELETE] = {"delete", job_begin_stop},
    [OPERATION_ADOPT] = {"adopt", job_begin_adoption},
    [OPERATION_DISOWN] = {"disown", job_begin_adoption},
};

JobOrder job_order_for(const Guest *guest, OperationKind kind, const Caller *caller) {
    return (JobOrder){
        .kind = kind, .caller = *caller, .uuid = guest->uuid, .name = guest->name, .tenant = guest->tenant};
}

static int check_room(Manager *manager, const JobOrder *order, Error *error) {
    const Operation *other = operation_find_job(manager, &order->uuid);

    /* Force is the way out of a shutdown that the guest ignores. */
    if (other && !(other->kind == OPERATION_SHUTDOWN && order->force))
        return refuse(error, REFUSAL_BUSY,
                      "another job for this guest is under way; try again when it has ended");
    /* nsevd's own jobs are bounded by the number of guests. */
    if (order->by_nsevd)
        return 0;
    if (operation_count_jobs(manager, NULL) >= JOBS_MAX ||
        (!order->caller.privileged && operation_count_jobs(manager, &order->caller) >= JOBS_PER_USER_MAX))
        return refuse(error, REFUSAL_BUSY, "nsevd has as many jobs under way as it allows; try again");
    return 0;
}

static int copy_order(Operation *job, JobOrder *order) {
    job->caller = order->caller;
    job->force = order->force;
    job->dry_run = order->dry_run;
    job->timeout_sec = order->timeout_sec;
    job->stay_paused = order->stay_paused;
    job->launch = order->launch;
    job->begun_usec = clock_usec(CLOCK_MONOTONIC);
    TEXT_COPY(job->name, order->name);
    TEXT_COPY(job->tenant, order->tenant);

    if (order->packet && !(job->packet = strdup(order->packet)))
        return -ENOMEM;
    for (RequestField field = 0; order->options && field < _REQUEST_FIELD_MAX; field++)
        if (order->options->values[field] && !(job->options[field] = strdup(order->options->values[field])))
            return -ENOMEM;
    return order->domain ? xml_format(order->domain->doc, &job->request_xml) : 0;
}

int job_submit(Manager *manager, JobOrder *order, Error *error) {
    int r = check_room(manager, order, error);
    if (r != 0)
        return r;

    _cleanup_(operation_freep) Operation *job =
        operation_new(manager, order->kind, &order->uuid, kinds[order->kind].first);
    _cleanup_free_ char *detail =
        order->by_nsevd ? text_format("%s, by nsevd", kinds[order->kind].name)
                        : text_format("%s, by user %u", kinds[order->kind].name, order->caller.uid);
    r = job && detail ? copy_order(job, order) : -ENOMEM;
    if (r != 0)
        return r;

    /* A trail that cannot be written must not keep anybody from stopping a guest. */
    Event event = {.kind = "job-begun",
                   .uuid = job->uuid.text,
                   .name = job->name,
                   .tenant = job->tenant,
                   .detail = detail};
    if (!job->dry_run)
        audit_event(manager, &event);
    order->id = job->id = event.sequence;
    job->request = sd_bus_message_ref(order->request);
    job->domain = TAKE_PTR(order->domain);
    operation_enqueue(TAKE_PTR(job));
    return 0;
}

static int check_owner_of(Operation *job, const char *xml) {
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(error_done) Error ignored = {0};

    if (!xml || job->caller.privileged)
        return 0;
    domain_parse_request(LIBVIRT_XML_SOURCE, xml, NULL, &domain, &ignored);
    return caller_check_tenant(&job->caller, domain && domain->managed ? domain->request.tenant : "",
                               &job->error);
}

int job_check_owner(Operation *job, const VirtInfo *info) {
    int r = check_owner_of(job, info->stored_xml);

    return r != 0 ? r : check_owner_of(job, info->live_xml);
}

void job_record_end(Operation *job) {
    Counters *counters = &job->manager->counters;
    _cleanup_free_ char *reasons = job->result != 0 ? error_text(&job->error, job->result, "\n") : NULL;

    if (job->launched_it && job->result == 0) {
        counters->launches++;
        counters->launch_usec += clock_usec(CLOCK_MONOTONIC) - job->begun_usec;
    }
    if (job->result != 0)
        log_result_about(LOG_NOTICE, (LogSubject){job->uuid.text, job->name, "job-failed"}, &job->error,
                         job->result, "%s failed", kinds[job->kind].name);
    if (job->id > 0)
        audit_event(job->manager, &(Event){
                                      .kind = job->result == 0 ? "job-done" : "job-failed",
                                      .uuid = job->uuid.text,
                                      .name = job->name,
                                      .tenant = job->tenant,
                                      .detail = reasons ? reasons : kinds[job->kind].name,
                                      .job = job->id,
                                      .error = job->result == 0 ? NULL : result_to_error_name(job->result),
                                  });
}
