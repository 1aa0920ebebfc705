/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "policy/decide.h"

typedef struct Decision {
    const Policy *policy;
    const Target *target;
    const HostFacts *host;
    const Usage *usage;
    const Demand *demand;
    const Request *request;
    const Rule *rule;

    Mechanism needed;    /* by the request, if it leaves no choice */
    const char *because; /* the part of the request that says so */
    Mechanism candidates[2];
    size_t n_candidates;
} Decision;

void usage_done(Usage *usage) {
    free(usage->by_rule);
    free(usage->ranges);
    *usage = (Usage){0};
}

void verdict_done(Verdict *verdict) {
    string_list_done(&verdict->reasons);
    string_list_done(&verdict->warnings);
    *verdict = (Verdict){0};
}

/* Adds a reason to refuse. A permanent one outranks a temporary one, since waiting would not help. */
static _printf_(4, 5) void deny(Verdict *verdict, Refusal refusal, bool temporary, const char *format, ...) {
    if (verdict->refusal == 0 || (verdict->temporary && !temporary)) {
        verdict->refusal = (int)refusal;
        verdict->temporary = temporary;
    }
    string_list_say_text(&verdict->reasons, TEXT_FORMAT_REST(format));
}

static const char *why_virtualization(const Demand *demand) {
    if (demand->request.mechanism == MECHANISM_VIRTUALIZATION)
        return "mechanism=\"virtualization\"";
    if (demand->l1.present)
        return "<nsev:nested>";
    if (!demand->request.trusts_l1)
        return "l1=\"untrusted\"";
    if (demand->request.attestation == ATTESTATION_HARDWARE)
        return "attestation=\"hardware\"";
    return demand->owner_variant != VARIANT_NONE ? "the domain's own <launchSecurity>" : NULL;
}

static const char *why_passthrough(const Demand *demand) {
    if (demand->request.mechanism == MECHANISM_PASSTHROUGH)
        return "mechanism=\"passthrough\"";
    return demand->request.introspection ? "introspection=\"yes\"" : NULL;
}

static void check_contradictions(Decision *d, Verdict *verdict) {
    const char *virtualization = why_virtualization(d->demand), *passthrough = why_passthrough(d->demand);
    Variant asked = d->request->variant, owner = d->demand->owner_variant, least = d->request->min_variant;

    d->because = virtualization ? virtualization : passthrough;
    d->needed = virtualization ? MECHANISM_VIRTUALIZATION
                : passthrough  ? MECHANISM_PASSTHROUGH
                               : MECHANISM_NONE;

    if (virtualization && passthrough)
        deny(verdict, REFUSAL_CONTRADICTORY, false,
             "%s needs virtualization, but %s needs passthrough, which lets L1 read the guest; change one%s",
             virtualization, passthrough, d->request->trusts_l1 ? "" : " (l1 is \"untrusted\" unless set)");
    if (asked != VARIANT_NONE && asked < least)
        deny(verdict, REFUSAL_CONTRADICTORY, false,
             "variant=\"%s\" is weaker than min-variant=\"%s\"; change one", variant_names[asked],
             variant_names[least]);
    if (owner != VARIANT_NONE && asked != VARIANT_NONE && owner != asked)
        deny(verdict, REFUSAL_CONTRADICTORY, false,
             "<launchSecurity> asks for %s, but variant=\"%s\"; remove one", variant_names[owner],
             variant_names[asked]);
    else if (owner != VARIANT_NONE && owner < least)
        deny(verdict, REFUSAL_CONTRADICTORY, false,
             "<launchSecurity> asks for %s, which is weaker than min-variant=\"%s\"; remove one",
             variant_names[owner], variant_names[least]);
}

