/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/check/confinement.h"
#include "lib/base/file.h"
#include "tests/unit/test-domain.h"

#define HOME "/var/lib/libvirt/images/nsev/acme/"
#define DISK(format, file, more) \
    "<disk type='file'><driver type='" format "'/><source file='" file "'/>" more "<target dev='vda'/></disk>"
#define LAYER(format, file, more) \
    "<backingStore type='file'><format type='" format "'/><source file='" file "'/>" more "</backingStore>"
#define RECORD(entries) "><nsev:rendered>" entries "</nsev:rendered></nsev:guest>"

static int confine(const char *tenant, const char *xml, const Target *target, Error *error) {
    _cleanup_(domain_freep) Domain *domain = parse_as(tenant, xml);

    return domain_check_confined(domain, target, error);
}

static void assert_confined(const char *xml, const Target *target) {
    _cleanup_(error_done) Error error = {0};

    if (confine("acme", xml, target, &error) != 0)
        fail_msg("%s in %s", error.reasons.items[0], xml);
}

static void test_an_ordinary_guest_passes_before_and_after_rendering(_unused_ void **state) {
    _cleanup_free_ char *xml = assemble((Pieces){
        .os = "<kernel>" HOME "vmlinuz</kernel><cmdline>root=/dev/vda console=ttyS0,115200</cmdline>",
        .devices = DISK("raw", HOME "data.img", "") DISK("qcow2", HOME "a.qcow2", "<backingStore/>")
            DISK("qcow2", HOME "b.qcow2", LAYER("raw", HOME "base.img", "")) //
        "<disk device='cdrom'><target dev='sda' bus='sata'/><readonly/></disk>"
        "<interface type='network'><source network='default'/><model type='virtio'/></interface>"
        "<serial type='pty'/><console/><rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>",
        .extra = "<features><acpi/></features><cpu mode='host-passthrough'/><on_crash>destroy</on_crash>",
    });

    for (size_t n = 0; n < N_TARGETS; n++) {
        Target target = nth_target(n);

        assert_confined(xml, &target);
        FOREACH_CHOICE (choice)
            if (host_offers(&target.host, *choice)) {
                _cleanup_(rendering_done) Rendering rendering = render_fit(xml, &target, *choice);

                assert_confined(rendering.xml, &target);
            }
    }
}

static void test_an_l1_passes_unless_it_asks_for_huge_pages(_unused_ void **state) {
    _cleanup_free_ char *xml = assemble(
                            (Pieces){.request = "><nsev:nested asids='2' huge-pages='no'/></nsev:guest>"}),
                        *huge = replace_first(xml, "'no'", "'yes'");
    Target target = example_target("l0");
    _cleanup_(rendering_done) Rendering rendering =
        render_fit(xml, &target, (Choice){MECHANISM_VIRTUALIZATION, VARIANT_SNP});
    _cleanup_free_ char *greedy =
        replace_first(rendering.xml, "\"sev-nested,id=nsev-l1,asids=2", "\"sev-nested,id=nsev-l1,asids=9");
    _cleanup_(error_done) Error error = {0};

    assert_confined(xml, &target);
    assert_confined(rendering.xml, &target);
    assert_int_equal(confine("acme", huge, &target, &error), REFUSAL_NOT_AUTHORIZED);
    assert_int_equal(confine("acme", greedy, &target, &error), REFUSAL_NOT_AUTHORIZED);
}

static void test_what_libvirt_adds_passes(_unused_ void **state) {
    static const char *const hosts[] = {"bare-metal", "kyutech-snp", "nested-snp"};
    const char *source = getenv("NSEV_SOURCE");

    for (size_t i = 0; i < ELEMENTSOF(hosts); i++) {
        _cleanup_free_ char *path =
            text_format("%s/tests/system/golden/tenant-stored-%s.xml", source ? source : ".", hosts[i]);
        _cleanup_free_ char *xml = NULL;
        Target target = example_target(hosts[i]);

        require(file_read_all(path, MIB, &xml) == 0);
        assert_confined(xml, &target);
    }
}

