# SPDX-License-Identifier: LGPL-2.1-or-later
"""An L1 with nsev's patches: what the probe makes of its sysfs, and what nsevd lets run there."""

import json
import os
import re
import struct
from contextlib import contextmanager

import pytest

from harness import BIN, Sandbox, domain, host, nsevctl, plan, write_json
from machine import ALL, CAPACITY, ES, MSR, SEV, SNP, Machine, asids, pools, troubles, variants

NESTED = "sys/kernel/nested_sev"
FIRMWARE = "usr/share/nsev/passthrough.bin"
HOSTS = {SEV: "nested-sev", ES: "nested-es", SNP: "nested-snp"}
PASSTHROUGH = "l1='trusted' mechanism='passthrough'"
GIB = 1 << 30


class L1(Machine):
    """At first it is sound: 64 GiB, 6 ASIDs, passthrough, and 3 VMSAs or two windows."""

    def __init__(self, root, variant):
        super().__init__(root)
        self.variant, rank = variant, ALL.index(variant)
        self.make_virtual()
        self.cpuid(eax=[0x2, 0xa, 0x1a][rank], highest=0, lowest_sev=0)
        self.libvirt(sev=0, es=0)
        self.parameters(sev_es="NYY"[rank], sev_snp="NNY"[rank], sev_passthrough="Y\n")
        self.nested(version=1, variant=variant)
        self.quota(6)
        if variant == ES:
            self.nested(**{"vmsa_pool/size": 3, "vmsa_pool/swaps": 0, "vmsa_pool/waits": 0})
        if variant == SNP:
            self.windows((16 * GIB, 2 * GIB), (4 * GIB, GIB))
        for path in FIRMWARE, "usr/bin/nsev-qemu-system-x86_64":
            self.write(path, "content", mode=0o755)

    def nested(self, **values):
        for name, value in values.items():
            self.write(f"{NESTED}/{name}", f"{value}\n")

    def quota(self, count):
        self.nested(asids=count)
        self.write(CAPACITY, f"{'sev' if self.variant == SEV else 'sev_es'} {count}\n" if count else "")
        if count == 0:
            self.remove("dev/sev")

    def windows(self, *windows):
        self.write(f"{NESTED}/windows", "".join(f"{base:#x} {size:#x}\n" for base, size in windows))

    def settings(self, **members):
        return "--settings", write_json(self.root / "settings.json", **members)


@pytest.mark.parametrize("variant, expected", [
    (SEV, {"asid-sev": 6, "asid-es-snp": 0, "memory-virtualization": 32256, "memory-passthrough": 32256}),
    (ES, {"asid-sev": 0, "asid-es-snp": 6, "memory-virtualization": 32256, "memory-passthrough": 32256, "vmsa": 12}),
    (SNP, {"asid-sev": 0, "asid-es-snp": 6, "memory-virtualization": 64512, "memory-passthrough": 3072,
           "gpa": 3072, "rmp": 67584}),
])
def test_a_sound_l1_offers_both_mechanisms_with_its_own_variant(tmp_path, variant, expected):
    l1 = L1(tmp_path, variant)
    facts = l1.probe()
    assert (facts["stack"], facts["l1"]["variant"], variants(facts)) == ("nsev", variant, [variant])
    assert (pools(facts), facts["warnings"]) == (expected, [])
    assert facts["sources"]["l1"] == f"/{NESTED}/variant"
    assert all("L1's own variant" in facts["unavailable"][other] for other in ALL if other != variant)
    text = l1.run("probe").stdout
    assert all(re.search(rf"^{pool}: +\d+ \w+ +from \S", text, re.M) for pool in expected)
    assert re.search(f"6 slots +from /{NESTED}/asids", text)

    assert troubles(l1.doctor()) == {}
    for request, mechanism in ("", "virtualization"), ("l1='trusted'", "passthrough"):
        planned = l1.plan(request, kernel="/absent")
        assert (planned["mechanism"], planned["variant"]) == (mechanism, variant)


