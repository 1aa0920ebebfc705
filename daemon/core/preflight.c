/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/preflight.h"

#include "daemon/core/launch-record.h"
#include "daemon/core/launch.h"
#include "daemon/core/runtime-check.h"
#include "daemon/ledger/usage.h"
#include "lib/base/text.h"

typedef struct NextLaunch {
    Task task;
    PreflightHandler done;
    void *userdata;
    Candidate rendered;
    LaunchRecord record;
    Preflight preflight;
} NextLaunch;

static int finish(Task *task) {
    NextLaunch *next = (NextLaunch *)task;

    next->done(next->userdata, task->result, &task->error, &next->preflight);
    return task_finish(task);
}

/* Uses the prepare hook's stricter checks of files, but an empty host, as a shortage is only temporary. */
static int on_files_read(Task *task) {
    _cleanup_(error_done) Error unrecorded = {0};
    NextLaunch *next = (NextLaunch *)task;
    Error *refusal = &next->preflight.refusal;
    _cleanup_json_ json_t *last = NULL;
    Core *core = task->core;
    Guest guest;

    admission_done(&task->admission);

    int r = candidate_result(&next->rendered, refusal);
    if (r == 0)
        r = admission_decide(&core->policy, core->target, &(Usage){0}, next->rendered.domain,
                             &next->rendered.compatibility, ADMIT_AS_WRITTEN, &task->admission);
    if (r == 0)
        r = admission_result(&task->admission, refusal);
    if (r == 0 && !next->record.inputs)
        string_list_extend(&refusal->reasons, &next->record.problems.reasons);
    if (refusal->reasons.count > 0)
        string_list_done(&next->preflight.unseen_files);
    else if (r == 0 && (r = ledger_find_guest(core->ledger, &task->uuid, &guest, &task->error)) == 0)
        r = launch_record_load(core, &guest, 0, &last, &unrecorded);
    if (last)
        launch_record_name_changes(last, &next->record, &next->preflight.changed_inputs);
    return r < 0 ? r : finish(task);
}

static void look_for(const char *path, StringList *unseen) {
    if (!isempty(path) && access(path, F_OK) < 0)
        string_list_add(unseen, path);
}

/* Lists the files that QEMU needs in order to start, and that nsevd cannot find. */
static void look_for_files(const Domain *domain, json_t *inputs, StringList *unseen) {
    static const char *const booted[] = {"firmware", "kernel", "initrd"};

    for (size_t i = 0; i < ELEMENTSOF(booted); i++)
        look_for(json_string_value(json_object_get(inputs, booted[i])), unseen);
    FOREACH_CHILD (device, xml_find(domain->root, "devices")) {
        xmlNode *source = xml_is(device, "disk") ? xml_find(device, "source") : NULL;
        const char *path = xml_is(device, "emulator") ? xml_text(device) : xml_attribute(source, "file");

        if (!xml_attribute(source, "startupPolicy"))
            look_for(path ? path : xml_attribute(source, "dev"), unseen);
    }
}

static void read_files(Call *call) {
    NextLaunch *next = call->userdata;

    candidate_parse(&next->rendered, LIBVIRT_XML_SOURCE);
    candidate_check(&next->rendered, next->task.target);
    if (next->rendered.result != 0)
        return;
    next->record.domain = next->rendered.domain;
    call->result = launch_record_read_inputs(&next->record);
    look_for_files(next->rendered.domain, next->record.inputs, &next->preflight.unseen_files);
}

static int on_inspected(Task *task) {
    NextLaunch *next = (NextLaunch *)task;
    Error *refusal = &next->preflight.refusal;

    int r = task_require_xml(task);
    if (r == 0 && !task->info.stored.xml)
        r = refuse(&task->error, REFUSAL_NOT_FOUND,
                   "libvirt has no definition of the guest, so it has no next launch");
    if (r != 0)
        return r;

    r = candidate_is_managed(&task->info.stored)
            ? launch_admit(task->core, &task->info.stored, ADMIT_STORED_DEFINITION, &task->admission, refusal)
            : refuse(
                  refusal, REFUSAL_UNFIT,
                  "its stored definition has lost <nsev:guest>, so nothing would guard its next start; run 'nsevctl adopt'");
    if (r != 0)
        return r < 0 ? r : finish(task);
    next->rendered.xml = TAKE_PTR(task->admission.rendering.xml);
    next->record.protection = task->admission.verdict.protection;
    return task_call(task, (Call){.work = read_files}, on_files_read);
}

