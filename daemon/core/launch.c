/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/launch.h"

#include "daemon/core/event-log.h"
#include "daemon/core/runtime-files.h"
#include "daemon/ledger/launches.h"
#include "daemon/ledger/usage.h"
#include "lib/base/text.h"
#include "lib/domain/qemu-arguments.h"
#include "lib/domain/tenant-name.h"

int launch_end(Core *core, const Uuid *uuid, Error *error) {
    const Task *job = task_find_job(core, uuid);

    return lifecycle_apply(core, job && job->type->keeps_claim && !job->settling ? ON_REBOOT : ON_END, uuid,
                           error);
}

bool launch_believe_releases(Core *core, const Uuid *only) {
    _cleanup_(error_done) Error ignored = {0};
    bool any = false;
    Task *sync;

    TAILQ_FOREACH (sync, &core->tasks, link) {
        Guest guest;

        /* A failure here can be ignored, because the sync ends the launch later. */
        if (sync->released && (!only || uuid_equal(&sync->uuid, only)) &&
            ledger_find_claim(core->ledger, &sync->uuid, &guest, &ignored) == 0 && guest_is_active(&guest))
            any |= launch_end(core, &sync->uuid, &ignored) == 0;
    }
    return any;
}

static bool asks_for_less(const Domain *domain, Protection reserved) {
    const LaunchSecurity *owner = &domain->owner_security;
    const Request *request = &domain->request;
    Variant variant = request->variant != VARIANT_NONE ? request->variant : owner->variant;

    return (reserved.choice.mechanism == MECHANISM_VIRTUALIZATION &&
            (request->mechanism == MECHANISM_PASSTHROUGH || request->introspection)) ||
           (variant != VARIANT_NONE && variant < reserved.choice.variant) ||
           (reserved.attested && request->attestation == ATTESTATION_NONE && !owner->kernel_hashes) ||
           (!reserved.debug && sev_policy_allows_debug(owner->variant, owner->policy));
}

/* Whatever XML takes a reservation over, the guest gets no less protection than was reserved for it. */
static int honour_reservation(Core *core, Domain *domain, Verdict *verdict, Error *error) {
    Guest guest;

    int r = ledger_find_claim(core->ledger, &domain->uuid, &guest, error);
    /* A standing reservation is not for one launch, and follows the guest's definition. */
    if (r != 0 || guest.expires_usec == 0 || guest_is_standing(&guest) ||
        !tenant_equal(guest.tenant, domain->request.tenant))
        return MIN_OF(r, 0);

    Choice reserved = guest.protection.choice;
    if (asks_for_less(domain, guest.protection)) {
        verdict->refusal = REFUSAL_CONFLICT;
        string_list_say(&verdict->reasons,
                        "this UUID is reserved with %s %s, and this XML asks for less protection than that "
                        "reservation; start the guest with 'nsevctl start', or cancel the reservation",
                        variant_names[reserved.variant], mechanism_names[reserved.mechanism]);
        return 0;
    }
    if (reserved.mechanism == MECHANISM_VIRTUALIZATION)
        domain->request.mechanism = MECHANISM_VIRTUALIZATION;
    domain->request.min_variant = MAX_OF(domain->request.min_variant, reserved.variant);
    return 0;
}

/*
 * Except under SNP, both mechanisms have shares of the same RAM. Guests keep what they hold when the shares
 * change, so what overdraws one pool is missing from the other.
 */
static void count_shared_memory(const Target *target, Amounts *used) {
    static const Pool pools[] = {POOL_MEMORY_VIRTUALIZATION, POOL_MEMORY_PASSTHROUGH};
    const Amounts totals = host_pool_totals(&target->host, &target->settings), before = *used;

    for (size_t i = 0; i < 2 && target->host.l1_variant != VARIANT_SNP; i++)
        used->of[pools[1 - i]] += before.of[pools[i]] - MIN_OF(before.of[pools[i]], totals.of[pools[i]]);
}

static int decide(Core *core, Candidate *candidate, AdmissionMode mode, Admission *ret, Error *error) {
    _cleanup_(usage_done) Usage usage = {.cordon = core->cordon};
    Domain *domain = candidate->domain;

    admission_done(ret);

    int r = ledger_read_usage(core->ledger, &domain->uuid, domain->request.tenant, &usage, error);
    if (r == 0)
        r = ledger_read_rule_usage(core->ledger, &domain->uuid, &core->policy, &usage, error);
    if (r == 0 && usage.holds_claim && admission_is_for_now(mode))
        r = honour_reservation(core, domain, &ret->verdict, error);
    if (r != 0 || ret->verdict.refusal != 0)
        return r;
    count_shared_memory(core->target, &usage.used);
    return admission_decide(&core->policy, core->target, &usage, domain, &candidate->compatibility, mode,
                            ret);
}