@pytest.mark.parametrize("variant", ALL)
def test_an_l1_without_a_quota_has_only_passthrough(tmp_path, variant):
    l1 = L1(tmp_path, variant)
    l1.quota(0)
    facts = l1.probe()
    assert "virtualization" not in facts and facts["warnings"] == []
    assert re.match("L0 gave this L1 no ASIDs.*nsev:nested asids", facts["unavailable"]["virtualization"])
    assert pools(facts)["memory-passthrough"] == (3072 if variant == SNP else 64512)
    assert pools(facts).get("rmp") == (3072 if variant == SNP else None)
    assert troubles(l1.doctor()) == {"asids": "warn"}
    assert l1.plan("l1='trusted'", kernel="/absent")["mechanism"] == "passthrough"

    l1.parameters(sev_passthrough="N\n")
    assert troubles(l1.doctor(expect=3)) == {"asids": "fail", "passthrough": "fail", "guests": "fail"}


@pytest.mark.parametrize("variant, remedy", [(SEV, 'passthrough="yes"'), (ES, "dmesg.*repaired VMSA")])
def test_without_passthrough_virtualization_has_all_the_memory(tmp_path, variant, remedy):
    l1 = L1(tmp_path, variant)
    l1.parameters(sev_passthrough="N\n")
    facts = l1.probe()
    assert "passthrough" not in facts and pools(facts)["memory-virtualization"] == 64512
    assert re.match(f"kvm_amd has sev_passthrough off.*{remedy}", facts["unavailable"]["passthrough"])
    assert troubles(l1.doctor()) == {"passthrough": "warn"}


@pytest.mark.parametrize("percent, shared_key", [(0, 0), (33, 21288), (100, 64512)])
def test_the_two_memory_pools_divide_the_same_ram(tmp_path, percent, shared_key):
    l1 = L1(tmp_path, SEV)
    found = pools(l1.probe(*l1.settings(passthrough_memory_percent=percent)))
    assert (found["memory-passthrough"], found["memory-virtualization"]) == (shared_key, 64512 - shared_key)


def test_the_share_does_not_grow_while_dev_sev_is_late(tmp_path):
    l1 = L1(tmp_path, SEV)
    l1.remove("dev/sev")
    facts = l1.probe()
    assert "virtualization" not in facts and pools(facts) == {"memory-passthrough": 32256}


def test_a_guest_too_large_for_its_share_is_told_of_the_setting(tmp_path):
    refusal = L1(tmp_path, SEV).plan(PASSTHROUGH, kernel="/absent", memory="<memory unit='GiB'>40</memory>", expect=4)
    assert "raise passthrough_memory_percent" in refusal["reasons"][0]


def test_the_cgroup_may_narrow_the_quota_but_the_cpu_and_libvirt_do_not_count(tmp_path):
    l1 = L1(tmp_path, SNP)
    l1.write(MSR, "0xc0010132 0x100000\n0xc0010133 0x200000\n")
    l1.write("sys/fs/cgroup/machine.slice/misc.max", "sev max\nsev_es 4\n")
    facts = l1.probe()
    assert asids(facts)["asid-es-snp"] == 4 and facts["readings"]["rmp_covers_mib"] is None
    assert "CPUID" not in facts["warnings"][0] and "libvirt" not in facts["warnings"][0]


def test_windows_are_trimmed_to_the_granule(tmp_path):
    l1 = L1(tmp_path, SNP)
    l1.windows((4 * GIB + (2 << 20), 2 * GIB), (8 * GIB, 512 << 20))
    facts = l1.probe()
    assert facts["passthrough"]["gpa_windows"] == [{"base": "0x140000000", "size_mib": 1024}]
    assert facts["warnings"][0].startswith("1536 MiB of the address windows")
    facts = l1.probe(*l1.settings(gpa_granule_mib=2))
    assert (pools(facts)["gpa"], facts["passthrough"]["gpa_granule_mib"], facts["warnings"]) == (2560, 2, [])

    assert "lower gpa_granule_mib" in l1.probe(*l1.settings(gpa_granule_mib=4096))["unavailable"]["passthrough"]
    l1.windows()
    facts = l1.probe()
    assert "sev_l1_window=SIZE@BASE" in facts["unavailable"]["passthrough"] and facts["rmp_mib"] == 64512
    for granule in 1, 3:
        assert "gpa_granule_mib" in l1.run("probe", *l1.settings(gpa_granule_mib=granule), expect=2).stderr


