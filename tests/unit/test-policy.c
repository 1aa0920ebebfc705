/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Every request on every kind of host, under each policy and shortage, against a model written from the
 * rules. */

#include "policy/decide.h"
#include "policy/rules.h"
#include "tests/unit/testing.h"

#define OFFERS(variant) (1U << (variant))

/* Stated here, and not derived by the code under test. */
typedef struct HostKind {
    const char *name;
    unsigned own_key;
    Variant passthrough;
} HostKind;

static const HostKind host_kinds[] = {
    {"bare-metal", OFFERS(VARIANT_SEV) | OFFERS(VARIANT_ES) | OFFERS(VARIANT_SNP), VARIANT_NONE},
    {"kyutech-snp", OFFERS(VARIANT_SNP), VARIANT_NONE},
    {"unencrypted-l1", OFFERS(VARIANT_SNP), VARIANT_NONE},
    {"nested-sev", OFFERS(VARIANT_SEV), VARIANT_SEV},
    {"nested-es", OFFERS(VARIANT_ES), VARIANT_ES},
    {"nested-snp", OFFERS(VARIANT_SNP), VARIANT_SNP},
};

typedef struct PolicyKind {
    const char *file; /* or else text */
    const char *text;
    Mechanism order[2];
    Variant least;
} PolicyKind;

static const PolicyKind policy_kinds[] = {
    {NULL, default_policy_text, {MECHANISM_PASSTHROUGH, MECHANISM_VIRTUALIZATION}, VARIANT_SEV},
    {"private-cloud", NULL, {MECHANISM_PASSTHROUGH, MECHANISM_VIRTUALIZATION}, VARIANT_SEV},
    {"public-cloud", NULL, {MECHANISM_VIRTUALIZATION}, VARIANT_SNP},
    {NULL,
     "{\"format\": 1, \"rules\": [{\"mechanisms\": [\"virtualization\", \"passthrough\"], \"min_variant\": \"sev-es\"}]}",
     {MECHANISM_VIRTUALIZATION, MECHANISM_PASSTHROUGH},
     VARIANT_ES},
    {NULL,
     "{\"format\": 1, \"rules\": [{\"mechanisms\": [\"passthrough\"]}]}",
     {MECHANISM_PASSTHROUGH},
     VARIANT_SEV},
};

static const Findings no_findings;

typedef struct Case {
    const HostKind *host;
    const PolicyKind *policy;
    Demand demand;
    bool full[_MECHANISM_MAX];
} Case;

typedef struct Outcome {
    int exit_code;
    Choice choice;
} Outcome;

static bool model_offers(const Case *c, Mechanism mechanism, Variant variant) {
    if (mechanism == MECHANISM_PASSTHROUGH)
        return variant != VARIANT_NONE && c->host->passthrough == variant;
    return mechanism == MECHANISM_VIRTUALIZATION && (c->host->own_key & OFFERS(variant));
}

static bool model_request_allows(const Case *c, Mechanism mechanism) {
    const Request *r = &c->demand.request;

    if (r->mechanism != MECHANISM_NONE && r->mechanism != mechanism)
        return false;
    if (mechanism == MECHANISM_VIRTUALIZATION)
        return !r->introspection;
    return r->trusts_l1 && r->attestation != ATTESTATION_HARDWARE && c->demand.owner_variant == VARIANT_NONE;
}

static Variant model_variant(const Case *c) {
    if (c->demand.request.variant != VARIANT_NONE)
        return c->demand.request.variant;
    if (c->demand.owner_variant != VARIANT_NONE)
        return c->demand.owner_variant;
    for (Variant v = VARIANT_SNP; v > VARIANT_NONE; v--)
        for (size_t i = 0; i < 2; i++)
            if (model_request_allows(c, c->policy->order[i]) && model_offers(c, c->policy->order[i], v))
                return v;
    return VARIANT_NONE;
}