/* The mechanisms that both the request and the rule allow, in the rule's order. */
static void find_candidates(Decision *d, Verdict *verdict) {
    if (!d->rule) {
        deny(verdict, REFUSAL_POLICY, false,
             "no policy rule matches tenant \"%s\"; name another tenant, or add a rule for it",
             d->request->tenant);
        return;
    }
    for (size_t i = 0; i < d->rule->n_mechanisms; i++)
        if (d->needed == MECHANISM_NONE || d->needed == d->rule->mechanisms[i])
            d->candidates[d->n_candidates++] = d->rule->mechanisms[i];

    if (d->rule->n_mechanisms == 0)
        deny(verdict, REFUSAL_POLICY, false,
             "rule \"%s\" allows tenant \"%s\" no mechanism; ask the operator", d->rule->name,
             d->request->tenant);
    else if (d->n_candidates == 0)
        deny(verdict, REFUSAL_POLICY, false,
             "%s needs %s, but rule \"%s\" allows only %s; change the request, or ask the operator",
             d->because, mechanism_names[d->needed], d->rule->name, mechanism_names[d->rule->mechanisms[0]]);
}

static void check_networks(const Decision *d, Verdict *verdict) {
    if (!d->rule || !(d->rule->lists_networks || d->demand->from_user))
        return;

    _cleanup_free_ char *given = string_list_join(&d->rule->network_patterns, ", ");
    FOREACH_STRING (network, &d->demand->networks)
        if (!patterns_match(&d->rule->network_patterns, *network))
            deny(
                verdict, REFUSAL_POLICY, false,
                "tenant \"%s\" may not join the network \"%.255s\", as rule \"%s\" gives it %s%.500s; ask the "
                "operator to add it to the rule's \"networks\"",
                d->request->tenant, *network, d->rule->name, isempty(given) ? "none" : "only ",
                given ? given : "");
}

/* The variant is chosen before any pool is looked at, so that a shortage cannot weaken it. */
static Variant choose_variant(const Decision *d) {
    Variant strongest = VARIANT_NONE;

    if (d->request->variant != VARIANT_NONE)
        return d->request->variant;
    if (d->demand->owner_variant != VARIANT_NONE)
        return d->demand->owner_variant;
    for (size_t i = 0; i < d->n_candidates; i++)
        strongest = MAX_OF(strongest, host_strongest_variant(d->host, d->candidates[i]));
    return strongest;
}

static void deny_unoffered(const Decision *d, Choice choice, Verdict *verdict) {
    bool passthrough = choice.mechanism == MECHANISM_PASSTHROUGH;
    Variant offered = host_strongest_variant(d->host, choice.mechanism);

    const char *cause = offered == VARIANT_NONE ? d->host->why_no_mechanism[choice.mechanism]
                        : passthrough           ? ""
                                                : d->host->why_no_variant[choice.variant];

    if (*cause)
        deny(verdict, REFUSAL_UNSUPPORTED, false, "this host offers no %s: %s",
             offered == VARIANT_NONE ? mechanism_names[choice.mechanism] : variant_names[choice.variant],
             cause);
    else if (offered == VARIANT_NONE && !passthrough)
        deny(
            verdict, REFUSAL_UNSUPPORTED, false,
            "this host offers no SEV virtualization, so it cannot give a guest its own key; use another host");
    else if (offered == VARIANT_NONE)
        deny(verdict, REFUSAL_UNSUPPORTED, false, "this host offers no passthrough, which needs %s",
             d->host->l1_variant == VARIANT_NONE ? "an encrypted L1" : "an L1 with nsev's patches");
    else if (passthrough)
        deny(verdict, REFUSAL_UNSUPPORTED, false, "passthrough has L1's variant, %s, and so cannot give %s",
             variant_names[offered], variant_names[choice.variant]);
    else
        deny(verdict, REFUSAL_UNSUPPORTED, false, "this host does not offer %s under virtualization",
             variant_names[choice.variant]);
}