def test_windows_that_nsev_cannot_hold_are_left_out_with_a_warning(tmp_path):
    l1 = L1(tmp_path, SNP)
    l1.windows((GIB, GIB), (4 * GIB, GIB), (2**63, GIB), *((n * GIB, GIB) for n in range(4, 37)))
    facts = l1.probe()
    assert pools(facts)["gpa"] == 32 * 1024 and facts["warnings"][0].startswith("4 of the lines")


@pytest.mark.parametrize("name, value, offered", [("version", 2, True), ("version", 0, False),
                                                  ("variant", "tdx", False)])
def test_a_later_interface_serves_and_an_unreadable_one_offers_nothing(tmp_path, name, value, offered):
    l1 = L1(tmp_path, ES)
    l1.nested(**{name: value})
    facts = l1.probe()
    assert ("virtualization" in facts, "passthrough" in facts) == (offered, offered)
    assert l1.doctor(expect=0 if offered else 3)["stack"]["status"] == ("pass" if offered else "fail")


def test_doctor_misses_the_passthrough_firmware(tmp_path):
    l1 = L1(tmp_path, SEV)
    l1.remove(FIRMWARE)
    assert troubles(l1.doctor(expect=3)) == {"passthrough-firmware": "fail"}


def backing(inner):
    return {"extra": f"<memoryBacking>{inner}</memoryBacking>"}


def numa(attributes=""):
    return {"extra": f"<cpu><numa><cell cpus='0' memory='128' unit='MiB' {attributes}/></numa></cpu>"}


BACKINGS = [
    backing("<source type='memfd'/>"), backing("<source type='file'/>"), backing("<access mode='shared'/>"),
    backing("<access mode='private'/>"), numa("memAccess='shared'"), numa("memAccess='private'"),
    backing("<source type='anonymous'/><locked/><nosharepages/><allocation mode='immediate'/><discard/>"), numa(), {},
]


@pytest.mark.parametrize("parts", BACKINGS)
def test_ram_is_refused_exactly_where_libvirt_would_back_it_with_a_file(sandbox, parts):
    command = sandbox.virsh("domxml-to-native", "qemu-argv", "/dev/stdin", stdin=domain(request=None, **parts)).stdout
    anonymous = set(re.findall(r"memory-backend-(ram|file|memfd)", command)) == {"ram"}
    assert plan(domain(**parts), on="nested-snp", expect=0 if anonymous else 3)["admitted"] == anonymous
    assert plan(domain(**parts), "--variant=sev-es", on="bare-metal")["admitted"]


def test_libvirt_gives_an_snp_guest_anonymous_ram(tmp_path):
    with Sandbox(tmp_path) as sandbox:
        sandbox.pretend_libvirt_has_sev()
        xml = nsevctl("render", "-", "--host-facts", host("bare-metal"), stdin=domain()).stdout
        command = sandbox.virsh("domxml-to-native", "qemu-argv", "/dev/stdin", stdin=xml).stdout
        assert "sev-snp-guest" in command and re.findall(r"memory-backend-(\w+)", command) == ["ram"]


