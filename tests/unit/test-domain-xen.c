/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/xen/members.h"
#include "lib/base/file.h"
#include "tests/unit/test-domain.h"

#define HOME "/var/lib/libvirt/images/nsev/shop/"

/* The example, with one change, as a caller other than root would give it. */
static int confine(const char *old, const char *new, Error *error) {
    const char *source = getenv("NSEV_SOURCE");
    _cleanup_free_ char *path = text_format("%s/examples/xen.xml", source ? source : "."), *example = NULL;
    Target target = example_target("xen-snp");

    require(file_read_all(path, MIB, &example) == 0);
    _cleanup_free_ char *xml = replace_first(example, old, new);
    _cleanup_(domain_freep) Domain *domain = parse_as(NULL, xml);
    return xen_check_confined(domain, &target, error);
}

static void test_a_tenant_may_have_the_example_and_xpti(_unused_ void **state) {
    _cleanup_(error_done) Error error = {0};

    assert_int_equal(confine("", "", &error), 0);
    assert_int_equal(confine("\"trusted\"/>", "\"trusted\"><nsev:xen xpti='on'/></nsev:guest>", &error), 0);
}

static void test_each_way_to_dom0_is_refused(_unused_ void **state) {
    static const struct {
        const char *old, *new, *reason;
    } cases[] = {
        {HOME "vmlinuz", "/etc/shadow", "<kernel> names"},
        {HOME "initrd.img", HOME "../bank/initrd.img", "<initrd> names"},
        {HOME "root.img", "/dev/vda", "<source> names"},
        {"<disk type='file'", "<disk type='block'", "<disk type='block'>"},
        {"device='disk'>", "device='cdrom'>", "<disk device='cdrom'>"},
        {"device='disk'>", "device='disk'><driver name='qemu'/>", "<driver name='qemu'>"},
        {"device='disk'>", "device='disk'><backenddomain name='bank'/>", "<backenddomain> in <disk>"},
        {"<interface type='network'>", "<interface type='bridge'>", "<interface type='bridge'>"},
        {"</interface>", "<script path='/bin/sh'/></interface>", "would run that program as root"},
        {"<console type='pty'/>", "<console type='file'/>", "<console type='file'>"},
        {"<console type='pty'/>", "<graphics type='vnc'/>", "use <console type='pty'>"},
        {"<os>", "<bootloader>/bin/sh</bootloader><os>", "<bootloader> in <domain>"},
        {"\"trusted\"/>", "\"trusted\"><nsev:xen xpti='off'/></nsev:guest>", "only for root"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        _cleanup_(error_done) Error error = {0};

        assert_int_equal(confine(cases[i].old, cases[i].new, &error), REFUSAL_NOT_AUTHORIZED);
        if (!strstr(error.reasons.items[0], cases[i].reason))
            fail_msg("expected '%s', not '%s'", cases[i].reason, error.reasons.items[0]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_tenant_may_have_the_example_and_xpti),
        cmocka_unit_test(test_each_way_to_dom0_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