static void check_attestation(const Decision *d, Choice choice, Verdict *verdict) {
    Attestation least = d->rule->min_attestation;

    if (least == ATTESTATION_HARDWARE && choice.mechanism == MECHANISM_PASSTHROUGH)
        deny(verdict, REFUSAL_POLICY, false,
             "rule \"%s\" demands hardware attestation, which only virtualization gives", d->rule->name);
    else if (least != ATTESTATION_NONE && !verdict->protection.attested)
        deny(verdict, REFUSAL_POLICY, false,
             "rule \"%s\" demands attestation; set attestation=\"%s\", and boot a <kernel>", d->rule->name,
             attestation_names[least]);
}

static void check_rule(const Decision *d, Choice choice, Verdict *verdict) {
    if (choice.variant < d->rule->min_variant)
        deny(verdict, REFUSAL_POLICY, false, "rule \"%s\" demands %s or better, but the guest would get %s",
             d->rule->name, variant_names[d->rule->min_variant], variant_names[choice.variant]);
    if (d->demand->debug_location && !d->rule->allow_debug)
        deny(
            verdict, REFUSAL_POLICY, false,
            "%s: <policy> allows debugging, which lets the host read the guest, and rule \"%s\" forbids that; %s",
            d->demand->debug_location, d->rule->name,
            d->demand->owner_variant == VARIANT_SNP ? "clear bit 19" : "set bit 0");
    if (choice.mechanism == MECHANISM_PASSTHROUGH && d->host->l1_debug == SUPPORT_YES &&
        !d->rule->allow_debug)
        deny(
            verdict, REFUSAL_POLICY, false,
            "L0 may debug this L1, and so read its passthrough guests, and rule \"%s\" forbids that; launch L1 "
            "with bit 19 of its policy clear",
            d->rule->name);
    if (choice.mechanism == MECHANISM_PASSTHROUGH && d->request->attestation != ATTESTATION_NONE &&
        choice.variant != VARIANT_SNP)
        deny(verdict, REFUSAL_UNSUPPORTED, false,
             "attestation=\"software\" under passthrough needs an SNP L1, but this one is %s",
             variant_names[choice.variant]);
}

static uint64_t unused_guarantee(const Usage *usage, const Policy *policy, const Rule *rule, Pool pool,
                                 uint64_t total) {
    uint64_t size = guarantee_size(rule->guarantees[pool], total);

    return size - MIN_OF(size, usage->by_rule ? usage->by_rule[rule - policy->rules].of[pool] : 0);
}

/* What the other rules' guarantees keep from a guest that goes beyond its own rule's. */
static uint64_t held_for_others(const Decision *d, const Usage *usage, Pool pool, uint64_t total,
                                uint64_t cost) {
    const Policy *policy = d->policy;
    uint64_t held = 0;

    if (!policy->has_guarantees || cost <= unused_guarantee(usage, policy, d->rule, pool, total))
        return 0;
    for (const Rule *rule = policy->rules; rule < policy->rules + policy->n_rules; rule++)
        held += rule == d->rule ? 0 : unused_guarantee(usage, policy, rule, pool, total);
    return held;
}

static void check_pool(const Decision *d, Pool pool, uint64_t total, uint64_t cost, Verdict *verdict) {
    uint64_t used = d->usage->used.of[pool], left = total - MIN_OF(used, total);
    uint64_t held = held_for_others(d, d->usage, pool, total, cost),
             always_held = held_for_others(d, &(Usage){0}, pool, total, cost);
    const char *name = pool_names[pool], *unit = pool_unit(pool), *remedy = pool_remedy(d->host, pool);

    if (total == AMOUNT_UNKNOWN)
        deny(verdict, REFUSAL_CAPACITY, false,
             "the size of pool %s is unknown, so it admits nothing; give it in the host facts", name);
    else if (cost > total)
        deny(verdict, REFUSAL_CAPACITY, false,
             "pool %s has %" PRIu64 " %s in all, but the guest needs %" PRIu64 "; to enlarge it, %s", name,
             total, unit, cost, remedy);
    else if (cost + always_held > total)
        deny(verdict, REFUSAL_CAPACITY, false,
             "pool %s has %" PRIu64 " %s in all, of which %" PRIu64
             " are guaranteed to other tenants, and the guest needs %" PRIu64 "; lower a guarantee, or %s",
             name, total, unit, always_held, cost, remedy);
    else if (cost > left)
        deny(verdict, REFUSAL_CAPACITY, true,
             "pool %s is full: %" PRIu64 " of %" PRIu64 " %s are in use, and the guest needs %" PRIu64
             "; stop a guest, or %s",
             name, used, total, unit, cost, remedy);
    else if (cost + held > left)
        deny(verdict, REFUSAL_CAPACITY, true,
             "pool %s has %" PRIu64 " %s free, but %" PRIu64
             " are guaranteed to other tenants, and the guest needs %" PRIu64 "; stop a guest, or %s",
             name, left, unit, MIN_OF(held, left), cost, remedy);
}

