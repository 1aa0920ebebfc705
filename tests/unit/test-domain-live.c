/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What nsev reads from the XML of a guest that is running already. */

#include "tests/unit/test-domain.h"

#define HOSTDEV(alias) "<hostdev mode='subsystem' type='pci'><alias name='" alias "'/></hostdev>"
#define OBJECT(text) \
    "<qemu:commandline><qemu:arg value='-object'/><qemu:arg value='" text "'/></qemu:commandline>"

static StringList live_problems(const char *devices, Choice choice) {
    /* <vmcoreinfo> is unfit too, but it is no device. */
    _cleanup_free_ char *xml =
        assemble((Pieces){.devices = devices, .extra = "<features><vmcoreinfo/></features>"});
    _cleanup_(domain_freep) Domain *domain = parse_plain(xml);
    Target target = example_target("bare-metal");
    StringList problems = {0};

    require(domain_check_live_devices(domain, &target, choice, &problems) == 0);
    return problems;
}

static void test_a_problem_reads_the_same_wherever_its_device_stands(_unused_ void **state) {
    Choice snp = {MECHANISM_VIRTUALIZATION, VARIANT_SNP};
    _cleanup_(string_list_done) StringList before = live_problems(HOSTDEV("hostdev0"), snp);
    _cleanup_(string_list_done) StringList after =
        live_problems("<disk/>\n" HOSTDEV("hostdev1") "\n" HOSTDEV("hostdev0"), snp);

    require(before.count == 1 && after.count == 2);
    assert_non_null(startswith(before.items[0], "device hostdev0: <hostdev> assigns"));
    assert_string_equal(before.items[0], after.items[1]);
}

static void test_problems_depend_on_the_choice(_unused_ void **state) {
    static const char devices[] =
        HOSTDEV("hostdev0") "<disk><driver iommu='off'/><alias name='virtio-disk1'/></disk>"
                            "<memory model='dimm'><target><size>1024</size></target></memory>";
    static const struct {
        Choice choice;
        size_t count;
    } cases[] = {
        {{MECHANISM_NONE, VARIANT_NONE}, 0},          {{MECHANISM_PASSTHROUGH, VARIANT_SEV}, 0},
        {{MECHANISM_VIRTUALIZATION, VARIANT_SEV}, 1}, {{MECHANISM_VIRTUALIZATION, VARIANT_ES}, 2},
        {{MECHANISM_VIRTUALIZATION, VARIANT_SNP}, 3},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        _cleanup_(string_list_done) StringList problems = live_problems(devices, cases[i].choice);

        assert_int_equal(problems.count, cases[i].count);
    }
}

static void test_protection_is_read_from_qemu_arguments(_unused_ void **state) {
    static const struct {
        const char *extra;
        Variant variant;
        bool debug;
        bool measured;
    } cases[] = {
        {OBJECT("sev-snp-guest,id=a,policy=0x30000,kernel-hashes=on"), VARIANT_SNP, false, true},
        {OBJECT("sev-snp-guest,id=a,policy=0xb0000,kernel-hashes=off"), VARIANT_SNP, true, false},
        {OBJECT("sev-snp-guest,policy=0x30000,policy=0xb0000"), VARIANT_SNP, true, false},
        {OBJECT("sev-guest,id=a"), VARIANT_SEV, false, false},
        {OBJECT("sev-guest,policy=4,session-file=a,,policy=1"), VARIANT_ES, true, false},
        {OBJECT("rng-builtin,id=a"), VARIANT_NONE, false, false},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        _cleanup_free_ char *xml = assemble((Pieces){.extra = cases[i].extra});
        _cleanup_(domain_freep) Domain *domain = parse_plain(xml);

        assert_int_equal(qemu_read_choice(domain, NULL).variant, cases[i].variant);
        assert_int_equal(sev_policy_allows_debug(domain->security.variant, domain->security.policy),
                         cases[i].debug);
        assert_int_equal(domain->security.kernel_hashes, cases[i].measured);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_problem_reads_the_same_wherever_its_device_stands),
        cmocka_unit_test(test_problems_depend_on_the_choice),
        cmocka_unit_test(test_protection_is_read_from_qemu_arguments),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
