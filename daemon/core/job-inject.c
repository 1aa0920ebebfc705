/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/job-inject.h"

#include "daemon/core/launch-record.h"
#include "daemon/core/launch.h"

typedef struct Injection {
    Job job;
    uint64_t launch;
    const SealedSecret *secret;
} Injection;

static int on_injected(Task *task) {
    int r = task_take_result(task);

    if (r == -EIO)
        error_add(
            &task->error,
            "a packet fits only the launch that it was sealed for, before that has first run, and needs OVMF's AmdSev build");
    return r != 0 ? r : job_settle(task);
}

static int on_inspected(Task *task) {
    Injection *injection = (Injection *)task;
    Guest guest;

    int r = task_require_xml(task);
    if (r == 0)
        r = job_check_owner(&injection->job);
    if (r == 0)
        r = launch_check_present(task->core, &task->uuid, injection->launch, &guest, &task->error);
    if (r != 0)
        return r;
    if (task->info.state != DOMAIN_PAUSED)
        return refuse(&task->error, REFUSAL_CONFLICT,
                      "a guest takes secrets only before it first runs; stop it, and start it with --paused");

    const char *why_not = launch_why_no_measurement(task->core->target, guest.protection.choice);
    if (why_not)
        return refuse(&task->error, REFUSAL_UNSUPPORTED, "no secret can be injected: %s", why_not);
    return task_try(task, (Call){.verb = VERB_SET_SECRET, .secret = injection->secret}, on_injected);
}

static int begin(Task *task) {
    return task_inspect(task, on_inspected);
}

static const TaskType injection_type = {JOB_TYPE(Injection, begin), .free = job_free};

int job_inject(Core *core, JobOrder *order, uint64_t launch, const SealedSecret *secret, Error *error) {
    return job_submit(core, &injection_type, "launch inject", order,
                      &(Injection){.launch = launch, .secret = secret}, error);
}