static Outcome model(const Case *c) {
    const Request *r = &c->demand.request;
    Variant variant = model_variant(c);
    Outcome outcome = {.exit_code = 3};

    if (variant < r->min_variant || variant < c->policy->least ||
        (c->demand.owner_variant != VARIANT_NONE && c->demand.owner_variant != variant))
        return outcome;
    for (size_t i = 0; i < 2; i++) {
        Mechanism m = c->policy->order[i];

        if (!model_request_allows(c, m) || !model_offers(c, m, variant) ||
            (m == MECHANISM_PASSTHROUGH && r->attestation == ATTESTATION_SOFTWARE && variant != VARIANT_SNP))
            continue;
        if (!c->full[m])
            return (Outcome){0, {m, variant}};
        outcome.exit_code = 4;
    }
    return outcome;
}

static unsigned take_digit(unsigned *number, unsigned base) {
    unsigned digit = *number % base;

    *number /= base;
    return digit;
}

/* Returns false once `number` has counted through every combination. */
static bool case_from_number(unsigned number, Case *c) {
    Request *r = &c->demand.request;

    r->trusts_l1 = take_digit(&number, 2);
    r->mechanism = (Mechanism)take_digit(&number, 3);
    r->variant = (Variant)take_digit(&number, 4);
    r->min_variant = (Variant)(VARIANT_SEV + take_digit(&number, 3));
    r->attestation = (Attestation)take_digit(&number, 3);
    r->introspection = take_digit(&number, 2);
    c->demand.owner_variant = (Variant)take_digit(&number, 4);
    c->demand.measures_kernel = r->attestation != ATTESTATION_NONE;
    c->full[MECHANISM_VIRTUALIZATION] = take_digit(&number, 2);
    c->full[MECHANISM_PASSTHROUGH] = take_digit(&number, 2);
    return number == 0;
}

static Policy load_policy(const PolicyKind *kind) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_free_ char *path =
        kind->file ? text_format("%s/policy/%s.json", getenv("NSEV_SOURCE"), kind->file) : NULL;
    Policy policy;

    require((path ? policy_load(path, &policy, &error) : policy_parse("test", kind->text, &policy, &error)) ==
            0);
    return policy;
}

static void check_promises(const Request *request, Protection protection) {
    assert_true(protection_holds(protection, ASSET_MEMORY, PARTY_L0));
    assert_true(protection.choice.variant >= request->min_variant);
    if (!request->trusts_l1)
        assert_true(protection_holds(protection, ASSET_MEMORY, PARTY_L1));
    if (request->introspection)
        assert_false(protection_holds(protection, ASSET_MEMORY, PARTY_L1));
    if (request->attestation != ATTESTATION_NONE)
        assert_true(protection_holds(protection, ASSET_ATTESTATION, PARTY_L0));
    if (request->attestation == ATTESTATION_HARDWARE)
        assert_true(protection_holds(protection, ASSET_ATTESTATION, PARTY_L1));
}

static int check_case(const Case *c, const Policy *policy, const Target *target, unsigned number) {
    Amounts totals = host_pool_totals(&target->host, &target->settings);
    _cleanup_(verdict_done) Verdict verdict = {0};
    Outcome expected = model(c);
    Usage usage = {0};

    for (Pool pool = POOL_ASID_SEV; pool <= POOL_ASID_ES && c->full[MECHANISM_VIRTUALIZATION]; pool++)
        usage.used.of[pool] = totals.of[pool];
    if (c->full[MECHANISM_PASSTHROUGH])
        usage.used.of[POOL_MEMORY_PASSTHROUGH] = totals.of[POOL_MEMORY_PASSTHROUGH];

    assert_int_equal(policy_decide(policy, target, &usage, &c->demand, &verdict), 0);
    require(verdict.reasons.count > 0);
    if (result_to_exit_code(verdict.refusal) != expected.exit_code ||
        !choice_equal(verdict.protection.choice, expected.choice))
        fail_msg("%s, policy %td, case %u: expected exit code %d, but: %s", c->host->name,
                 c->policy - policy_kinds, number, expected.exit_code, verdict.reasons.items[0]);
    if (verdict.refusal == 0)
        check_promises(&c->demand.request, verdict.protection);
    return expected.exit_code;
}