int launch_judge(Core *core, Candidate *candidate, AdmissionMode mode, Admission *ret, Error *error) {
    bool now = admission_is_for_now(mode);

    if (candidate->result != 0)
        return candidate_result(candidate, error);
    if (now && !core->ledger_complete)
        return refuse(error, REFUSAL_BUSY,
                      "nsevd has a new ledger, and must learn from libvirt what is running first; try again");

    /* In "virsh destroy a; virsh start b" on a full host, b cannot wait for a's sync, so free a now. */
    int r = decide(core, candidate, mode, ret, error);
    if (r == 0 && now && ret->verdict.refusal != 0 && ret->verdict.temporary &&
        launch_believe_releases(core, NULL))
        r = decide(core, candidate, mode, ret, error);
    return r;
}

int launch_admit(Core *core, Candidate *candidate, AdmissionMode mode, Admission *ret, Error *error) {
    int r = launch_judge(core, candidate, mode, ret, error);

    return r != 0 ? r : admission_result(ret, error);
}

Claim launch_describe_unadmitted(Core *core, const Domain *domain, const Domain *definition) {
    const Target *target = core->target;
    Choice choice = domain_choice_in_effect(domain, target);
    bool own_key = choice.mechanism == MECHANISM_VIRTUALIZATION;
    L1Grant l1 = qemu_arguments_grant(domain->root);
    Claim claim = {.domain = domain, .forced = true};
    Guest *guest = &claim.guest;

    l1.huge_pages = l1.present && domain->size.huge_pages;
    claim.cost = host_guest_cost(&target->host, &target->settings, choice, domain->size.memory_mib,
                                 domain->size.vcpus);
    if (own_key)
        host_add_extra_cost(&target->host, choice.variant, &l1, domain->size.memory_mib,
                            domain_populates_memory(domain) != NULL, &claim.cost);
    if (choice_has_evidence(choice))
        range_file_read(core, &domain->uuid, &claim.ranges, &claim.stamp);
    /* Charge the ranges that it really has, since the granule setting may have changed since its launch. */
    if (claim.ranges.count > 0)
        claim.cost.of[POOL_GPA] = range_set_size(&claim.ranges);

    guest_init(guest, domain, NULL);
    guest->nested_asids = l1.asids;
    guest->protection = (Protection){
        .choice = choice,
        .debug = choice.mechanism == MECHANISM_PASSTHROUGH
                     ? target->host.l1_debug == SUPPORT_YES
                     : sev_policy_allows_debug(domain->security.variant, domain->security.policy),
        .attested =
            domain->managed && own_key && domain_boots_kernel(domain) && domain->security.kernel_hashes,
    };
    if (!domain->managed && definition && definition->managed) {
        guest->managed = true;
        TEXT_COPY(guest->tenant, definition->request.tenant);
        TEXT_COPY(
            guest->problem,
            "it was launched before it had a request; stop it, and start it again to give it what that asks for");
    } else if (domain->managed && choice.mechanism == MECHANISM_NONE) {
        TEXT_COPY(guest->problem,
                  "it asks for protection but runs without any, as nsev-hook never saw it start; stop "
                  "it, check that the hook is installed, and restart libvirtd");
    }
    return claim;
}

int launch_ask_confirmation(Task *task, const Guest *guest, Call *ret) {
    _cleanup_(stored_check_done) StoredCheck stored = {0};

    int r = runtime_checks_read(task->core->ledger, &task->uuid, &stored, &task->error);
    if (r != 0)
        return r;
    task->asked_launch = guest->launches;
    *ret = task_inquiry(task, target_hypervisor(task->core->target)->confirm,
                        (Inquiry){.choice = guest->protection.choice,
                                  .debug = guest->protection.debug,
                                  .asked = TAKE_PTR(stored.asked)});
    return 0;
}

int launch_store_answer(Task *task, Guest *ret) {
    Core *core = task->core;

    int r = launch_check_present(core, &task->uuid, 0, ret, &task->error);
    if (r == 0 && ret->launches != task->asked_launch)
        r = refuse(&task->error, REFUSAL_CONFLICT,
                   "somebody else has stopped the guest and started it again meanwhile");
    if (r != 0)
        return r;

    if (!task->inquiry.confirmed)
        event_log_guest(core, ret, "unconfirmed",
                        "the hypervisor does not confirm its protection; it answered %.300s",
                        task->inquiry.answer);
    ret->confirmation = task->inquiry.confirmed ? CONFIRMATION_CONFIRMED : CONFIRMATION_DENIED;
    return ledger_annotate_claim(core->ledger, ret, &task->error);
}

int launch_check_present(Core *core, const Uuid *uuid, uint64_t number, Guest *ret, Error *error) {
    int r = ledger_find_claim(core->ledger, uuid, ret, error);

    if (r == REFUSAL_NOT_FOUND || (r == 0 && !guest_is_active(ret)))
        return refuse(error, REFUSAL_CONFLICT,
                      "the guest has no launch under way; start it with --paused, and attest that launch");
    if (r == 0 && number != 0 && number != ret->launches)
        return refuse(error, REFUSAL_CONFLICT,
                      "the guest is in launch %" PRIu64 ", so evidence of launch %" PRIu64
                      " is void; attest this one",
                      ret->launches, number);
    return r;
}