static void test_each_way_to_the_host_is_refused(_unused_ void **state) {
    static const struct {
        Pieces pieces;
        const char *reason;
    } cases[] = {
        {{.os = "<kernel>/etc/shadow</kernel>"}, "test:3: <kernel> names"},
        {{.os = "<initrd>" HOME "../bank/initrd</initrd>"}, "test:3: <initrd> names"},
        {{.os = "<initrd>" HOME "..</initrd>"}, "test:3: <initrd> names"},
        {{.os = "<initrd>" HOME "</initrd>"}, "test:3: <initrd> names"},
        {{.os = "<kernel>/var/lib/libvirt/images/nsev/acme2/k</kernel>"}, "test:3: <kernel> names"},
        {{.os = "<kernel>" HOME "k<!-- -->/../../bank/k</kernel>"}, "test:3: <kernel> names"},
        {{.os = "<kernel>" HOME "k<b>/../../bank/k</b></kernel>"}, "test:3: <b> in <kernel>"},
        {{.os = "<kernel>" HOME "upload.huge.img</kernel>"}, "uploaded as a disk"},
        {{.os = "<acpi><table type='slic'>/etc/shadow</table></acpi>"}, "test:3: <acpi> in <os>"},
        {{.os = "<nvram>" HOME "vars</nvram>"}, "test:3: <nvram> in <os>"},
        {{.os = "<loader type='pflash'>/usr/share/ovmf/OVMF.fd</loader>"}, "test:3: <loader type='pflash'>"},
        {{.os = "<loader type='pflash'>" HOME "firmware</loader>"}, "test:3: <loader type='pflash'>"},
        {{.os = "<loader type='rom'>" HOME "../bank/firmware</loader>"}, "test:3: <loader> names"},
        {{.devices = DISK("raw", "/dev/sda", "")}, "test:4: <source> names"},
        {{.devices = DISK("raw", HOME "a.qcow2", "")}, "is opened as raw"},
        {{.devices = "<disk><source file='" HOME "a.qcow2'/></disk>"}, "is opened as raw"},
        {{.devices = DISK("qcow2", HOME "a.img", "<backingStore/>")}, "is opened as qcow2"},
        {{.devices = DISK("vmdk", HOME "a.img", "")}, "test:4: <driver type='vmdk'>"},
        {{.devices = DISK("qcow2", HOME "a.qcow2", "")}, "test:4: <disk> would follow"},
        {{.devices = DISK("qcow2", HOME "a.qcow2", LAYER("qcow2", HOME "b.qcow2", ""))},
         "<backingStore> would"},
        {{.devices = DISK("qcow2", HOME "a.qcow2", LAYER("raw", "/etc/shadow", ""))},
         "test:4: <source> names"},
        {{.devices = DISK("raw", HOME "a", "<driver type='qcow2'/>")}, "has a second <driver>"},
        {{.devices = "<disk type='block'/>"}, "test:4: <disk type='block'>"},
        {{.devices = "<disk><target dev='sda' bus='sd'/></disk>"}, "test:4: <target bus='sd'>"},
        {{.devices = "<disk><source xmlns:x='urn:x' x:file='/etc/shadow'/></disk>"}, "test:4: <source file="},
        {{.devices = "<disk><x:source xmlns:x='urn:x' file='/etc/shadow'/></disk>"}, "<source> in <disk>"},
        {{.devices = "<disk><source file='" HOME "a'><dataStore/></source></disk>"},
         "<dataStore> in <source>"},
        {{.devices = "<interface type='bridge'/>"}, "test:4: <interface type='bridge'>"},
        {{.devices = "<interface/>"}, "test:4: <interface> does not say its type"},
        {{.devices = "<interface type='network'><script path='/x'/></interface>"}, "<script> in <interface>"},
        {{.devices = "<interface type='network'><rom file='/x'/></interface>"}, "test:4: <rom file="},
        {{.devices = "<interface type='network'><model type='a,romfile=x'/></interface>"},
         "not a plain word"},
        {{.devices = "<serial type='tcp'/>"}, "test:4: <serial type='tcp'>"},
        {{.devices = "<serial><log file='" HOME "log'/></serial>"}, "test:4: <log> in <serial>"},
        {{.devices = "<channel type='unix'><source mode='bind' path='/run/x'/></channel>"}, "<source path="},
        {{.devices = "<rng model='virtio'><backend model='random'>/dev/sda</backend></rng>"}, "<backend> \""},
        {{.devices = "<graphics type='vnc'/>"}, "test:4: <graphics> in <devices>"},
        {{.devices = "<hostdev type='usb'/>"}, "test:4: <hostdev> in <devices>"},
        {{.devices = "<watchdog model='itco' action='dump'/>"}, "test:4: <watchdog action='dump'>"},
        {{.extra = "<seclabel type='none'/>"}, "test:5: <seclabel type='none'>"},
        {{.extra = "<seclabel model='dac'><baselabel>0:0</baselabel></seclabel>"},
         "<baselabel> in <seclabel>"},
        {{.extra = "<sysinfo type='fwcfg'/>"}, "test:5: <sysinfo type='fwcfg'>"},
        {{.extra = "<on_crash>coredump-restart</on_crash>"}, "test:5: <on_crash>"},
        {{.extra = "<devices/>"}, "test:5: <domain> has a second <devices>"},
        {{.extra = "<qemu:override/>"}, "test:5: <override> in <domain>"},
        {{.extra = "<qemu:commandline><qemu:env name='A'/></qemu:commandline>"},
         "test:5: <qemu:commandline>"},

        {{.request = RECORD("<nsev:change what='loader' value='/etc/shadow'/>"),
          .os = "<loader type='rom'>/etc/shadow</loader>"},
         "test:3: <loader> \"/etc/shadow\""},
        {{.request = RECORD("<nsev:change what='emulator' value='/bin/sh'/>"),
          .devices = "<emulator>/bin/sh</emulator>"},
         "test:4: <emulator>"},
        {{.request = RECORD("<nsev:change what='qemu-arguments' value='-S'/>"),
          .extra = "<qemu:commandline><qemu:arg value='-S'/></qemu:commandline>"},
         "test:5: <qemu:commandline>"},
        {{.request = RECORD("<nsev:launch-security type='sev'><nsev:policy>1</nsev:policy><nsev:file/>"
                            "</nsev:launch-security>")},
         "test:2: <file> is no field"},
    };
    Target target = example_target("nested-snp");

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        _cleanup_free_ char *xml = assemble(cases[i].pieces);
        _cleanup_(error_done) Error error = {0};

        if (confine("acme", xml, &target, &error) != REFUSAL_NOT_AUTHORIZED)
            fail_msg("not refused: %s", xml);
        if (error.reasons.count != 1 || !strstr(error.reasons.items[0], cases[i].reason))
            fail_msg("expected only \"%s\", got \"%s\"", cases[i].reason, error.reasons.items[0]);
    }
}

