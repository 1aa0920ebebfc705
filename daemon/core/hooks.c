/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/hooks.h"

#include "daemon/core/event-log.h"
#include "daemon/core/job-start.h"
#include "daemon/core/launch-record.h"
#include "daemon/core/launch.h"
#include "daemon/core/log.h"
#include "daemon/core/sync.h"

/* For XML from the filter. Adds the policy's default request, if it has no request of its own. */
static void intake_parse(Core *core, Candidate *candidate) {
    candidate_parse(candidate, FILTER_XML_SOURCE);
    if (candidate->result != 0)
        return;

    Domain *domain = candidate->domain;
    const DefaultRequest *given = domain->managed ? NULL : policy_find_default(&core->policy, domain->name);
    if (given) {
        RequestOptions options = default_request_options(given);

        candidate->result = domain_read_request(domain, &options, &candidate->error);
    }
    if (candidate->result == 0)
        candidate->result = domain_check_size(FILTER_XML_SOURCE, domain, &candidate->error);
}

static int render(Core *core, HookEvent event, Candidate *candidate, char **ret_xml, Error *error) {
    _cleanup_(admission_done) Admission admission = {0};
    const Domain *domain = candidate->domain;
    bool launching = event != HOOK_DEFINE;

    /* XML that is rendered already keeps its mechanism while that has room. */
    int r = launch_judge(core, candidate, launching ? ADMIT_AS_WRITTEN : ADMIT_STORED_DEFINITION, &admission,
                         error);
    if (r == 0 && launching && admission.verdict.refusal != 0 &&
        domain_choice_in_effect(domain, core->target).mechanism != MECHANISM_NONE)
        r = launch_judge(core, candidate, ADMIT_NOW, &admission, error);
    if (r == 0)
        r = admission_result(&admission, error);
    /* For a start, the prepare hook comes next and logs the refusal, so it is not logged twice. */
    if (r != 0 && event != HOOK_START)
        event_log_refusal(core, domain, r, error);
    core->definition_expected |= r == 0 && !launching;
    if (r != 0 || (domain->managed && !rendering_differs(&admission.rendering)))
        return r;

    log_rendering(domain, &admission);
    *ret_xml = TAKE_PTR(admission.rendering.xml);
    return 0;
}

/* Protection is fixed at launch, so a running guest must not seem to have been granted more. */
static int check_running(Core *core, Candidate *candidate, Error *error) {
    _cleanup_(admission_done) Admission admission = {0};
    Guest running = {0};

    int r = ledger_find_claim(core->ledger, &candidate->domain->uuid, &running, error);
    if (r >= 0)
        r = launch_admit(core, candidate, ADMIT_STORED_DEFINITION, &admission, error);

    Protection wanted = admission.verdict.protection;
    if (r < 0 || (r == 0 && choice_equal(wanted.choice, running.protection.choice) &&
                  wanted.attested <= running.protection.attested && wanted.debug >= running.protection.debug))
        return r;
    return refuse(
        error, REFUSAL_CONFLICT,
        "the guest is running without what this request asks for; change only its stored definition, "
        "with --config, and then stop and start it");
}

static int intake_judge(Core *core, HookEvent event, Candidate *candidate, char **ret_xml, Error *error) {
    if (candidate->result != 0 || !candidate->domain->guest_element)
        return candidate_result(candidate, error);
    return event == HOOK_EDIT_RUNNING ? check_running(core, candidate, error)
                                      : render(core, event, candidate, ret_xml, error);
}

#define START_AGAIN "nsevd is rendering any stored definition now, so start again"

static void note_hook(Core *core, const Uuid *uuid) {
    FOREACH_TASK_OF (task, core, uuid) {
        task->overtaken = true;
        task->released = false;
    }
}

static int prepare_unmanaged(Core *core, const Domain *domain, Error *error) {
    if (domain_choice_in_effect(domain, core->target).mechanism == MECHANISM_NONE)
        return 0;
    if (core->policy.refuse_unmanaged)
        return refuse(error, REFUSAL_POLICY,
                      "this host's policy refuses SEV guests that are not nsev's; make it one with "
                      "'virsh dumpxml NAME | nsevctl define -'");

    Claim claim = launch_describe_unadmitted(core, domain, NULL);
    return lifecycle_claim(core, ON_PREPARE, &claim, error);
}

/* Whether rendering the definition again would find room under another mechanism. */
static bool other_mechanism_has_room(Core *core, Candidate *candidate) {
    Mechanism refused = domain_choice_in_effect(candidate->domain, core->target).mechanism;
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(error_done) Error ignored = {0};

    return launch_admit(core, candidate, ADMIT_RESERVATION, &admission, &ignored) == 0 &&
           admission.verdict.protection.choice.mechanism != refused;
}

