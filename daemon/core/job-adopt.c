/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/job-adopt.h"

#include "daemon/core/launch.h"
#include "daemon/core/runtime-check.h"
#include "lib/base/pattern.h"

typedef struct Adoption {
    Job job;
    const RequestOptions *options; /* NULL to disown */
    bool change_firmware;
    bool any_change; /* and not only to a stricter request */
    char *disowned_xml;
} Adoption;

static int redefine(Task *task, const char *xml) {
    Job *job = (Job *)task;

    if (task->info.live.xml)
        string_list_say(&job->warnings, STAYS_UNTIL_NEXT_START);
    if (job->order.dry_run)
        return job_settle(task);
    return task_call(task, (Call){.verb = VERB_REDEFINE, .define = {xml, task->info.stored.xml}}, job_settle);
}

static int on_checked(Task *task) {
    const Rendering *rendering = &task->admission.rendering;
    Adoption *adoption = (Adoption *)task;

    int r = launch_admit(task->core, &task->info.stored, ADMIT_DEFINITION, &task->admission, &task->error);
    if (r != 0)
        return r;
    if (rendering->firmware_changed && !adoption->change_firmware)
        return refuse(
            &task->error, REFUSAL_UNFIT,
            "it would need other firmware, under which its disk may not boot; allow that with --change-firmware");

    string_list_extend(&adoption->job.changes, &rendering->changes);
    string_list_extend(&adoption->job.warnings, &task->admission.verdict.warnings);
    if (task->info.saved.xml)
        string_list_say(&adoption->job.warnings,
                        "it cannot start until its saved state is discarded with 'virsh managedsave-remove'");
    return redefine(task, rendering->xml);
}

static bool is_stricter(const Request *a, const Request *b) {
    return a->trusts_l1 < b->trusts_l1 || a->introspection < b->introspection ||
           a->attestation > b->attestation || a->min_variant > b->min_variant || a->variant > b->variant ||
           (a->mechanism != b->mechanism && a->mechanism == MECHANISM_VIRTUALIZATION);
}

/* Adopting a managed guest can only raise its protection, because "adopt --all" includes such guests. */
static int keep_changes(Adoption *adoption, const Request *present, RequestOptions *options) {
    Job *job = &adoption->job;

    for (RequestField field = 0; field < _REQUEST_FIELD_MAX; field++) {
        Request changed = *present;

        int r = options->values[field]
                    ? request_set(&changed, field, options->values[field], "option", &job->task.error)
                    : 0;
        if (r != 0)
            return r;

        const char *name = request_field_names[field], *was = request_get(present, field),
                   *is = request_get(&changed, field);
        if (adoption->any_change ? !streq(was, is) : is_stricter(&changed, present)) {
            string_list_say(&job->changes, "set %s=\"%s\" in its request", name, is);
            continue;
        }
        if (!streq(was, is))
            string_list_say(&job->warnings,
                            "it is nsev's already, and keeps %s=\"%s\"; change that with 'nsevctl set'", name,
                            was);
        options->values[field] = NULL;
    }
    return 0;
}

static void check(Call *call) {
    Task *task = call->userdata;

    candidate_check(&task->info.stored, task->target);
}

/* A start would take the reserved XML, and so put the old request back. */
static int refuse_if_reserved(Task *task) {
    Guest guest;

    int r = ledger_find_claim(task->core->ledger, &task->uuid, &guest, &task->error);
    if (r == 0 && guest.expires_usec > 0 && !guest_is_standing(&guest))
        return refuse(
            &task->error, REFUSAL_CONFLICT,
            "the guest is reserved under its present request; cancel that with 'nsevctl stop' first");
    return MIN_OF(r, 0);
}

static int adopt(Adoption *adoption, Domain *domain) {
    RequestOptions options = *adoption->options;
    Job *job = &adoption->job;

    int r = domain->managed ? keep_changes(adoption, &domain->request, &options) : 0;
    if (r == 0 && domain->managed && job->changes.count == 0)
        return job_settle(&job->task);
    if (r == 0 && domain->managed)
        r = refuse_if_reserved(&job->task);
    if (r == 0)
        r = domain_read_request(domain, &options, &job->task.error);
    return r != 0 ? r : task_call(&job->task, (Call){.work = check}, on_checked);
}

static int on_inspected(Task *task) {
    Adoption *adoption = (Adoption *)task;
    Domain *domain = task->info.stored.domain;

    int r = task_require_xml(task);
    if (r == 0 && !task->info.stored.xml)
        r = refuse(&task->error, REFUSAL_NOT_FOUND,
                   "libvirt has no stored definition of \"%s\"; define it first", task->uuid.text);
    if (r == 0 && adoption->any_change)
        r = job_check_owner(&adoption->job);
    if (r == 0)
        r = candidate_result(&task->info.stored, &task->error);
    if (r == 0 && adoption->any_change && !domain->managed)
        r = refuse(&task->error, REFUSAL_NOT_FOUND,
                   "its stored definition has no request; run 'nsevctl adopt'");
    if (r != 0)
        return r;

    if (adoption->options)
        return adopt(adoption, domain);
    if (!domain->managed)
        return job_settle(task);
    if (policy_find_default(&task->core->policy, domain->name))
        return refuse(&task->error, REFUSAL_POLICY, DEFAULT_NAME_NEEDS_REQUEST);
    r = target_hypervisor(task->core->target)
            ->unrender(domain, &adoption->disowned_xml, &adoption->job.changes);
    return r != 0 ? r : redefine(task, adoption->disowned_xml);
}

static int begin(Task *task) {
    int r = runtime_check_refuse_stuck(task);

    return r != 0 ? r : task_inspect_with(task, INSPECT_SAVED, on_inspected);
}

static void adoption_free(Task *task) {
    free(((Adoption *)task)->disowned_xml);
    job_free(task);
}

static const TaskType adoption_type = {JOB_TYPE(Adoption, begin), .free = adoption_free,
                                       .yields_to_relaunch = true};

int job_adopt(Core *core, JobOrder *order, const RequestOptions *options, bool change_firmware,
              Error *error) {
    return job_submit(core, &adoption_type, options ? "adopt" : "disown", order,
                      &(Adoption){.options = options, .change_firmware = change_firmware}, error);
}

int job_set_request(Core *core, JobOrder *order, const RequestOptions *options, bool change_firmware,
                    Error *error) {
    const char *tenant = options->values[REQUEST_TENANT];

    if (tenant && !caller_acts_for(&order->caller, tenant))
        return refuse(error, REFUSAL_NOT_AUTHORIZED, "only root may give a guest to another tenant");
    return job_submit(core, &adoption_type, "set", order,
                      &(Adoption){.options = options, .change_firmware = change_firmware, .any_change = true},
                      error);
}