static void test_every_combination(_unused_ void **state) {
    unsigned outcomes[5] = {0};

    for (const HostKind *host = host_kinds; host < host_kinds + ELEMENTSOF(host_kinds); host++)
        for (const PolicyKind *kind = policy_kinds; kind < policy_kinds + ELEMENTSOF(policy_kinds); kind++) {
            _cleanup_(policy_done) Policy policy = load_policy(kind);
            Target target = example_target(host->name);
            Case c = {.host = host, .policy = kind};

            c.demand = (Demand){
                .request = default_request, .memory_mib = 1024, .vcpus = 2, .findings = &no_findings};

            for (unsigned number = 0; case_from_number(number, &c); number++)
                outcomes[check_case(&c, &policy, &target, number)]++;
        }
    assert_int_equal(outcomes[0] + outcomes[3] + outcomes[4], 6 * 5 * 432 * 4 * 4);
    assert_true(outcomes[0] > 1000 && outcomes[3] > 1000 && outcomes[4] > 1000);
}

static Verdict decide(const char *rules, const Target *target, const Usage *usage, Demand demand) {
    _cleanup_(policy_done) Policy policy = load_policy(&(PolicyKind){.text = rules});
    Verdict verdict;

    demand.findings = &no_findings;
    assert_int_equal(policy_decide(&policy, target, usage, &demand, &verdict), 0);
    return verdict;
}

static Demand trusting_demand(void) {
    Demand demand = {.request = default_request, .memory_mib = 1024, .vcpus = 2};

    demand.request.trusts_l1 = true;
    return demand;
}

static void test_a_full_mechanism_never_yields_to_a_weaker_one(_unused_ void **state) {
    Target target = example_target("nested-snp");
    Usage usage = {.used.of[POOL_GPA] = 32768};

    target.host.virtualization.variants[VARIANT_SNP] = false;
    target.host.virtualization.variants[VARIANT_ES] = true;

    _cleanup_(verdict_done) Verdict verdict = decide(default_policy_text, &target, &usage, trusting_demand());
    assert_int_equal(verdict.refusal, REFUSAL_CAPACITY);
    assert_true(string_list_contains(&verdict.reasons, "variant=\"sev-es\" would work"));
}

static void test_passthrough_is_for_one_tenant_unless_policy_says_many(_unused_ void **state) {
    Target target = example_target("nested-es");
    Usage usage = {.passthrough_by_other_tenant = true};
    _cleanup_(verdict_done) Verdict one = decide(default_policy_text, &target, &usage, trusting_demand());
    _cleanup_(verdict_done) Verdict many =
        decide("{\"format\": 1, \"passthrough_tenants\": \"many\", \"rules\": [{}]}", &target, &usage,
               trusting_demand());

    assert_int_equal(one.protection.choice.mechanism, MECHANISM_VIRTUALIZATION);
    assert_int_equal(many.protection.choice.mechanism, MECHANISM_PASSTHROUGH);
    assert_int_equal(many.cost.of[POOL_VMSA], 2);
}

static void test_each_quota_admits_up_to_its_limit(_unused_ void **state) {
    static const char rules[] =
        "{\"format\": 1, \"rules\": [{\"quota\": {\"guests\": 8, \"asids\": 4, \"memory_mib\": 4096, \"vcpus\": 6}}]}";
    static const uint64_t last_that_fits[_QUOTA_MAX] = {7, 3, 3072, 4};
    Target target = example_target("bare-metal");

    for (Quota quota = 0; quota < QUOTA_STORAGE_MIB; quota++)
        for (uint64_t over = 0; over <= 1; over++) {
            Usage usage = {0};

            usage.by_tenant[quota] = last_that_fits[quota] + over;
            _cleanup_(verdict_done) Verdict verdict = decide(rules, &target, &usage, trusting_demand());
            assert_int_equal(verdict.refusal, over ? REFUSAL_QUOTA : 0);
        }
}

