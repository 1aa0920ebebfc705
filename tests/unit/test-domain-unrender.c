/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/render/render.h"
#include "tests/unit/test-domain.h"

#define KERNEL "<kernel>/k</kernel>"
#define SNP_SECURITY                                          \
    "<launchSecurity type='sev-snp'><policy>0x30001</policy>" \
    "<hostData>AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=</hostData></launchSecurity>"

static const Choice snp = {MECHANISM_VIRTUALIZATION, VARIANT_SNP};

/* Takes the domain over. */
static char *unrender(Domain *domain, size_t *ret_changes) {
    _cleanup_(string_list_done) StringList changes = {0};
    char *xml = NULL;

    require(domain_unrender(domain, &xml, &changes) == 0);
    domain_free(domain);
    *ret_changes = changes.count;
    return xml;
}

static void assert_unrenders_to(const char *rendered, const char *original) {
    _cleanup_(domain_freep) Domain *domain = parse_plain(original);
    _cleanup_free_ char *expected = NULL;
    size_t changes;

    require(xml_format(domain->doc, &expected) == 0);
    for (int plain = 0; plain <= 1; plain++) {
        _cleanup_free_ char *xml =
            unrender(plain ? parse_plain(rendered) : parse_as(NULL, rendered), &changes);

        assert_string_equal(xml, expected);
        assert_int_equal(changes > 0, strstr(rendered, "nsev:guest") != NULL);
    }
}

static void test_every_rendering_is_undone(_unused_ void **state) {
    static const Pieces originals[] = {
        {.os = KERNEL},
        {.os = KERNEL,
         .devices = "<emulator>/usr/bin/kvm</emulator><memballoon model='virtio'/>",
         .extra = "<cpu mode='host-passthrough'/><memoryBacking><nosharepages/></memoryBacking>"},
        {.os = KERNEL,
         .devices = "<memballoon model='none'/>",
         .extra = "<memoryBacking><locked/></memoryBacking>"},
    };

    for (size_t i = 0; i < ELEMENTSOF(originals) * N_TARGETS; i++) {
        _cleanup_free_ char *xml = assemble(originals[i / N_TARGETS]);
        Target target = nth_target(i % N_TARGETS);
        /* Outside an L1, a lock is refused under SNP, and so never rendered. */
        bool locks_snp = strstr(xml, "<locked/>") && target.host.backend->can_be_l0;

        assert_unrenders_to(xml, xml);
        FOREACH_CHOICE (choice)
            if (host_offers(&target.host, *choice) && !(locks_snp && choice_equal(*choice, snp))) {
                _cleanup_(rendering_done) Rendering rendering = render_fit(xml, &target, *choice);

                assert_unrenders_to(rendering.xml, xml);
            }
    }
}

static void test_the_owners_launch_security_comes_back(_unused_ void **state) {
    _cleanup_free_ char *original = assemble((Pieces){.os = KERNEL, .extra = SNP_SECURITY});
    _cleanup_free_ char *xml =
        assemble((Pieces){.request = "attestation='hardware'/>", .os = KERNEL, .extra = SNP_SECURITY});

    for (size_t n = 0; n < N_TARGETS; n++) {
        Target target = nth_target(n);
        _cleanup_(rendering_done) Rendering rendering = render_fit(xml, &target, snp);

        assert_unrenders_to(rendering.xml, original);
    }
}

static void test_an_l1_is_undone(_unused_ void **state) {
    static const char *const boots[] = {KERNEL, KERNEL "<cmdline>quiet -- a  b</cmdline>", ""};

    for (size_t i = 0; i < ELEMENTSOF(boots) * 2; i++) {
        _cleanup_free_ char *small = assemble((Pieces){.os = boots[i / 2]}),
                            *original = replace_first(small, ">128<", ">4096<");
        _cleanup_free_ char *xml = replace_first(
            original, "<memory",
            "<metadata><nsev:guest xmlns:nsev='urn:nsev:guest:1'><nsev:nested asids='2' huge-pages='yes'>"
            "<nsev:window size-mib='2'/></nsev:nested></nsev:guest></metadata><memory");
        Target target = example_target("l0");

        target.rehearse = i % 2;
        _cleanup_(rendering_done) Rendering rendering = render_fit(xml, &target, snp);
        assert_int_equal(strstr(rendering.xml, "<cmdline>sev_l1_window=2M@0x100000000") != NULL,
                         *boots[i / 2] != '\0');
        assert_int_equal(strstr(rendering.xml, "<hugepages/>") == NULL, target.rehearse);
        assert_unrenders_to(rendering.xml, original);
    }
}