@pytest.mark.parametrize("parts, words, fit", [
    (backing("<hugepages/>"), "comes from KVM", [SEV, ES]),
    (backing("<source type='memfd'/>"), "comes from KVM", [SEV, ES]),
    (numa(), "<numa> cannot apply", [SEV, ES]),
    ({"extra": "<genid/>"}, "<genid>", [SEV, ES]),
    ({"memory": "<memory unit='MiB'>129</memory>"}, "give 130 MiB", [SEV, ES]),
    ({"memory": "<memory unit='MiB'>14</memory>"}, "at least 16 MiB", []),
    ({"vcpu": "<vcpu current='1'>2</vcpu>"}, "vCPU hot-plug", []),
    ({"extra": "<features><smm/></features>"}, "<smm>", []),
    ({"os": "<loader type='pflash'>/flash</loader>"}, "nsev's own firmware", []),
    ({"devices": "<shmem name='m'/>"}, "memory on a device", []),
    ({"devices": "<video><model type='vga'/></video>"}, "<video> gives the guest a frame buffer", []),
    ({"devices": "<video/>"}, "<video> gives the guest a frame buffer", []),
    ({"devices": "<graphics type='vnc'/><video><model type='virtio'/></video>"}, None, ALL),
    ({"devices": "<tpm model='tpm-crb'><backend type='emulator' version='2.0'/></tpm>"}, None, ALL),
])
@pytest.mark.parametrize("variant", ALL)
def test_what_a_passthrough_guest_cannot_have(variant, parts, words, fit):
    planned = plan(domain(request=PASSTHROUGH, kernel="/absent", **parts), on=HOSTS[variant],
                   expect=0 if variant in fit else 3)
    assert variant in fit or words in planned["reasons"][0]


def test_doctor_names_the_packages_that_an_l1_lacks(tmp_path):
    l1 = L1(tmp_path, SNP)
    l1.remove("usr/bin/nsev-qemu-system-x86_64")
    l1.remove("usr/share/nsev/OVMF.amdsev.fd")
    report = l1.doctor(expect=3)
    assert "nsev-qemu package" in report["emulator"]["remedy"]
    assert "nsev-ovmf package" in report["measured-firmware"]["remedy"]


def test_an_l1_whose_qemu_lacks_the_patches_offers_nothing(tmp_path):
    l1 = L1(tmp_path, SNP)
    l1.qemu("10.0.2", "sev-snp-guest", path="usr/bin/nsev-qemu-system-x86_64")
    assert troubles(l1.doctor(expect=3)) == {"qemu": "fail", "passthrough": "fail", "guests": "fail"}
    assert "install nsev-qemu" in l1.plan(expect=3)["reasons"][0]


def test_a_file_mapped_by_a_device_rules_out_virtualization_in_an_l1():
    xml = domain(devices="<shmem name='m'><model type='ivshmem-plain'/></shmem>")
    assert "<shmem> maps a file" in plan(xml, on="nested-sev", expect=3)["reasons"][0]
    assert plan(xml)["admitted"]


def test_a_passthrough_guest_is_warned_that_it_has_no_smbios():
    planned = plan(domain(request=PASSTHROUGH, kernel="/absent", os="<smbios mode='sysinfo'/>"), on="nested-sev")
    assert "no SMBIOS" in planned["warnings"][0]


@pytest.mark.parametrize("device, warned", [
    ("<interface type='user'><model type='e1000'/></interface>", True),
    ("<interface type='user'><model type='virtio'/></interface>", False),
    ("<disk><target dev='hda' bus='ide'/></disk>", True), ("<disk><target dev='sda' bus='sata'/></disk>", False),
    ("<controller type='usb' model='ehci'/>", True), ("<controller type='usb' model='qemu-xhci'/>", False)])
def test_an_snp_passthrough_guest_is_warned_of_devices_that_need_low_memory(device, warned):
    xml = domain(request=PASSTHROUGH, kernel="/absent", devices=device)
    assert ["below 4 GiB" in warning for warning in plan(xml, on="nested-snp")["warnings"]] == [True] * warned
    assert plan(xml, on="nested-es")["warnings"] == []


def write_kernel(path, magic=b"HdrS", version=0x020f, flags=0x407f, init_mib=0):
    path.write_bytes(bytes(0x202) + magic + struct.pack("<H46xH32xQI", version, flags, 16 << 20, init_mib << 20))
    return path


