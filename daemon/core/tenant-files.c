/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/tenant-files.h"

#define IDLE_SEC 120
#define SWEEP_EVERY_SEC 10

uint64_t tenant_storage_quota(const Core *core, const char *tenant, bool for_root) {
    const Rule *rule = policy_match(&core->policy, tenant);

    if (!rule || rule->n_mechanisms == 0)
        return 0;
    if (rule->quota[QUOTA_STORAGE_MIB] != QUOTA_UNLIMITED || for_root)
        return rule->quota[QUOTA_STORAGE_MIB];
    return core->target->settings.limits.storage_mib_per_user;
}

int file_job_begin(Core *core, const Caller *caller, const char *tenant, FileJob *job, Error *error) {
    int r = *tenant ? caller_check_tenant(caller, tenant, error) : 0;
    if (r != 0)
        return r;

    tenant = !caller->privileged ? caller->tenant : *tenant ? tenant : default_request.tenant;
    if (!file_name_is_plain(tenant) || strlen(tenant) >= TENANT_SIZE)
        return refuse(error, REFUSAL_INVALID,
                      "tenant \"%.80s\" can have no directory; use one named with letters, digits and ._@+-",
                      tenant);
    tenant_directory(&core->target->settings, tenant, job->order.directory);
    job->order.quota_mib = tenant_storage_quota(core, tenant, caller->privileged);
    job->uploads = &core->uploads.in_progress;
    return 0;
}

int file_job_run(FileJob *job, Error *error) {
    int r = job->operation(job->uploads, &job->order, error);

    job->any_in_progress = !LIST_EMPTY(job->uploads);
    return r;
}

static void schedule_sweep(Core *core);

static void sweep(Call *call) {
    call->result = uploads_expire(&((Core *)call->userdata)->uploads.in_progress, IDLE_SEC);
}

static void on_swept(Call *call) {
    Core *core = call->userdata;

    core->uploads.sweep_due = false;
    if (call->result)
        schedule_sweep(core);
}

DEFINE_TIMER_HANDLER(on_sweep_timer) {
    Core *core = timer->data;

    core_submit(core, &core->uploads.sweep,
                (Call){.lane = LANE_FILES, .work = sweep, .done = on_swept, .userdata = core});
}

static void schedule_sweep(Core *core) {
    if (!core->uploads.sweep_due)
        timer_start(core->loop, &core->uploads.timer, on_sweep_timer, core, SWEEP_EVERY_SEC);
    core->uploads.sweep_due = true;
}

void file_job_end(Core *core, const FileJob *job) {
    if (job->any_in_progress)
        schedule_sweep(core);
}

void tenant_files_close(Core *core) {
    ev_timer_stop(core->loop, &core->uploads.timer);
    uploads_expire(&core->uploads.in_progress, 0);
}
