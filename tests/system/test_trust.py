# SPDX-License-Identifier: LGPL-2.1-or-later
"""How L0 could read an L1 or its passthrough guests without their key, and what closes or shows each way."""

import errno

import pytest

from harness import domain, plan, render, write_json
from machine import ES, SNP, Machine
from test_nested import L1, PASSTHROUGH, backing, numa
from test_passthrough_evidence import marked_kernel

LUKS, PLAIN, VERITY, LVM = "CRYPT-LUKS2-0123-name", "CRYPT-PLAIN-name", "CRYPT-VERITY-0123-name", "LVM-0123"
DEVICES = {
    "vda": {}, "vda/vda1": {"partition": "1"}, "vdb": {},
    "dm-0": {"dm/uuid": LUKS, "slaves": ["vda/vda1"]},
    "dm-1": {"dm/uuid": LVM, "slaves": ["dm-0"]},
    "dm-2": {"dm/uuid": LVM, "slaves": ["dm-0", "vdb"]},
    "dm-3": {"dm/uuid": VERITY, "slaves": ["vdb"]},
    "dm-4": {"dm/uuid": PLAIN, "slaves": ["vdb"]},
    "md0": {"slaves": ["dm-0", "dm-4"]}, "md0/md0p1": {"partition": "1"},
    "zram0": {"comp_algorithm": "[lzo]", "backing_dev": "none"},
    "zram1": {"comp_algorithm": "[lzo]", "backing_dev": "/dev/vdb"},
}
NUMBERS = {path.split("/")[-1]: f"254:{minor}" for minor, path in enumerate(DEVICES)}


def link(machine, path, target):
    (machine.root / path).parent.mkdir(parents=True, exist_ok=True)
    (machine.root / path).symlink_to(machine.root / target)


@pytest.fixture
def l1(tmp_path):
    """With DEVICES, laid out as sysfs and udev have them."""
    machine = L1(tmp_path, SNP)
    for path, files in DEVICES.items():
        name, directory = path.split("/")[-1], f"sys/devices/block/{path}"
        machine.write(f"dev/{name}")
        machine.write(f"{directory}/dev", f"{NUMBERS[name]}\n")
        link(machine, f"sys/class/block/{name}", directory)
        link(machine, f"sys/dev/block/{NUMBERS[name]}", directory)
        for lower in files.get("slaves", []):
            link(machine, f"{directory}/slaves/{lower.split('/')[-1]}", f"sys/devices/block/{lower}")
        for file in files.keys() - {"slaves"}:
            machine.write(f"{directory}/{file}", f"{files[file]}\n")
    link(machine, "dev/mapper/secure", "dev/dm-0")
    return machine


def mount(machine, *mounts):
    """Each is a point, and a device's name or else a type and a source."""
    machine.write("proc/self/mountinfo", "".join(
        f"{index} 1 {NUMBERS.get(what, '0:30')} / {point} rw shared:1 - {'ext4 /dev/root' if what in NUMBERS else what}"
        " rw\n" for index, (point, what) in enumerate(mounts, 20)))


@pytest.mark.parametrize("mounts, status", [
    ([("/", "vda1")], "warn"), ([("/", "dm-0")], "pass"), ([("/", "dm-1")], "pass"), ([("/", "dm-2")], "warn"),
    ([("/", "dm-3")], "warn"), ([("/", "md0p1")], "pass"),
    ([("/", "btrfs /dev/mapper/secure")], "pass"), ([("/", "btrfs /dev/vdb")], "warn"),
    ([("/", "virtiofs share")], "warn"), ([("/", "rootfs rootfs")], "pass"),
    ([("/", "vda1"), ("/var/lib/nsev", "tmpfs tmpfs")], "pass"),
    ([("/var", "vdb"), ("/", "dm-0")], "warn"),
    ([("/", "vda1"), ("/var/li", "dm-0")], "warn"),
    ([("/", "dm-0"), ("/var", "dm-0"), ("/var", "vdb")], "warn"),
    ([], "skip"),
])
def test_a_ledger_is_safe_only_on_dm_crypt_throughout_or_in_memory(l1, mounts, status):
    mount(l1, *mounts)
    assert l1.doctor()["l1-ledger"]["status"] == status


@pytest.mark.parametrize("swaps, exposed", [
    ([], []), (["/dev/dm-4", "/dev/zram0", "/swapfile"], []), (["/dev/zram1"], ["/dev/zram1"]),
    (["/dev/dm-0", "/dev/vda1", "/dev/dm-2"], ["/dev/vda1", "/dev/dm-2"]),
    ([r"/plain\040disk/swap"], ["/plain disk/swap"]),
])
def test_each_swap_that_l0_can_read_is_named(l1, swaps, exposed):
    mount(l1, ("/", "dm-0"), (r"/plain\040disk", "vdb"))
    l1.write("proc/swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"
             + "".join(f"{path:40}partition\t1024\t\t0\t\t-2\n" for path in swaps))
    check = l1.doctor()["l1-swap"]
    assert check["status"] == ("warn" if exposed else "pass") and check["message"].count("L0 may") == len(exposed)
    assert all(f"that {path} is" in check["message"] for path in exposed)