@contextmanager
def nsevd_in(l1, tmp_path, **settings):
    """An nsevd that is not rehearsing, and probes the made-up L1, which stands in for parts of the sandbox's /sys."""
    with Sandbox(tmp_path / "sandbox") as sandbox:
        sandbox.terminate_nsevd()
        (l1.root / "sys/class/misc/kvm").mkdir(parents=True)
        (l1.root / "sys/class/misc/sev").mkdir()
        for path in "sys/kernel", "sys/module", "sys/class":
            sandbox.run("mount", "--bind", l1.root / path, f"/{path}")
        # The distribution's QEMU, claiming to have the patches.
        emulator = tmp_path / "qemu"
        emulator.write_text("""#!/bin/sh
            case "$*" in *stdio) /usr/bin/qemu-system-x86_64 "$@" | sed s/sev-guest/sev-passthrough-guest/; exit; esac
            exec /usr/bin/qemu-system-x86_64 "$@"
            """)
        emulator.chmod(0o755)
        file = write_json(tmp_path / "nsevd.json", nested_emulator=str(emulator), **settings)
        sandbox.restart_nsevd("--settings", file, "--state-dir", tmp_path / "real")
        yield sandbox


def test_nsevd_admits_against_the_real_vmsa_pool_and_reads_its_counters_afresh(tmp_path):
    l1 = L1(tmp_path / "l1", ES)
    with nsevd_in(l1, tmp_path) as sandbox:
        for vcpus, code in (12, 0), (13, 4):
            xml = domain(request=PASSTHROUGH, kernel="/absent", vcpu=f"<vcpu>{vcpus}</vcpu>")
            sandbox.nsevctl("plan", "-", stdin=xml, expect=code)
        for swaps, waits in (0, 0), (2**40, 7):
            l1.nested(**{"vmsa_pool/swaps": swaps, "vmsa_pool/waits": waits})
            counted = [pool for pool in sandbox.json("capacity")["pools"] if "swaps" in pool]
            assert [(p["name"], p["total"], p["swaps"], p["waits"]) for p in counted] == [("vmsa", 12, swaps, waits)]
            assert f"vmsa: {swaps} swaps, {waits} waits" in sandbox.nsevctl("capacity").stdout
            metrics = sandbox.nsevctl("export", "prometheus").stdout
            assert f"\nnsev_vmsa_swaps_total {swaps}\n" in metrics and f"\nnsev_vmsa_waits_total {waits}\n" in metrics
        l1.remove(f"{NESTED}/vmsa_pool")
        assert "swaps" not in sandbox.nsevctl("capacity", "--json").stdout
        assert "swaps" not in sandbox.nsevctl("export", "prometheus").stdout


def test_only_a_marked_kernel_gets_passthrough(tmp_path, kernel):
    marked = write_kernel(tmp_path / "marked")
    (tmp_path / "empty").touch()
    unmarked = [kernel, tmp_path / "empty", write_kernel(tmp_path / "old", version=0x020b),
                write_kernel(tmp_path / "elf", magic=b"\0ELF"), write_kernel(tmp_path / "plain", flags=0xbfff)]
    with nsevd_in(L1(tmp_path / "l1", SEV), tmp_path) as sandbox:
        def planned(request, path, expect=0):
            return sandbox.json("plan", "-", stdin=domain(request=request, kernel=path), expect=expect)

        assert planned("l1='trusted'", marked)["mechanism"] == "passthrough"
        for path in unmarked:
            assert "CONFIG_AMD_SEV_PASSTHROUGH=y" in planned(PASSTHROUGH, path, expect=3)["reasons"][0]
            assert planned("l1='trusted'", path)["mechanism"] == "virtualization"
        for path in tmp_path / "absent", tmp_path, "/dev/zero":
            assert "cannot read <kernel>" in planned(PASSTHROUGH, path)["warnings"][0]


def guest_with(kernel, mib):
    return domain(request=PASSTHROUGH, kernel=kernel, memory=f"<memory unit='MiB'>{mib}</memory>")


