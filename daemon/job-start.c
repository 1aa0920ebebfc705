/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * Define, create and start: decide, claim, define, launch paused, confirm with QEMU, resume. A guest whose
 * protection is not confirmed is ended before it has run one instruction. For a tenant to attest it,
 * a start can stop short of the last step, which a resume then takes.
 */

#include "daemon/audit.h"
#include "daemon/host.h"
#include "daemon/job.h"
#include "daemon/launch-record.h"
#include "daemon/launch.h"
#include "daemon/sync.h"

#define ATTEMPTS_MAX 3

static int undo_definition(Operation *job, _unused_ VirtCall *call) {
    return job->defined_it ? operation_call(job, VIRT_UNDEFINE, NULL, NULL, sync_settle)
                           : sync_settle(job, NULL);
}

static int undo_launch(Operation *job, _unused_ VirtCall *call) {
    return job->launched_it ? operation_call(job, VIRT_DESTROY, NULL, NULL, undo_definition)
                            : undo_definition(job, NULL);
}

static int on_resumed(Operation *job, VirtCall *call) {
    int r = operation_check(job, call);

    return r != 0 ? r : sync_settle(job, NULL);
}

static int on_answered(Operation *job, VirtCall *call) {
    Guest guest;

    int r = operation_check(job, call);
    if (r == 0)
        r = sync_store_answer(job, call->reply, &guest);
    if (r != 0)
        return r;
    if (guest.confirmation != CONFIRMATION_CONFIRMED)
        return refuse(
            &job->error, REFUSAL_UNSUPPORTED,
            "QEMU does not confirm %s, so the guest was not allowed to run; check its <emulator>. QEMU "
            "answered: %.300s",
            variant_names[guest.protection.choice.variant], call->reply);

    /* From here on the guest may have run, and is no longer ours to end. */
    job->undo = NULL;
    return job->stay_paused ? sync_settle(job, NULL)
                            : operation_call(job, VIRT_RESUME, NULL, NULL, on_resumed);
}

static int confirm(Operation *job) {
    Guest guest;

    int r = ledger_find_claim(job->manager->ledger, &job->uuid, &guest, &job->error);
    if (r == REFUSAL_NOT_FOUND)
        return refuse(&job->error, REFUSAL_CONFLICT,
                      "the guest was stopped while it started; start it again");
    if (r != 0)
        return r;
    if (guest.state == GUEST_RESERVED)
        return refuse(
            &job->error, REFUSAL_UNSUPPORTED,
            "libvirt did not run nsev-hook, so nothing guards this host's guests; check that it is in "
            "/etc/libvirt/hooks/qemu.d, and restart libvirtd");
    return sync_ask_qemu(job, &guest, on_answered);
}

static int on_launched(Operation *job, VirtCall *call) {
    job->launching = false;
    if (call->result != 0 && job->veto != 0) {
        string_list_extend(&job->error.reasons, &job->veto_error.reasons);
        return job->veto;
    }

    int r = operation_check(job, call);
    job->launched_it = r == 0;
    if (r != 0)
        host_note_launch_failure(job->manager, job->choice, &call->error);
    return r != 0 ? r : confirm(job);
}

static int launch(Operation *job) {
    job->launching = true;
    return operation_call(job, VIRT_START_PAUSED, NULL, NULL, on_launched);
}

static int on_defined(Operation *job, VirtCall *call) {
    if (call->verb == VIRT_REDEFINE && call->result == REFUSAL_BUSY && ++job->attempts < ATTEMPTS_MAX)
        return job_begin_launch(job, NULL);

    int r = operation_check(job, call);
    if (r != 0) {
        job->defined_it = false;
        return r;
    }
    return job->kind == OPERATION_DEFINE ? sync_settle(job, NULL) : launch(job);
}

static int admit(Operation *job, Domain *domain, Admission *admission) {
    bool launching = job->kind != OPERATION_DEFINE;

    int r =
        manager_admit(job->manager, domain, launching ? ADMIT_NOW : ADMIT_DEFINITION, admission, &job->error);
    if (r == 0)
        r = admission_result(admission, &job->error);
    if (r != 0)
        audit_refusal(job->manager, domain, r, &job->error);
    job->choice = admission->verdict.protection.choice;
    /* Claimed at once, so that the mechanism just chosen still has room when libvirt gets there. */
    if (r == 0 && launching)
        r = launch_claim(job->manager, domain, job->request_xml, &admission->verdict, GUEST_RESERVED,
                         &job->error);
    string_list_extend(&job->changes, &admission->rendering.changes);
    string_list_extend(&job->warnings, &admission->verdict.warnings);
    return r;
}

