# SPDX-License-Identifier: LGPL-2.1-or-later
"""What an operator does to a guest with virsh, and the ways in which a guest ends. docs/operations.md rests on this."""

import os
import re
from pathlib import Path

import pytest

from lab import linux
from lab.common import wait_until
from lab.guests import BOOT_SECONDS, LAB_KERNEL, MECHANISMS, l2
from lab_harness import check_vsock
from nesting import BOOT_ID, TROUBLE, after_hanging_up, await_end, await_new_boot, used

CID = 42
# libvirt leaves one port free by itself, and the tests plug in one device at a time.
DEVICES = f"<panic model='isa'/><vsock model='virtio'><cid auto='no' address='{CID}'/></vsock>"
POWER_BUTTON = """mkdir -p /etc/acpi/PWRF
    printf '#!/bin/sh\\npoweroff -f\\n' >/etc/acpi/PWRF/00000080
    chmod +x /etc/acpi/PWRF/00000080
    acpid -l /dev/null -p /tmp/acpid.pid
    until ls -l /proc/$(cat /tmp/acpid.pid)/fd | grep -q event0; do sleep 1; done"""


@pytest.fixture(scope="module", params=sorted(MECHANISMS))
def defined(request, stage):
    stage.end_guests()
    l1 = stage.l1()
    with l2(l1, request.param, kernel=LAB_KERNEL, on_reboot="restart", devices=DEVICES, bounce_mib=32) as guest:
        guest.used_without = used(l1)
        l1.sh(f"nsevctl define /lab/{guest.xml.name}")
        yield guest


@pytest.fixture
def guest(l0, defined):
    """Running, and booted anew only if the last test has ended it."""
    if not defined.is_alive():
        virsh(defined, "start")
        defined.await_shell()
    yield defined
    assert not re.search(TROUBLE, defined.machine.read("dmesg") + l0.read("dmesg"))


def virsh(guest, command, arguments="", expect=0):
    result = guest.machine.sh(f"virsh --quiet {command} {guest.name} {arguments}", expect)
    return (result.stdout + result.stderr).strip()


def soon(check):
    assert wait_until(check, BOOT_SECONDS, 2)


def await_path(guest, path, present=True):
    guest.sh(f"until [ {'' if present else '!'} -e {path} ]; do sleep 1; done")


def write_mark(guest, disk="vda"):
    mark = os.urandom(16).hex()
    guest.sh(f"echo {mark} | dd of=/dev/{disk} conv=fsync")
    return mark


def mark_in(file):
    return file.read_bytes()[:32].decode()


def check_comes_back(guest, disturb):
    boot_id, held, launches = guest.sh(BOOT_ID), used(guest.machine), guest.show()["launches"]
    disturb()
    await_new_boot(guest, boot_id)
    assert guest.sh("nproc; taskset 2 echo second") == "2\nsecond"
    # Encrypted registers cannot be reset, so nsevd has launched it again.
    assert guest.show()["launches"] == launches + (guest.variant != "sev")
    assert used(guest.machine) == held


def check_has_ended(guest, reason):
    await_end(guest)
    assert virsh(guest, "domstate", "--reason") == f"shut off ({reason})"
    assert used(guest.machine) == guest.used_without


def test_suspend_and_resume(guest):
    ping = f"busybox ping -c 1 -W 2 10.0.0.{guest.number}"
    boot_id, held = guest.sh(BOOT_ID), used(guest.machine)

    virsh(guest, "suspend")
    soon(lambda: guest.show()["state"] == "paused")
    guest.machine.sh(ping, expect=1)
    assert used(guest.machine) == held != guest.used_without

    virsh(guest, "resume")
    soon(lambda: guest.show()["state"] == "running")
    assert guest.sh(BOOT_ID) == boot_id
    guest.machine.sh(ping)


def test_a_disk_is_plugged_in_and_out(guest):
    disk, mark = guest.machine.state / f"{guest.name}-extra.img", os.urandom(16).hex()
    disk.write_bytes(mark.encode().ljust(1 << 20, b"\0"))

    virsh(guest, "attach-disk", f"/lab/{disk.name} vdb --live")
    await_path(guest, "/dev/vdb")
    assert guest.sh("head -c 32 /dev/vdb") == mark
    assert write_mark(guest, "vdb") == mark_in(disk)
    assert guest.show()["problems"] == []

    virsh(guest, "detach-disk", "vdb --live")
    await_path(guest, "/dev/vdb", present=False)
    soon(lambda: "vdb" not in virsh(guest, "domblklist"))