def test_a_passthrough_guest_needs_room_for_its_kernel_above_the_preferred_address(tmp_path):
    kernel = write_kernel(tmp_path / "kernel", init_mib=52)
    with nsevd_in(L1(tmp_path / "l1", SEV), tmp_path) as sandbox:
        assert "needs 70 MiB" in sandbox.json("plan", "-", stdin=guest_with(kernel, 69), expect=3)["reasons"][0]
        assert sandbox.json("plan", "-", stdin=guest_with(kernel, 70))["admitted"]


def test_one_address_range_must_hold_the_kernel(tmp_path):
    l1 = L1(tmp_path / "l1", SNP)
    l1.windows((4 * GIB, 40 << 20), (5 * GIB, 60 << 20))
    with nsevd_in(l1, tmp_path, gpa_granule_mib=2) as sandbox:
        def planned(init_mib, mib, expect=0):
            kernel = write_kernel(tmp_path / "kernel", init_mib=init_mib)
            return sandbox.json("plan", "-", stdin=guest_with(kernel, mib), expect=expect)

        # The firmware has the top 2 MiB of the larger window.
        assert len(planned(58, 100)["gpa"]) == 2 and len(planned(58, 60)["gpa"]) == 1
        assert "its 59 MiB in one range" in planned(59, 100, expect=4)["reasons"][0]
        assert "needs 60 MiB" in planned(58, 58, expect=3)["reasons"][0]


def test_the_hook_vetoes_a_kernel_that_was_swapped_or_cannot_be_read(tmp_path):
    path = write_kernel(tmp_path / "kernel")
    with nsevd_in(L1(tmp_path / "l1", SEV), tmp_path) as sandbox, sandbox.without_filter():
        sandbox.pretend_libvirt_has_sev(tmp_path / "qemu")
        for name, request in ("fixed", PASSTHROUGH), ("either", "l1='trusted'"):
            sandbox.settle()
            assert sandbox.json("define", "-", stdin=domain(name, request, kernel=path))["mechanism"] == "passthrough"

        path.unlink()
        path.mkdir()
        veto = sandbox.virsh("start", "either", expect=1).stderr
        assert "cannot read <kernel>" in veto and "start again" not in veto
        sandbox.settle()  # A sync that saw the next kernel would render the guest again, and leave nothing to veto.
        path.rmdir()

        write_kernel(path, flags=0x7f)
        assert "not marked for passthrough" in sandbox.virsh("start", "fixed", expect=1).stderr
        assert "the other mechanism would work" in sandbox.virsh("start", "either", expect=1).stderr
        assert sandbox.guests()["either"]["mechanism"] == "virtualization"
        assert not sandbox.reached_qemu("fixed") and not sandbox.reached_qemu("either") and sandbox.used() == {}


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_a_plan_tells_a_user_nothing_of_files_that_are_not_its_own(tmp_path, kernel):
    with nsevd_in(L1(tmp_path / "l1", SEV), tmp_path, tenant_images=f"{tmp_path}/images") as sandbox:
        sandbox.run("install", "-m", "755", BIN / "nsevctl", "/run/nsevctl")

        def planned(tenant, path, expect=0):
            return sandbox.run("setpriv", "--reuid", "games", "/run/nsevctl", "plan", "-", "--json", expect=expect,
                               stdin=domain(request=f"tenant='{tenant}' {PASSTHROUGH}", kernel=path)).stdout

        for tenant in "games", "man":
            (tmp_path / "images" / tenant).mkdir(parents=True)
            write_kernel(tmp_path / "images" / tenant / "kernel", flags=0)
        assert "not marked" in planned("games", tmp_path / "images/games/kernel", expect=3)
        assert planned("games", kernel) == planned("games", "/absent")
        assert planned("man", tmp_path / "images/man/kernel") == planned("man", tmp_path / "images/man/absent")


def test_a_plan_for_a_described_host_only_warns_of_this_machines_kernel(kernel):
    xml = domain(request=PASSTHROUGH, kernel=kernel)
    assert "as it is on this machine, is not marked" in plan(xml, on="nested-sev")["warnings"][0]
    assert "marked" not in json.dumps(plan(xml, "--rehearse", on="nested-sev"))