/* The XML may run only if rendering would not change it, so a forged rendering record gains nothing. */
static int prepare_managed(Core *core, HookQuestion *question, Error *error) {
    _cleanup_(admission_done) Admission admission = {0};
    Candidate *candidate = &question->candidate;

    if (strlen(candidate->xml) >= DOMAIN_XML_SIZE_MAX)
        return refuse(error, REFUSAL_UNFIT, DOMAIN_OVERSIZED);

    int r = launch_admit(core, candidate, ADMIT_AS_WRITTEN, &admission, error);
    if (admission.verdict.refusal != 0 && other_mechanism_has_room(core, candidate)) {
        sync_request(core, &question->uuid, ADMIT_DEFINITION);
        error_add(error, "the other mechanism would work; " START_AGAIN);
    }
    if (r != 0)
        return r;
    if (admission.rendering.changes.count > 0) {
        sync_request(core, &question->uuid, ADMIT_STORED_DEFINITION);
        error_add(error, "this XML does not set up the protection that it asks for; " START_AGAIN);
        return refuse(
            error, REFUSAL_UNFIT,
            "if it was defined or created just now, libvirtd lacks nsev's filter; see 'nsevctl doctor'");
    }

    Claim claim = claim_from_verdict(candidate->domain, &admission.verdict);
    Choice choice = claim.guest.protection.choice;
    claim.stamp = question->stamp;
    r = lifecycle_claim(core, ON_PREPARE, &claim, error);
    if (r == 0)
        log_about(LOG_INFO, LOG_GUEST(&claim.guest), "admitted to %s %s", variant_names[choice.variant],
                  mechanism_names[choice.mechanism]);
    return r;
}

static int prepare(Core *core, HookQuestion *question, Error *error) {
    const Domain *domain = question->candidate.domain;
    const Uuid *uuid = &question->uuid;

    launch_believe_releases(core, uuid);
    note_hook(core, uuid);

    /* Unreadable XML gets an error and not a refusal, as only the hook knows if the guest is managed. */
    if (!domain || !uuid_equal(&domain->uuid, uuid))
        return candidate_result(&question->candidate, error) == -ENOMEM ? -ENOMEM : -EBADMSG;

    int r = domain->managed ? prepare_managed(core, question, error) : prepare_unmanaged(core, domain, error);
    if (r != 0) {
        event_log_refusal(core, domain, r, error);
        job_note_veto(core, uuid, r, error);
    } else if (target_hypervisor(core->target)->driver->hides_starts) {
        /* Nothing else would tell us if this start failed early, such as at another program's hook. */
        sync_request(core, uuid, ADMIT_STORED_DEFINITION);
    }
    return r;
}

static void check(Call *call) {
    HookQuestion *question = call->userdata;
    Candidate *candidate = &question->candidate;
    _cleanup_(error_done) Error ignored = {0};

    candidate_check(candidate, question->target);
    /* A stamp shows later whether the boot files changed. If it fails, the launch gets no evidence. */
    if (question->event == HOOK_PREPARE &&
        choice_has_evidence(domain_choice_in_effect(candidate->domain, question->target)))
        launch_record_stamp(candidate->domain, &question->stamp, &ignored);
}

static void on_checked(Call *call) {
    HookQuestion *question = call->userdata;

    question->ready(question->userdata);
}

void hook_examine(Core *core, HookQuestion *question) {
    Candidate *candidate = &question->candidate;

    if (question->event == HOOK_PREPARE)
        candidate_parse(candidate, LIBVIRT_XML_SOURCE);
    else
        intake_parse(core, candidate);

    question->target = core->target;
    if (candidate->result != 0 || !candidate->domain->guest_element)
        question->ready(question->userdata);
    else
        core_submit(core, &question->call,
                    (Call){.lane = LANE_HOOK, .work = check, .done = on_checked, .userdata = question});
}

int hook_answer(Core *core, HookQuestion *question, char **ret_xml, Error *error) {
    return question->event == HOOK_PREPARE
               ? prepare(core, question, error)
               : intake_judge(core, question->event, &question->candidate, ret_xml, error);
}

void hook_started(Core *core, const Uuid *uuid) {
    _cleanup_(error_done) Error error = {0};

    note_hook(core, uuid);
    /* A job starts its guest paused and updates the state itself, so there is nothing to do here. */
    const Task *job = task_find_job(core, uuid);
    if (job && !job->settling)
        return;

    int r = lifecycle_apply(core, ON_STARTED, uuid, &error);
    if (r != 0)
        log_result_about(LOG_ERR, LOG_UUID(uuid), &error, r, "cannot record its start");
    sync_request(core, uuid, ADMIT_STORED_DEFINITION);
}

/* The hook does not say which launch has ended, so a sync asks libvirt before anything is freed. */
void hook_released(Core *core, const Uuid *uuid) {
    _cleanup_(error_done) Error ignored = {0};
    Guest guest;

    note_hook(core, uuid);

    int r = ledger_find_claim(core->ledger, uuid, &guest, &ignored);
    if (r == REFUSAL_NOT_FOUND || (r == 0 && !guest_is_active(&guest)))
        return;
    sync_request(core, uuid, ADMIT_STORED_DEFINITION);
    FOREACH_TASK_OF (task, core, uuid)
        task->released = !task->type->is_job;
}

void hook_reset(Core *core, const Uuid *uuid) {
    _cleanup_(error_done) Error error = {0};
    Guest guest;

    /* Only a guest whose registers are encrypted needs a new launch to be reset. */
    int r = ledger_find_claim(core->ledger, uuid, &guest, &error);
    if (r != 0 || !guest.managed || !target_encrypts(core->target) ||
        guest.protection.choice.variant < VARIANT_ES)
        return;

    r = ledger_relaunch(core->ledger, uuid, &error);
    if (r != 0)
        log_result_about(LOG_ERR, LOG_GUEST(&guest), &error, r, "cannot count its new launch");
    event_log_guest(core, &guest, "relaunched", "by QEMU, in place");
    sync_request(core, uuid, ADMIT_STORED_DEFINITION);
}
