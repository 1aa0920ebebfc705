/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/job-reboot.h"

#include "daemon/core/job-start.h"
#include "daemon/core/launch.h"
#include "daemon/core/runtime-check.h"

#define WOULD_STAY_OFF "a reboot would leave the guest off"
#define RESET_EVENT_SEC 1.0

typedef struct Reboot {
    Job job;
    bool force;
} Reboot;

static int check_on_reboot(Task *task, const Candidate *candidate) {
    if (!candidate->domain || domain_restarts_at_reboot(candidate->domain))
        return 0;
    return refuse(&task->error, REFUSAL_CONFLICT,
                  WOULD_STAY_OFF ", as its <on_reboot> is not \"restart\"; stop it and start it instead");
}

/* The reboot of an ES or SNP guest is a new launch, from its stored definition. */
static int check_relaunch(Task *task) {
    Candidate *stored = &task->info.stored;

    if (!candidate_is_managed(stored))
        return refuse(&task->error, REFUSAL_CONFLICT,
                      WOULD_STAY_OFF ", as it has no stored definition with a request; define it first");

    int r = check_on_reboot(task, stored);
    if (r == 0)
        r = job_check_relaunch_limit(task, "so " WOULD_STAY_OFF "; stop it and start it instead");
    if (r == 0 &&
        (r = launch_admit(task->core, stored, ADMIT_RESERVATION, &task->admission, &task->error)) > 0)
        error_add(&task->error, WOULD_STAY_OFF ", so it goes on running");
    return r;
}

/* Where libvirt makes a new domain by itself, the guest keeps no claim in between. */
static int check_new_domain(Task *task) {
    if (((Reboot *)task)->force)
        return refuse(&task->error, REFUSAL_UNSUPPORTED,
                      "this hypervisor cannot reset a guest; stop it with --force, and start it");
    return task->core->cordon
               ? refuse(&task->error, REFUSAL_CORDONED, "this host is cordoned, so " WOULD_STAY_OFF)
               : 0;
}

static int on_reset_judged(Task *task) {
    bool relaunching = task_find_job(task->core, &task->uuid)->type->keeps_claim;

    return task->call.result == 0 || relaunching ? job_settle(task) : task_take_result(task);
}

/* An ES or SNP guest's stock QEMU may exit before it answers a reset. Its event still comes. */
static int on_reset(Task *task) {
    return task->call.result < 0 ? task_sleep(task, RESET_EVENT_SEC, on_reset_judged) : on_reset_judged(task);
}

static int on_inspected(Task *task) {
    bool reboots_anew = target_hypervisor(task->core->target)->driver->reboots_anew;
    Reboot *reboot = (Reboot *)task;
    Guest guest;

    int r = task_require_xml(task);
    if (r == 0)
        r = job_check_owner(&reboot->job);
    if (r == 0 && task->info.state != DOMAIN_RUNNING)
        r = refuse(&task->error, REFUSAL_CONFLICT, "the guest is %s; start it",
                   task->info.state == DOMAIN_PAUSED ? "paused" : "not running");
    if (r == 0)
        r = launch_check_present(task->core, &task->uuid, 0, &guest, &task->error);
    if (r == 0)
        r = check_on_reboot(task, &task->info.live);
    if (r == 0 && reboots_anew)
        r = check_new_domain(task);
    if (r == 0 && (reboots_anew || guest.protection.choice.variant >= VARIANT_ES))
        r = check_relaunch(task);
    if (r != 0)
        return r;
    return reboot->force ? task_try(task, (Call){.verb = VERB_RESET}, on_reset)
                         : task_call(task, (Call){.verb = VERB_REBOOT}, job_settle);
}

static int begin(Task *task) {
    int r = runtime_check_refuse_stuck(task);

    return r != 0 ? r : task_inspect_with(task, INSPECT_AND_CHECK, on_inspected);
}

static const TaskType reboot_type = {JOB_TYPE(Reboot, begin), .free = job_free, .yields_to_force = true,
                                     .yields_to_relaunch = true};

int job_reboot(Core *core, JobOrder *order, bool force, Error *error) {
    return job_submit(core, &reboot_type, force ? "reboot --force" : "reboot", order,
                      &(Reboot){.force = force}, error);
}