def test_a_network_card_with_vhost_is_plugged_in_and_out(guest):
    l1, mac = guest.machine, "52:54:00:00:01:02"
    l1.sh("ip link add lab1 up type bridge forward_delay 0; ip address add 10.0.1.1/24 dev lab1")
    try:
        virsh(guest, "attach-interface", f"bridge lab1 --model virtio --mac {mac} --live")
        await_path(guest, "/sys/class/net/eth1")
        guest.sh("ip link set eth1 up; ip address add 10.0.1.2/24 dev eth1")
        data = os.urandom(32768).hex()
        (l1.state / "echo").write_text(f"echo {data}; exit\n")
        assert l1.read("timeout 300 busybox nc -w 60 10.0.1.2 23 </lab/echo") == data
        assert "/dev/vhost-net" in l1.read(f"ls -l /proc/{guest.pid()}/fd")
        assert "falling back" not in l1.read(f"cat /var/log/libvirt/qemu/{guest.name}.log")

        virsh(guest, "detach-interface", f"bridge --mac {mac} --live")
        await_path(guest, "/sys/class/net/eth1", present=False)
        soon(lambda: mac not in virsh(guest, "domiflist"))
    finally:
        l1.sh("ip link delete lab1")


def test_vsock(guest):
    check_vsock(guest, CID)


def test_a_disk_snapshot_keeps_the_past_until_it_is_committed(guest):
    past = write_mark(guest)
    virsh(guest, "snapshot-create-as", f"--disk-only --no-metadata --diskspec vda,file=/tmp/{guest.name}.qcow2")
    present = write_mark(guest)
    assert mark_in(guest.disk) == past

    virsh(guest, "blockcommit", "vda --active --pivot")
    assert mark_in(guest.disk) == present
    assert write_mark(guest) == mark_in(guest.disk)


def test_a_backup_has_the_disk_as_it_was(guest):
    copy = guest.machine.state / f"{guest.name}-backup.img"
    (guest.machine.state / "backup.xml").write_text(
        f"<domainbackup><disks><disk name='vda' type='file'><target file='/lab/{copy.name}'/><driver type='raw'/>"
        "</disk></disks></domainbackup>")
    past = write_mark(guest)
    virsh(guest, "backup-begin", "/lab/backup.xml")
    write_mark(guest)
    soon(lambda: "Completed" in virsh(guest, "domjobinfo", "--completed --keep-completed"))
    assert mark_in(copy) == past


@pytest.mark.parametrize("command, arguments", [
    ("save", "/tmp/saved"), ("managedsave", ""),
    ("snapshot-create-as", "--memspec /tmp/memory --diskspec vda,file=/tmp/disk.qcow2"),
], ids=["save", "managedsave", "snapshot"])
def test_saving_its_memory_is_refused_and_harmless(guest, command, arguments):
    boot_id = guest.sh(BOOT_ID)
    assert re.search("SEV.*migrat|migrat.*SEV", virsh(guest, command, arguments, expect=1), re.IGNORECASE)
    assert guest.sh(BOOT_ID) == boot_id


def test_reboot(guest):
    guest.sh(POWER_BUTTON)
    check_comes_back(guest, lambda: virsh(guest, "reboot"))


def test_reset(guest):
    check_comes_back(guest, lambda: virsh(guest, "reset"))


@pytest.mark.variants("sev-snp")
def test_a_reset_through_nsevd_is_followed_by_its_relaunch(guest):
    check_comes_back(guest, lambda: guest.machine.sh(f"nsevctl reboot --force {guest.name}"))


def test_shutdown(guest):
    guest.sh(POWER_BUTTON)
    virsh(guest, "shutdown")
    check_has_ended(guest, "shutdown")


def test_a_kernel_panic_is_a_crash_and_can_restart_it(guest):
    def crash():
        after_hanging_up(guest, "echo c >/proc/sysrq-trigger")

    virsh(guest, "set-lifecycle-action", "crash restart --live")
    log = f"/lab/log/{guest.name}-events.log"
    guest.machine.sh(f"virsh event {guest.name} lifecycle >{log} 2>&1 &")
    check_comes_back(guest, crash)
    assert "Crashed Panicked" in guest.machine.read(f"cat {log}")


@pytest.mark.variants("sev-es", "sev-snp")
def test_a_request_to_terminate_is_a_crash(guest):
    module = linux.lab_module(Path(__file__).parent / "module/terminate.c") / "terminate.ko"
    after_hanging_up(guest, f"insmod {guest.send(module)}")
    check_has_ended(guest, "crashed")
    log = guest.machine.read(f"cat /var/log/libvirt/qemu/{guest.name}.log")
    assert "the guest asked to be terminated (reason set 1, code 2)" in log and "unknown exit reason" not in log
