/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "policy/admission.h"

void admission_done(Admission *admission) {
    verdict_done(&admission->verdict);
    rendering_done(&admission->rendering);
}

static int decide_definition(const Policy *policy, const Target *target, const Usage *usage,
                             const Demand *demand, Verdict *ret) {
    _cleanup_(verdict_done) Verdict today = {0};

    int r = policy_decide(policy, target, usage, demand, ret);
    if (r < 0 || ret->refusal == 0 || !ret->temporary)
        return r;

    today = *ret;
    r = policy_decide(policy, target, &(Usage){0}, demand, ret);
    FOREACH_STRING (reason, &today.reasons)
        string_list_say(&ret->warnings, "it cannot start now: %s", *reason);
    return r;
}

static int decide(const Policy *policy, const Target *target, const Usage *usage, Demand *demand,
                  Mechanism in_effect, AdmissionMode mode, Verdict *ret) {
    if (mode == ADMIT_STORED_DEFINITION && in_effect != MECHANISM_NONE) {
        demand->only = in_effect;

        int r = policy_decide(policy, target, &(Usage){0}, demand, ret);
        if (r < 0 || ret->refusal == 0)
            return r;
        verdict_done(ret);
    }

    demand->only = mode == ADMIT_AS_WRITTEN ? in_effect : MECHANISM_NONE;
    if (admission_is_for_now(mode))
        return policy_decide(policy, target, usage, demand, ret);
    return decide_definition(policy, target, usage, demand, ret);
}

/* A running guest's interface has the type of what its network is made of, but still names the network. */
static void list_networks(const Domain *domain, StringList *ret) {
    FOREACH_DEVICE (device, domain->root) {
        const char *network =
            xml_is(device, "interface") ? xml_attribute(xml_find(device, "source"), "network") : NULL;

        if (network)
            string_list_add(ret, network);
    }
}

int admission_decide(const Policy *policy, const Target *target, const Usage *usage, Domain *domain,
                     const Compatibility *compatibility, AdmissionMode mode, Admission *ret) {
    const LaunchSecurity *owner = &domain->owner_security;
    bool debug = sev_policy_allows_debug(owner->variant, owner->policy);
    _cleanup_free_ char *debug_location = debug ? xml_location(owner->policy_node) : NULL;
    _cleanup_(string_list_done) StringList networks = {0};

    list_networks(domain, &networks);

    Demand demand = {
        .request = domain->request,
        .networks = networks,
        .from_user = domain->from_user,
        .memory_mib = domain->size.memory_mib,
        .vcpus = domain->size.vcpus,
        .findings = &compatibility->findings,
        .launch_findings = mode == ADMIT_AS_WRITTEN ? &compatibility->at_launch : NULL,
        .kernel_mib = compatibility->kernel_mib,
        .l1 = domain->l1.grant,
        .l1_passthrough = domain->l1.node && domain->l1.passthrough,
        .populates_memory = domain_populates_memory(domain) != NULL,
        .measures_kernel = domain_measures_kernel(domain),
        .xpti = domain->xpti,
        .owner_variant = owner->variant,
        .debug_location = debug_location,
        .rendered_variant = domain->rendered_variant,
    };

    /* The owner's own <hugepages> is charged too. One that nsev added is removed if no longer requested. */
    demand.l1.huge_pages |=
        domain->l1.node && domain->size.huge_pages && !domain_rendered_flag(domain, domain->size.huge_pages);
    for (CpuFeature feature = 0; feature < _CPU_FEATURE_MAX; feature++)
        demand.required_features[feature] = domain_requires_cpu_feature(domain, cpu_feature_names[feature]);

    int r = (debug && !debug_location) || networks.failed ? -ENOMEM : 0;
    if (r == 0)
        r = decide(policy, target, usage, &demand, domain_choice_in_effect(domain, target).mechanism, mode,
                   &ret->verdict);
    if (r < 0 || ret->verdict.refusal != 0 || mode == ADMIT_RESERVATION)
        return r;

    /* The runtime check holds the launch to this. */
    if (ret->verdict.needs_xpti)
        domain->xpti = SUPPORT_YES;
    r = target_hypervisor(target)->render(domain, target, ret->verdict.protection.choice, &ret->rendering);
    string_list_extend(&ret->verdict.warnings, &ret->rendering.warnings);
    return r;
}

int admission_run(const Policy *policy, const Target *target, Domain *domain, Admission *ret) {
    _cleanup_(compatibility_done) Compatibility compatibility = {0};

    int r = target_hypervisor(target)->check(domain, target, &compatibility);
    return r != 0 ? r : admission_decide(policy, target, &(Usage){0}, domain, &compatibility, ADMIT_NOW, ret);
}

int admission_result(const Admission *admission, Error *error) {
    if (admission->verdict.refusal != 0)
        error_extend(error, &admission->verdict.reasons);
    return admission->verdict.refusal;
}

static json_t *cost_to_json(const Amounts *cost) {
    json_t *object = json_object();

    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (cost->of[pool] > 0)
            json_build_member(&object, pool_names[pool], amount_to_json(cost->of[pool]));
    return object;
}

static json_t *admitted_to_json(const Admission *admission, const Target *target, bool with_xml) {
    const Verdict *verdict = &admission->verdict;
    Choice choice = verdict->protection.choice;

    /* clang-format off */
    return json_pack("{s:s, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:s*}",
                     "mechanism", mechanism_names[choice.mechanism],
                     "variant", variant_names[choice.variant],
                     "evidence", target_hypervisor(target)->unconfirmed_evidence,
                     "protection", protection_to_json(target_encrypts(target) ? verdict->protection : (Protection){0}),
                     "planned_protection", protection_to_json(verdict->protection),
                     "charges", cost_to_json(&verdict->cost),
                     "gpa", range_set_to_json(&verdict->ranges),
                     "changes", json_from_string_list(&admission->rendering.changes),
                     "warnings", json_from_string_list(&verdict->warnings),
                     "xml", with_xml ? admission->rendering.xml : NULL);
    /* clang-format on */
}

json_t *admission_to_json(const Admission *admission, const Target *target, const Domain *domain,
                          bool with_xml) {
    const Verdict *verdict = &admission->verdict;
    bool admitted = verdict->refusal == 0;

    /* clang-format off */
    _cleanup_json_ json_t *object = json_pack("{s:b, s:s*, s:s, s:s, s:s, s:I, s:I, s:b, s:o}",
                                              "admitted", admitted,
                                              "error", admitted ? NULL : result_to_error_name(verdict->refusal),
                                              "name", domain->name,
                                              "tenant", domain->request.tenant,
                                              "rule", verdict->rule,
                                              "memory_kib", (json_int_t)domain->size.memory_kib,
                                              "vcpus", (json_int_t)domain->size.vcpus,
                                              "emulated", target->host.emulated,
                                              "reasons", json_from_string_list(&verdict->reasons));
    /* clang-format on */
    if (admitted && json_object_update_new(object, admitted_to_json(admission, target, with_xml)) < 0)
        return NULL;
    return TAKE_PTR(object);
}
