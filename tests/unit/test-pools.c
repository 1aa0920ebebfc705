/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/pools.h"
#include "tests/unit/testing.h"

static void test_asid_pools(_unused_ void **state) {
    static const struct {
        uint64_t max, min_sev, hiding;
        uint64_t sev, es_snp, snp, es;
    } cases[] = {
        {509, 15, 0, 495, 14, 0, 0},
        {509, 1, 0, 509, 0, 0, 0},
        {16, 17, 0, 0, 16, 0, 0}, /* an empty SEV range must not wrap */
        {16, 400, 0, 0, 16, 0, 0},
        {0, 0, 0, 0, 0, 0, 0},
        {509, 100, 40, 410, 0, 40, 59},
        {509, 100, 99, 410, 0, 99, 0},
        {509, 100, UINT32_MAX, 410, 0, 99, 0},
        {AMOUNT_UNKNOWN, 100, 0, AMOUNT_UNKNOWN, AMOUNT_UNKNOWN, 0, 0},
    };
    Target target = example_target("bare-metal");

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        target.host.virtualization.asid_max = cases[i].max;
        target.host.virtualization.asid_min_sev = cases[i].min_sev;
        target.host.virtualization.ciphertext_hiding_asids = cases[i].hiding;

        Amounts totals = host_pool_totals(&target.host, &target.settings);
        assert_int_equal(totals.of[POOL_ASID_SEV], cases[i].sev);
        assert_int_equal(totals.of[POOL_ASID_ES_SNP], cases[i].es_snp);
        assert_int_equal(totals.of[POOL_ASID_SNP], cases[i].snp);
        assert_int_equal(totals.of[POOL_ASID_ES], cases[i].es);
    }
}

static void assert_cost(const Target *target, Mechanism mechanism, Variant variant, Amounts expected) {
    Amounts cost = host_guest_cost(&target->host, &target->settings, (Choice){mechanism, variant}, 1500, 3);

    assert_memory_equal(&cost, &expected, sizeof(Amounts));
}

static void test_costs(_unused_ void **state) {
    Target target = example_target("nested-snp");

    target.settings.memory_overhead_mib[VARIANT_SNP] = 500;
    assert_cost(&target, MECHANISM_VIRTUALIZATION, VARIANT_SEV,
                (Amounts){{[POOL_ASID_SEV] = 1, [POOL_MEMORY_VIRTUALIZATION] = 1756}});
    assert_cost(&target, MECHANISM_VIRTUALIZATION, VARIANT_SNP,
                (Amounts){{[POOL_ASID_ES_SNP] = 1, [POOL_MEMORY_VIRTUALIZATION] = 2000, [POOL_RMP] = 1500}});
    assert_cost(&target, MECHANISM_PASSTHROUGH, VARIANT_SEV, (Amounts){{[POOL_MEMORY_PASSTHROUGH] = 1500}});
    assert_cost(&target, MECHANISM_PASSTHROUGH, VARIANT_ES,
                (Amounts){{[POOL_MEMORY_PASSTHROUGH] = 1500, [POOL_VMSA] = 3}});
    assert_cost(&target, MECHANISM_PASSTHROUGH, VARIANT_SNP,
                (Amounts){{[POOL_MEMORY_PASSTHROUGH] = 1500, [POOL_RMP] = 1500, [POOL_GPA] = 2048}});

    target.host.virtualization.ciphertext_hiding_asids = 4;
    assert_cost(&target, MECHANISM_VIRTUALIZATION, VARIANT_ES,
                (Amounts){{[POOL_ASID_ES] = 1, [POOL_MEMORY_VIRTUALIZATION] = 1756}});
}

static void test_vmsa_overcommit(_unused_ void **state) {
    Target target = example_target("nested-es");

    assert_int_equal(host_pool_totals(&target.host, &target.settings).of[POOL_VMSA], 48);
    target.settings.vmsa_overcommit = 1;
    assert_int_equal(host_pool_totals(&target.host, &target.settings).of[POOL_VMSA], 12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_asid_pools),
        cmocka_unit_test(test_costs),
        cmocka_unit_test(test_vmsa_overcommit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