static void check_quota(const Decision *d, Choice choice, Verdict *verdict) {
    const uint64_t needs[_QUOTA_MAX] = {
        [QUOTA_GUESTS] = 1,
        [QUOTA_ASIDS] = (choice.mechanism == MECHANISM_VIRTUALIZATION) + d->demand->l1.asids,
        [QUOTA_MEMORY_MIB] = d->demand->memory_mib,
        [QUOTA_VCPUS] = d->demand->vcpus,
    };

    for (Quota q = 0; q < _QUOTA_MAX; q++)
        if (needs[q] > d->rule->quota[q])
            deny(verdict, REFUSAL_QUOTA, false,
                 "tenant \"%s\" has a quota of %" PRIu64
                 " %s under rule \"%s\", but this guest alone needs %" PRIu64 "; raise the quota",
                 d->request->tenant, d->rule->quota[q], quota_names[q], d->rule->name, needs[q]);
        else if (needs[q] > 0 && d->usage->by_tenant[q] + needs[q] > d->rule->quota[q])
            deny(verdict, REFUSAL_QUOTA, true,
                 "tenant \"%s\" has used %" PRIu64 " of its quota of %" PRIu64
                 " %s under rule \"%s\", and the guest needs %" PRIu64
                 "; stop one of its guests, or raise the quota",
                 d->request->tenant, d->usage->by_tenant[q], d->rule->quota[q], quota_names[q], d->rule->name,
                 needs[q]);
}

/* RAM fills the ranges from the lowest, and the firmware takes its top. The kernel needs one piece. */
static bool kernel_fits(const Demand *demand, const RangeSet *ranges) {
    uint64_t left = demand->memory_mib - MIN_OF(demand->memory_mib, FIRMWARE_AREA_MIB);

    for (const Range *range = ranges->items; range < ranges->items + ranges->count; range++) {
        uint64_t usable = MIN_OF(range->size_mib, left);

        if (usable >= demand->kernel_mib)
            return true;
        left -= usable;
    }
    return false;
}

static void check_room(const Decision *d, Choice choice, Verdict *verdict) {
    Amounts totals = host_pool_totals(d->host, &d->target->settings);

    verdict->cost =
        host_guest_cost(d->host, &d->target->settings, choice, d->demand->memory_mib, d->demand->vcpus);
    if (choice.mechanism == MECHANISM_VIRTUALIZATION)
        host_add_extra_cost(d->host, choice.variant, &d->demand->l1, d->demand->memory_mib,
                            d->demand->populates_memory, &verdict->cost);

    if (d->usage->cordon && !d->usage->holds_claim)
        deny(verdict, REFUSAL_CORDONED, true,
             "this host is cordoned%s%s; use another, or run 'nsevctl uncordon'",
             *d->usage->cordon ? ": " : "", d->usage->cordon);
    if (choice.mechanism == MECHANISM_PASSTHROUGH && d->usage->passthrough_by_other_tenant &&
        !d->policy->many_passthrough_tenants)
        deny(verdict, REFUSAL_POLICY, true,
             "another tenant is using passthrough, whose guests share one key; wait for it, or set "
             "\"passthrough_tenants\": \"many\" in the policy");
    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (verdict->cost.of[pool] > 0 && (pool != POOL_HUGE_PAGES || d->host->l0.present))
            check_pool(d, pool, totals.of[pool], verdict->cost.of[pool], verdict);
    check_quota(d, choice, verdict);
    if (verdict->refusal != 0 || verdict->cost.of[POOL_GPA] == 0)
        return;

    int r = place_ranges(&d->host->passthrough.windows, d->host->passthrough.granule_mib, d->usage->ranges,
                         d->usage->n_ranges, verdict->cost.of[POOL_GPA], &verdict->ranges);
    verdict->reasons.failed |= r < 0;
    if (r != 0)
        deny(verdict, REFUSAL_CAPACITY, true,
             "pool gpa is too fragmented to give %" PRIu64 " MiB in %d ranges; stop a passthrough guest",
             verdict->cost.of[POOL_GPA], RANGES_MAX);
    else if (!kernel_fits(d->demand, &verdict->ranges))
        deny(verdict, REFUSAL_CAPACITY, true,
             "pool gpa is too fragmented to give the kernel its %" PRIu64
             " MiB in one range; stop a passthrough guest",
             d->demand->kernel_mib);
}

