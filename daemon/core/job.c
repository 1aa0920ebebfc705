/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/job.h"

#include <stdio.h>

#include "daemon/core/event-log.h"
#include "daemon/core/log.h"
#include "daemon/core/sync.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#define JOBS_MAX 256
/* Keeps one user from taking all of JOBS_MAX. */
#define JOBS_PER_USER_MAX 32

JobOrder job_order_for(const Guest *guest, const Caller *caller) {
    JobOrder order = {.caller = *caller, .uuid = guest->uuid};

    TEXT_COPY(order.name, guest->name);
    TEXT_COPY(order.tenant, guest->tenant);
    return order;
}

void job_free(Task *task) {
    string_list_done(&((Job *)task)->changes);
    string_list_done(&((Job *)task)->warnings);
}

size_t job_count(const Core *core, const Caller *caller) {
    const Task *task;
    size_t count = 0;

    TAILQ_FOREACH (task, &core->tasks, link)
        count += task->type->is_job && (!caller || ((const Job *)task)->order.caller.uid == caller->uid);
    return count;
}

bool job_is_running(const Core *core, uint64_t id) {
    const Task *task;

    TAILQ_FOREACH (task, &core->tasks, link)
        if (task->type->is_job && ((const Job *)task)->order.id == id)
            return true;
    return false;
}

static int check_room(Core *core, const TaskType *type, const JobOrder *order, Error *error) {
    const Task *other = task_find_job(core, &order->uuid);

    if (other && !(type->forces && other->type->yields_to_force) &&
        !(type->keeps_claim && other->type->yields_to_relaunch))
        return refuse(error, REFUSAL_BUSY,
                      "another job for this guest is under way; try again when it has ended");
    /* With one job after another, a tenant could keep its guest too busy to be killed. */
    if (core->drain_kills && !type->forces && !order->by_nsevd && !order->caller.privileged)
        return refuse(error, REFUSAL_BUSY,
                      "a drain is ending the host's guests; try again when it has ended");
    /* nsevd's own jobs are exempt from the limits, since the number of guests bounds them. */
    if (!order->by_nsevd &&
        (job_count(core, NULL) >= JOBS_MAX ||
         (!order->caller.privileged && job_count(core, &order->caller) >= JOBS_PER_USER_MAX)))
        return refuse(error, REFUSAL_BUSY, "nsevd has as many jobs under way as it allows; try again");
    return 0;
}

/* An event log that cannot be written must not keep anybody from stopping a guest. */
static uint64_t log_event(const Job *job, const char *kind, const char *detail) {
    int r = job->task.result;
    Event event = {.kind = kind,
                   .uuid = job->order.uuid.text,
                   .name = job->order.name,
                   .tenant = job->order.tenant,
                   .detail = detail,
                   .job = job->order.id,
                   .error = r != 0 ? result_to_error_name(r) : NULL};

    event_log_add(job->task.core, &event);
    return event.sequence;
}

int job_submit(Core *core, const TaskType *type, const char *name, JobOrder *order, const void *wanted,
               Error *error) {
    char detail[64];

    int r = check_room(core, type, order, error);
    Job *job = r == 0 ? task_new(core, type, &order->uuid) : NULL;
    if (!job)
        return r != 0 ? r : -ENOMEM;
    memcpy(job + 1, (const Job *)wanted + 1, type->size - sizeof(Job));
    job->name = name;
    job->begun_usec = clock_usec(CLOCK_MONOTONIC);
    job->order = *order;
    snprintf(detail, sizeof(detail), order->by_nsevd ? "%s, by nsevd" : "%s, by user %u", name,
             order->caller.uid);
    order->id = job->order.id = order->dry_run ? 0 : log_event(job, "job-begun", detail);
    task_advance(core, order->uuid);
    return 0;
}

static int finish(Task *task) {
    Job *job = (Job *)task;

    /* A stop has succeeded even if the ledger cannot record it, as on a full disk. Only warn. */
    if (task->call.result != 0 && task->result == 0 && task->type->stops_guest) {
        job->unrecorded = true;
        FOREACH_STRING (reason, &task->call.error.reasons)
            string_list_say(&job->warnings, "that is done, but nsevd cannot record it yet: %s", *reason);
    } else {
        keep_first(&task->result, task_take_result(task));
    }

    _cleanup_free_ char *reasons = task->result != 0 ? error_text(&task->error, task->result, "\n") : NULL;
    if (task->result != 0)
        log_result_about(LOG_NOTICE, (LogSubject){task->uuid.text, job->order.name, "job-failed"},
                         &task->error, task->result, "%s failed", job->name);
    if (job->order.id > 0)
        log_event(job, task->result == 0 ? "job-done" : "job-failed", reasons ? reasons : job->name);
    if (job->order.done)
        job->order.done(job->order.userdata, job);
    return task_finish(task);
}

int job_settle(Task *task) {
    return sync_for_job(task, finish);
}

int job_fail(Task *task) {
    Job *job = (Job *)task;

    return job->undo ? TAKE_PTR(job->undo)(task) : job_settle(task);
}

int job_check_owner(Job *job) {
    const Candidate *forms[] = {&job->task.info.stored, &job->task.info.live};
    int r = 0;

    for (size_t i = 0; r == 0 && i < ELEMENTSOF(forms); i++)
        if (forms[i]->xml)
            r = caller_check_tenant(&job->order.caller,
                                    candidate_is_managed(forms[i]) && forms[i]->result == 0
                                        ? forms[i]->domain->request.tenant
                                        : "",
                                    &job->task.error);
    return r;
}