static void test_later_edits_are_kept(_unused_ void **state) {
    static const struct {
        const char *host, *old, *new, *kept;
    } edits[] = {
        {"bare-metal", ">/usr/share/ovmf/OVMF.fd<", ">/mine.fd<", "/mine.fd"},
        {"bare-metal", "<policy>0x00030000", "<policy>0x00030001", "0x00030001"},
        {"bare-metal", "<memballoon model=\"none", "<memballoon model=\"virtio",
         "<memballoon model=\"virtio"},
        {"bare-metal", "<metadata>", "<metadata><a:b xmlns:a='urn:a'/>", "<a:b"},
        {"nested-snp", "<emulator>/usr", "<emulator>/opt", "<emulator>/opt"},
        {"kyutech-snp", "</qemu:commandline>",
         "<qemu:arg value='-object'/><qemu:arg value='a'/></qemu:commandline>",
         "<qemu:commandline>\n    <qemu:arg value=\"-object\"/>\n    <qemu:arg value=\"a\"/>\n  </"},
    };
    _cleanup_free_ char *original = assemble((Pieces){0});

    for (size_t i = 0; i < ELEMENTSOF(edits); i++) {
        Target target = example_target(edits[i].host);
        _cleanup_(rendering_done) Rendering rendering = render_fit(original, &target, snp);
        _cleanup_free_ char *edited = replace_first(rendering.xml, edits[i].old, edits[i].new);
        size_t changes;
        _cleanup_free_ char *xml = unrender(parse_as(NULL, edited), &changes);

        assert_non_null(strstr(xml, edits[i].kept));
        assert_null(strstr(xml, "urn:nsev"));
    }
}

static void test_a_forged_record_cannot_choose_the_emulator(_unused_ void **state) {
    _cleanup_free_ char *original = assemble((Pieces){0});
    _cleanup_free_ char *forged = assemble((Pieces){
        .request = "><nsev:rendered><nsev:change what='emulator' value='/usr/bin/kvm' was='/bin/sh'/>"
                   "</nsev:rendered></nsev:guest>",
        .devices = "<emulator>/usr/bin/kvm</emulator>",
    });

    assert_unrenders_to(forged, original);
}

static void test_a_change_of_firmware_is_flagged_and_undone(_unused_ void **state) {
    _cleanup_free_ char *bios = assemble((Pieces){0}),
                        *efi = replace_first(bios, "<os>", "<os firmware='efi'>");
    _cleanup_free_ char *own = assemble((Pieces){.os = "<loader type='rom'>/mine.fd</loader>"});
    const struct {
        const char *xml;
        Variant variant;
        bool changes;
    } cases[] = {{bios, VARIANT_SEV, true},
                 {efi, VARIANT_SEV, false},
                 {efi, VARIANT_SNP, true},
                 {own, VARIANT_SNP, false}};
    Target target = example_target("bare-metal");

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        Choice choice = {MECHANISM_VIRTUALIZATION, cases[i].variant};
        _cleanup_(rendering_done) Rendering first = render_fit(cases[i].xml, &target, choice);
        _cleanup_(rendering_done) Rendering second = render_fit(first.xml, &target, choice);

        assert_int_equal(first.firmware_changed, cases[i].changes);
        assert_false(second.firmware_changed);
        assert_unrenders_to(first.xml, cases[i].xml);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_rendering_is_undone),
        cmocka_unit_test(test_the_owners_launch_security_comes_back),
        cmocka_unit_test(test_an_l1_is_undone),
        cmocka_unit_test(test_later_edits_are_kept),
        cmocka_unit_test(test_a_forged_record_cannot_choose_the_emulator),
        cmocka_unit_test(test_a_change_of_firmware_is_flagged_and_undone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