/* libvirt would take the definition, and fail only at the start. */
static void check_cpu_features(const Decision *d, Verdict *verdict) {
    for (CpuFeature feature = 0; feature < _CPU_FEATURE_MAX; feature++) {
        if (!d->demand->required_features[feature])
            continue;

        ShortText lack = cpu_feature_lack(&d->host->cpu_features, feature);
        if (*lack.text)
            deny(verdict, REFUSAL_UNSUPPORTED, false,
                 "the guest requires the CPU feature %s, but on this host %s; remove that <feature>, or use "
                 "another host",
                 cpu_feature_names[feature], lack.text);
    }
}

static void check_l0(const Decision *d, Choice choice, Verdict *verdict) {
    bool pool = choice.variant == VARIANT_ES && d->demand->l1_passthrough;

    if (!d->host->l0.present)
        deny(verdict, REFUSAL_UNSUPPORTED, false, "this host cannot run an L1: %s",
             d->host->l1_variant != VARIANT_NONE
                 ? "it is encrypted itself, and its guests cannot be hypervisors"
                 : "that takes a kernel with nsev's patches, and kvm_amd with nested and nested_sev on");
    else if (d->host->l0.qemu.features[QEMU_NESTING] == SUPPORT_NO)
        deny(verdict, REFUSAL_UNSUPPORTED, false,
             "this host cannot run an L1: its nested_emulator lacks nsev's patches; install nsev-qemu");
    else if (d->demand->l1.asids > 0 && choice.variant != VARIANT_SNP &&
             d->host->virtualization.variants[VARIANT_SNP])
        deny(verdict, REFUSAL_UNSUPPORTED, false,
             "a host with SNP on gives ASIDs only to an SNP L1; ask for sev-snp");
    else if (pool && d->host->virtualization.variants[VARIANT_SNP])
        deny(verdict, REFUSAL_UNSUPPORTED, false,
             "an SEV-ES L1 with passthrough can crash a host with SNP on, through its pool of VMSAs; ask for "
             "sev-snp");
    else if (pool && !d->rule->allow_vmsa_pool)
        deny(
            verdict, REFUSAL_POLICY, false,
            "an SEV-ES L1 with passthrough can stop this host's other SEV-ES guests, through its pool of VMSAs, "
            "and rule \"%s\" forbids that; ask for passthrough=\"no\", or have the operator set allow_vmsa_pool",
            d->rule->name);
}

/* Xen can take page-table isolation from one guest, but can give it only to all, when it boots. */
static void check_xpti(const Decision *d, Verdict *verdict) {
    const Rule *rule = d->rule;

    verdict->needs_xpti = rule->require_xpti || d->demand->xpti == SUPPORT_YES;
    if (rule->require_xpti && d->demand->xpti == SUPPORT_NO)
        deny(verdict, REFUSAL_POLICY, false, "rule \"%s\" demands XPTI; remove xpti=\"off\"", rule->name);
    else if (verdict->needs_xpti && !d->host->passthrough.xpti)
        deny(verdict, REFUSAL_UNSUPPORTED, false,
             "%s%s%s demands XPTI, which this Xen does not give its guests; boot it with xpti=domu",
             rule->require_xpti ? "rule \"" : "", rule->require_xpti ? rule->name : "xpti=\"on", "\"");
}