@pytest.mark.parametrize("variant, policy, status", [
    (SNP, 0x30000, "pass"), (SNP, 0xb0000, "warn"), (SNP, None, "skip"), (ES, 0xb0000, "skip")])
def test_an_l1_that_l0_may_debug_is_warned_of(tmp_path, variant, policy, status):
    machine = L1(tmp_path, variant)
    if policy:
        machine.write("dev/sev-guest", f"policy {policy:#x}\n")
    assert machine.doctor()["l1-debug"]["status"] == status


@pytest.mark.parametrize("policy, allow_debug, mechanism, protected", [
    (0x30000, False, "passthrough", True), (None, False, "passthrough", True),
    (0xb0000, False, "virtualization", True), (0xb0000, True, "passthrough", False)])
def test_such_an_l1_gives_passthrough_only_where_debugging_is_allowed(tmp_path, policy, allow_debug, mechanism,
                                                                      protected):
    machine = L1(tmp_path / "l1", SNP)
    if policy:
        machine.write("dev/sev-guest", f"policy {policy:#x}\n")
    facts = write_json(tmp_path / "facts.json", **machine.probe())
    rules = "--policy", write_json(tmp_path / "policy.json", rules=[{"allow_debug": allow_debug}])

    verdict = plan(domain(request="l1='trusted'", kernel="/k"), *rules, on=facts)
    assert (verdict["mechanism"], verdict["protection"]["memory"]["l0"]) == (mechanism, protected)
    if mechanism == "virtualization":
        refused = plan(domain(request=PASSTHROUGH, kernel="/k"), *rules, on=facts, expect=3)
        assert "L0 may debug this L1" in refused["reasons"][0]


@pytest.mark.parametrize("on", ["nested-sev", "nested-es", "nested-snp"])
def test_a_passthrough_guests_memory_is_locked(on):
    assert "<locked/>" in render(domain(request=PASSTHROUGH, kernel="/k"), on=on)


@pytest.mark.parametrize("parts, cause", [
    ({"memory": "<memory unit='MiB' dumpCore='on'>128</memory>"}, "dumpCore"),
    ({"extra": "<memtune><hard_limit unit='GiB'>8</hard_limit></memtune>"}, "<hard_limit>"),
    ({"extra": "<on_crash>coredump-destroy</on_crash>"}, "<on_crash>"),
    ({"extra": "<on_crash>coredump-restart</on_crash>"}, "<on_crash>"),
    ({"extra": "<on_crash>preserve</on_crash>"}, None),
    ({"devices": "<watchdog model='i6300esb' action='dump'/>"}, "<watchdog"),
    ({"devices": "<watchdog model='i6300esb' action='pause'/>"}, None),
    ({"extra": backing("<source type='file'/>")}, "with a file"),
    ({"extra": backing("<access mode='shared'/>")}, "with a file"),
    ({"extra": numa("memAccess='shared'")}, "with a file"),
    ({"extra": backing("<source type='memfd'/><access mode='shared'/>")}, None),
    ({"extra": backing("<hugepages/><access mode='shared'/>")}, None)])
def test_a_passthrough_guests_memory_has_no_other_way_to_a_disk(parts, cause):
    verdict = plan(domain(request=PASSTHROUGH, kernel="/k", **parts), on="nested-es", expect=3 if cause else 0)
    assert not cause or cause in verdict["reasons"][0]


def test_an_l1_that_gets_no_more_reports_is_told_to_reboot(tmp_path):
    machine = L1(tmp_path, SNP)
    machine.write("dev/sev-guest", "policy 0x30000\n")
    assert machine.doctor()["l1-reports"]["status"] == "pass"
    machine.write("dev/sev-guest", f"errno {errno.ENOTTY}\n")
    check = machine.doctor(expect=3)["l1-reports"]
    assert check["status"] == "fail" and "reboot" in check["remedy"]


def test_bare_metal_has_no_l0_to_fear(tmp_path):
    assert not [name for name in Machine(tmp_path).doctor() if name.startswith("l1-")]


def test_a_rehearsed_guests_io_is_not_said_to_be_protected(sandbox, tmp_path):
    (tmp_path / "kernel").write_bytes(marked_kernel())
    sandbox.nsevctl("create", "-", stdin=domain(request="l1='trusted'", kernel=tmp_path / "kernel"))
    boundary = sandbox.json("show", "guest")["io_protection_ends"]
    assert "nothing of this guest is protected" in boundary and boundary in sandbox.nsevctl("show", "guest").stdout