static int start_active(Operation *job, VirtState state) {
    /* Paused is also how a start that nsevd did not live to finish leaves its guest. */
    if (state == VIRT_PAUSED)
        return confirm(job);
    if (state == VIRT_RUNNING && job->stay_paused)
        return refuse(&job->error, REFUSAL_CONFLICT,
                      "the guest is running already; stop it, and start it paused");
    if (state == VIRT_RUNNING)
        return sync_settle(job, NULL);
    return refuse(&job->error, REFUSAL_BUSY,
                  "the guest is starting or stopping; try again when that has ended");
}

static int resume(Operation *job, VirtState state) {
    Guest guest;

    int r = launch_check_present(job->manager, &job->uuid, job->launch, &guest, &job->error);
    return r != 0 ? r : start_active(job, state);
}

static int create_again(Operation *job, VirtState state) {
    _cleanup_free_ char *earlier = NULL;

    int r = ledger_read_request(job->manager->ledger, &job->uuid, &earlier, &job->error);
    if (r == 0 && !streq_ptr(earlier, job->request_xml))
        r = refuse(&job->error, REFUSAL_CONFLICT,
                   "a guest with UUID %s is running already, under a different request; stop it first",
                   job->uuid.text);
    return r != 0 ? r : start_active(job, state);
}

static int define_new(Operation *job, const VirtInfo *info) {
    _cleanup_(admission_done) Admission admission = {0};

    if (job->kind == OPERATION_CREATE && info->live_xml)
        return create_again(job, info->state);

    int r = admit(job, job->domain, &admission);
    if (r != 0)
        return r;
    job->defined_it = info->state == VIRT_ABSENT;
    return operation_call(job, VIRT_DEFINE, admission.rendering.xml, NULL, on_defined);
}

static int start_defined(Operation *job, const VirtInfo *info) {
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;

    if (info->live_xml)
        return start_active(job, info->state);

    int r = info->stored_xml
                ? domain_parse_request(LIBVIRT_XML_SOURCE, info->stored_xml, NULL, &domain, &job->error)
                : 0;
    if (r == 0 && (!domain || !domain->managed))
        return refuse(&job->error, REFUSAL_NOT_FOUND,
                      "the guest is no longer defined as nsev's; define it again");
    if (r == 0)
        r = admit(job, domain, &admission);
    if (r != 0)
        return r;
    if (rendering_differs(&admission.rendering))
        return operation_call(job, VIRT_REDEFINE, admission.rendering.xml, info->stored_xml, on_defined);
    return launch(job);
}

/* A reservation that libvirt has not heard of is created from the XML that it was made with. */
static int recall_reservation(Operation *job) {
    _cleanup_free_ char *xml = NULL;

    int r = ledger_read_request(job->manager->ledger, &job->uuid, &xml, &job->error);
    return r != 0 || !xml ? r : domain_parse_request("reservation", xml, NULL, &job->domain, &job->error);
}

static int on_inspected(Operation *job, VirtCall *call) {
    if (job->overtaken && call->result == 0)
        return job_begin_launch(job, NULL);

    /* Root may define something smaller over XML that is too large to read. */
    bool replacing =
        job->kind == OPERATION_DEFINE && job->caller.privileged && virt_is_oversized(&call->info);
    int r = replacing ? 0 : operation_check(job, call);
    if (r == 0)
        r = job_check_owner(job, &call->info);
    if (r == 0 && job->kind == OPERATION_START && call->info.state == VIRT_ABSENT)
        r = recall_reservation(job);
    if (r != 0)
        return r;
    if (job->kind == OPERATION_RESUME)
        return resume(job, call->info.state);
    return job->domain ? define_new(job, &call->info) : start_defined(job, &call->info);
}

int job_begin_launch(Operation *job, _unused_ VirtCall *call) {
    job->undo = undo_launch;
    return operation_call(job, VIRT_INSPECT, NULL, NULL, on_inspected);
}