/* Judges one mechanism and variant, and lists every reason against it. */
static void evaluate(const Decision *d, Choice choice, Verdict *verdict) {
    bool own_key = choice.mechanism == MECHANISM_VIRTUALIZATION;

    verdict->protection = (Protection){
        .choice = choice,
        .debug = d->demand->debug_location != NULL || (!own_key && d->host->l1_debug == SUPPORT_YES),
        .attested = own_key ? d->demand->measures_kernel : d->request->attestation != ATTESTATION_NONE,
    };
    if (!host_offers(d->host, choice)) {
        deny_unoffered(d, choice, verdict);
        return;
    }
    if (own_key && d->target->withdrawn[choice.variant])
        deny(
            verdict, REFUSAL_UNSUPPORTED, false,
            "this host's firmware has refused %s, as it does where an update switched it off; once that is fixed,  "
            "run 'nsevctl policy reload'",
            variant_names[choice.variant]);
    FOREACH_STRING (problem, findings_problems(d->demand->findings, choice))
        deny(verdict, REFUSAL_UNFIT, false, "%s", *problem);
    if (d->demand->launch_findings)
        FOREACH_STRING (problem, findings_problems(d->demand->launch_findings, choice))
            deny(verdict, REFUSAL_UNFIT, false, "%s", *problem);
    if (d->demand->l1.present)
        check_l0(d, choice, verdict);
    if (d->host->backend->paravirtual)
        check_xpti(d, verdict);
    else
        check_cpu_features(d, verdict);
    check_rule(d, choice, verdict);
    check_attestation(d, choice, verdict);
    check_room(d, choice, verdict);
}

static void check_strength(const Decision *d, Variant variant, Verdict *verdict) {
    if (variant == VARIANT_NONE)
        return;
    if (variant < d->request->min_variant)
        deny(
            verdict, REFUSAL_UNSUPPORTED, false,
            "min-variant=\"%s\" is stronger than %s, the best that this host offers the guest; use another host",
            variant_names[d->request->min_variant], variant_names[variant]);
    else if (variant < d->demand->rendered_variant && d->request->variant == VARIANT_NONE)
        deny(verdict, REFUSAL_UNSUPPORTED, false,
             "the guest was rendered for %s and would now get %s; to lower it on purpose, set variant=\"%s\"",
             variant_names[d->demand->rendered_variant], variant_names[variant], variant_names[variant]);
}

/* Names the strongest other variant that would be admitted. It is never chosen unasked. */
static void suggest_variant(const Decision *d, Variant refused, Verdict *verdict) {
    FOREACH_CHOICE (choice)
        for (size_t i = 0; i < d->n_candidates; i++) {
            _cleanup_(verdict_done) Verdict option = {0};

            if (choice->variant == refused || choice->mechanism != d->candidates[i])
                continue;
            evaluate(d, *choice, &option);
            if (option.refusal != 0)
                continue;
            string_list_say(
                &verdict->reasons, "variant=\"%s\" would work%s%s", variant_names[choice->variant],
                d->demand->owner_variant != VARIANT_NONE ? " without <launchSecurity>" : "",
                choice->variant < d->request->min_variant ? ", but it is weaker than min-variant" : "");
            return;
        }
}