/* Three tenants come and go at random. Each must always be able to take all of its guarantee. */
static void test_a_guarantee_is_always_there_and_wastes_nothing(_unused_ void **state) {
    static const uint64_t guaranteed[] = {3, 7, 0}, total = 14;
    _cleanup_(policy_done) Policy policy = load_policy(&(PolicyKind){
        .text =
            "{\"format\": 1, \"rules\": [{\"match\": {\"tenant\": \"0\"}, \"guarantee\": {\"asid-es-snp\": 3}},"
            "{\"match\": {\"tenant\": \"1\"}, \"guarantee\": {\"asid-es-snp\": \"50%\"}}, {}]}"});
    Target target = example_target("nested-snp");
    Amounts by_rule[3] = {0};
    Usage usage = {.by_rule = by_rule};
    Dice dice = {{1}};
    size_t refused = 0;

    for (int step = 0; step < 3000; step++) {
        Demand demand = {.request = default_request, .memory_mib = 64, .vcpus = 1, .findings = &no_findings};
        _cleanup_(verdict_done) Verdict verdict = {0};
        uint64_t tenant = roll(&dice, 3), *own = &by_rule[tenant].of[POOL_ASID_ES_SNP], spoken_for = 0;

        if (roll(&dice, 5) < 2) {
            usage.used.of[POOL_ASID_ES_SNP] -= *own > 0;
            *own -= *own > 0;
            continue;
        }
        for (size_t i = 0; i < 3; i++)
            spoken_for += MAX_OF(by_rule[i].of[POOL_ASID_ES_SNP] + (i == tenant), guaranteed[i]);
        TEXT_COPY(demand.request.tenant, short_text("%" PRIu64, tenant).text);
        assert_int_equal(policy_decide(&policy, &target, &usage, &demand, &verdict), 0);
        assert_int_equal(verdict.refusal, spoken_for <= total ? 0 : REFUSAL_CAPACITY);
        assert_true(verdict.refusal == 0 || *own >= guaranteed[tenant]);
        usage.used.of[POOL_ASID_ES_SNP] += verdict.refusal == 0;
        *own += verdict.refusal == 0;
        refused += verdict.refusal != 0;
    }
    assert_true(refused > 100);
}

/* For each asset in order, a letter for each of L0, L1 and other tenants. */
static void assert_protection(Protection protection, const char *expected) {
    char actual[_ASSET_MAX * 4] = {0}, *out = actual;

    for (Asset asset = 0; asset < _ASSET_MAX; asset++) {
        if (asset > 0)
            *out++ = ' ';
        for (Party party = 0; party < _PARTY_MAX; party++)
            *out++ = protection_holds(protection, asset, party) ? 'y' : '-';
    }
    assert_string_equal(actual, expected);
}

static void test_protection(_unused_ void **state) {
    const Mechanism own = MECHANISM_VIRTUALIZATION, shared = MECHANISM_PASSTHROUGH;

    assert_protection((Protection){0}, "--- --- --- --- ---");
    assert_protection((Protection){.choice = {own, VARIANT_SEV}}, "yyy --- --- --- ---");
    assert_protection((Protection){.choice = {own, VARIANT_ES}}, "yyy yyy --- --- ---");
    assert_protection((Protection){.choice = {own, VARIANT_SNP}, .attested = true}, "yyy yyy yyy --- yyy");
    assert_protection((Protection){.choice = {own, VARIANT_SNP}, .debug = true}, "--- --- --- --- ---");
    assert_protection((Protection){.choice = {shared, VARIANT_SEV}}, "y-- --- --- y-- ---");
    assert_protection((Protection){.choice = {shared, VARIANT_ES}}, "y-- y-- --- y-- ---");
    assert_protection((Protection){.choice = {shared, VARIANT_SNP}, .attested = true}, "y-- y-- y-- y-- y--");
}

static void test_where_the_protection_of_io_ends(_unused_ void **state) {
    FOREACH_CHOICE (choice) {
        const char *edge =
            choice->mechanism == MECHANISM_PASSTHROUGH ? "at L1's edge" : "at the guest's edge";

        assert_non_null(strstr(protection_io_boundary((Protection){.choice = *choice}), edge));
        assert_non_null(
            strstr(protection_io_boundary((Protection){.choice = *choice, .debug = true}), "nothing"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_combination),
        cmocka_unit_test(test_a_full_mechanism_never_yields_to_a_weaker_one),
        cmocka_unit_test(test_passthrough_is_for_one_tenant_unless_policy_says_many),
        cmocka_unit_test(test_each_quota_admits_up_to_its_limit),
        cmocka_unit_test(test_a_guarantee_is_always_there_and_wastes_nothing),
        cmocka_unit_test(test_protection),
        cmocka_unit_test(test_where_the_protection_of_io_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