static void test_another_guests_address_ranges_are_refused(_unused_ void **state) {
    Target target = example_target("nested-snp");
    _cleanup_free_ char *xml = assemble((Pieces){.os = "<kernel>" HOME "vmlinuz</kernel>"});
    _cleanup_(rendering_done) Rendering rendering =
        render_fit(xml, &target, (Choice){MECHANISM_PASSTHROUGH, VARIANT_SNP});
    _cleanup_free_ char *other = replace_first(rendering.xml, "<uuid>0f", "<uuid>1f");
    _cleanup_(error_done) Error error = {0};

    assert_int_equal(confine("acme", other, &target, &error), REFUSAL_NOT_AUTHORIZED);
}

static void test_a_tenant_that_is_no_directory_name_gets_no_files(_unused_ void **state) {
    static const char *const tenants[] = {"..", ".", "acme/../bank", "a*"};
    _cleanup_free_ char *diskless = assemble((Pieces){0});
    Target target = example_target("bare-metal");

    for (size_t i = 0; i < ELEMENTSOF(tenants); i++) {
        _cleanup_free_ char *os =
            text_format("<kernel>%s/%s/k</kernel>", target.settings.tenant_images, tenants[i]);
        _cleanup_free_ char *xml = assemble((Pieces){.os = os});
        _cleanup_(error_done) Error error = {0};

        assert_int_equal(confine(tenants[i], diskless, &target, &error), 0);
        assert_int_equal(confine(tenants[i], xml, &target, &error), REFUSAL_NOT_AUTHORIZED);
    }
}

static void test_all_is_reported_at_once(_unused_ void **state) {
    _cleanup_free_ char *plain = assemble((Pieces){.devices = "<tpm/><filesystem/>"});
    _cleanup_free_ char *xml = replace_first(plain, "<os>", "<os firmware='efi'>");
    _cleanup_(error_done) Error error = {0};
    Target target = example_target("bare-metal");

    assert_int_equal(confine("acme", xml, &target, &error), REFUSAL_NOT_AUTHORIZED);
    assert_int_equal(error.reasons.count, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_ordinary_guest_passes_before_and_after_rendering),
        cmocka_unit_test(test_an_l1_passes_unless_it_asks_for_huge_pages),
        cmocka_unit_test(test_what_libvirt_adds_passes),
        cmocka_unit_test(test_each_way_to_the_host_is_refused),
        cmocka_unit_test(test_another_guests_address_ranges_are_refused),
        cmocka_unit_test(test_a_tenant_that_is_no_directory_name_gets_no_files),
        cmocka_unit_test(test_all_is_reported_at_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