static void admit(const Decision *d, const Verdict *option, const StringList *passed_over, Verdict *verdict) {
    Choice choice = option->protection.choice;
    const char *mechanism = mechanism_names[choice.mechanism], *variant = variant_names[choice.variant];

    verdict->protection = option->protection;
    verdict->needs_xpti = option->needs_xpti;
    verdict->cost = option->cost;
    verdict->ranges = option->ranges;

    string_list_extend(&verdict->reasons, passed_over);
    if (d->needed != MECHANISM_NONE)
        string_list_say(&verdict->reasons, "%s needs %s", d->because, mechanism);
    else
        string_list_say(&verdict->reasons, "%s is the first mechanism of rule \"%s\" that fits", mechanism,
                        d->rule->name);
    if (d->request->variant != VARIANT_NONE || d->demand->owner_variant != VARIANT_NONE)
        string_list_say(&verdict->reasons, "%s is the variant asked for", variant);
    else
        string_list_say(&verdict->reasons, "%s is the strongest variant that this host offers", variant);

    string_list_extend(&verdict->warnings,
                       &d->demand->findings->warnings[choice.mechanism][choice.variant].reasons);
    if (option->protection.debug)
        string_list_say(&verdict->warnings, "debugging is on, so the host can read and change the guest");
}

/* Of two mechanisms' refusals, the one that came closer to a launch tells the caller more. */
static int closeness(const Verdict *verdict) {
    if (verdict->refusal == 0 || verdict->refusal == REFUSAL_UNSUPPORTED)
        return verdict->refusal != 0;
    return 2 + 2 * verdict->temporary +
           (verdict->refusal == REFUSAL_CAPACITY || verdict->refusal == REFUSAL_QUOTA);
}

static void choose_mechanism(const Decision *d, Variant variant, Verdict *verdict) {
    _cleanup_(string_list_done) StringList passed_over = {0};
    _cleanup_(verdict_done) Verdict refused = {0};

    for (size_t i = 0; i < d->n_candidates; i++) {
        _cleanup_(verdict_done) Verdict option = {0};

        if (d->demand->only != MECHANISM_NONE && d->demand->only != d->candidates[i])
            continue;
        evaluate(d, (Choice){d->candidates[i], variant}, &option);
        if (option.refusal == 0 && verdict->refusal == 0) {
            admit(d, &option, &passed_over, verdict);
            return;
        }
        if (closeness(&option) > closeness(&refused)) {
            refused.refusal = option.refusal;
            refused.temporary = option.temporary;
        }
        string_list_extend(&refused.reasons, &option.reasons);
        FOREACH_STRING (reason, &option.reasons)
            string_list_say(&passed_over, "not %s: %s", mechanism_names[d->candidates[i]], *reason);
    }

    if (verdict->refusal == 0 && refused.refusal == 0)
        deny(verdict, REFUSAL_POLICY, false, "the XML sets up %s, which %s does not allow; render it again",
             mechanism_names[d->demand->only], d->needed != MECHANISM_NONE ? d->because : "the policy");
    if (verdict->refusal == 0) {
        verdict->refusal = refused.refusal;
        verdict->temporary = refused.temporary;
    }
    string_list_extend(&verdict->reasons, &refused.reasons);
    if (d->demand->only == MECHANISM_NONE || refused.refusal != 0)
        suggest_variant(d, variant, verdict);
}

int policy_decide(const Policy *policy, const Target *target, const Usage *usage, const Demand *demand,
                  Verdict *ret) {
    Decision d = {
        .policy = policy,
        .target = target,
        .host = &target->host,
        .usage = usage,
        .demand = demand,
        .request = &demand->request,
        .rule = policy_match(policy, demand->request.tenant),
    };

    *ret = (Verdict){0};
    if (d.rule)
        TEXT_COPY(ret->rule, d.rule->name);

    check_contradictions(&d, ret);
    find_candidates(&d, ret);
    check_networks(&d, ret);
    if (ret->refusal == 0) {
        Variant variant = choose_variant(&d);

        check_strength(&d, variant, ret);
        choose_mechanism(&d, variant, ret);
    }
    if (ret->refusal != 0)
        string_list_extend(&ret->reasons, &demand->findings->general.reasons);
    return ret->reasons.failed || ret->warnings.failed ? -ENOMEM : 0;
}