static int begin(Task *task) {
    int r = runtime_check_refuse_stuck(task);

    return r != 0 ? r : task_inspect_with(task, INSPECT_AND_CHECK, on_inspected);
}

static void next_launch_free(Task *task) {
    NextLaunch *next = (NextLaunch *)task;

    candidate_done(&next->rendered);
    launch_record_done(&next->record);
    error_done(&next->preflight.refusal);
    string_list_done(&next->preflight.unseen_files);
    string_list_done(&next->preflight.changed_inputs);
}

int preflight_launch(Core *core, const Uuid *uuid, PreflightHandler done, void *userdata) {
    static const TaskType type = {
        .size = sizeof(NextLaunch), .begin = begin, .fail = finish, .free = next_launch_free};
    NextLaunch *next = task_new(core, &type, uuid);

    if (!next)
        return -ENOMEM;
    next->done = done;
    next->userdata = userdata;
    task_advance(core, *uuid);
    return 0;
}

typedef struct PolicyCheck {
    Core *core;
    const Policy *policy;
    RefusalVisitor visit;
    void *userdata;
} PolicyCheck;

/* Judges a guest from the ledger alone, so that problems with its XML or files are not blamed on a policy. */
static int judge_claim(const Guest *guest, void *userdata, Error *error) {
    static const Findings no_findings;
    _cleanup_(verdict_done) Verdict verdict = {0}, otherwise = {0};
    _cleanup_(usage_done) Usage usage = {0};
    Choice choice = guest->protection.choice;
    const PolicyCheck *check = userdata;
    Policy unguaranteed = *check->policy;
    Demand demand = {
        .request = {.trusts_l1 = true,
                    .variant = choice.variant,
                    .min_variant = VARIANT_SEV,
                    .attestation = guest->protection.attested ? ATTESTATION_SOFTWARE : ATTESTATION_NONE},
        .measures_kernel = guest->protection.attested,
        .memory_mib = guest->memory_mib,
        .vcpus = guest->vcpus,
        .only = choice.mechanism,
        .findings = &no_findings,
        .l1.asids = guest->nested_asids,
        .debug_location = guest->protection.debug && choice.mechanism == MECHANISM_VIRTUALIZATION
                              ? "<launchSecurity>"
                              : NULL,
    };

    if (guest->state == GUEST_DEFINED || choice.mechanism == MECHANISM_NONE)
        return 0;
    TEXT_COPY(demand.request.tenant, guest->tenant);

    int r = ledger_read_usage(check->core->ledger, &guest->uuid, guest->tenant, &usage, error);
    /* Treat the pools as empty, because an overdrawn pool is not the policy's doing either. */
    usage.used = (Amounts){0};
    usage.n_ranges = 0;
    if (r == 0)
        r = policy_decide(check->policy, check->core->target, &usage, &demand, &verdict);
    /* But a guarantee to others is, if the guest would fit without it. */
    unguaranteed.has_guarantees = false;
    if (r == 0 && verdict.refusal == REFUSAL_CAPACITY)
        r = policy_decide(&unguaranteed, check->core->target, &usage, &demand, &otherwise);
    if (r == 0 && (verdict.refusal == REFUSAL_POLICY || verdict.refusal == REFUSAL_QUOTA ||
                   (verdict.refusal == REFUSAL_CAPACITY && otherwise.refusal != REFUSAL_CAPACITY)))
        check->visit(guest, &verdict, check->userdata);
    return r;
}

int preflight_policy(Core *core, const Policy *policy, RefusalVisitor visit, void *userdata, Error *error) {
    return ledger_list_guests(core->ledger, NULL, ALL_GUESTS, judge_claim,
                              &(PolicyCheck){core, policy, visit, userdata}, error);
}
