# SPDX-License-Identifier: LGPL-2.1-or-later
"""The nested test that is quick enough for every change: both mechanisms boot Linux, with no libvirt."""

import re
import shlex

import pytest

from bare_guests import assert_terminates
from lab import encryption
from lab.common import VARIANTS, wait_until
from lab.guests import BOOT_SECONDS, GUEST_ARGUMENTS, MECHANISMS, STOCK_FIRMWARE
from lab.hosts import L0, L1
from lab.l1 import WINDOW_BASE, Resources

FLUSH = "svm_tlb_flush"
RESOURCES = Resources(asids=1)
QEMU = "qemu-system-x86_64 -nodefaults -display none -no-reboot -accel kvm -cpu host -machine q35,sata=off,i8042=off"


def protection(l1, mechanism):
    if mechanism == "virtualization":
        return ["-bios", STOCK_FIRMWARE, *encryption.own_key(l1.variant)]
    return ["-bios", f"{l1.description.binaries}/passthrough.bin",
            *encryption.l1s_key(l1.variant, [(WINDOW_BASE + (n << 28), 96) for n in (0, 1)])]


def boot(l1, mechanism):
    l1.sh(f"""{QEMU} -smp 2 -m 192 {shlex.join(protection(l1, mechanism))} \\
        -kernel /lab/vmlinuz -initrd /lab/initrd -append '{GUEST_ARGUMENTS}' -serial file:/lab/log/{mechanism}.log \\
        -pidfile /run/{mechanism}.pid -daemonize""")
    wait_until(lambda: re.search("Hello from the shell|Kernel panic", l1.log(mechanism)), BOOT_SECONDS)
    assert "Hello from the shell" in l1.log(mechanism)


@pytest.mark.parametrize("variant", VARIANTS)
def test_both_mechanisms_boot_side_by_side(variant, tmp_path):
    with L0(tmp_path, variant, bare=True, traces=[FLUSH]) as l0:
        l1 = L1(l0, RESOURCES, bare=True)
        assert l1.read("cat /sys/kernel/nested_sev/variant") == variant
        # guest_memfd has no huge pages.
        assert variant == "sev-snp" or int(l0.read(f"cat {l1.debugfs}/pages_2m")) > 0
        if variant != "sev":
            assert_terminates(l1)

        for mechanism in sorted(MECHANISMS):
            exits, flushes = l1.exits(), l0.log("machine").count(FLUSH)
            boot(l1, mechanism)
            exits, flushes = l1.exits() - exits, l0.log("machine").count(FLUSH) - flushes
            # Most exits are a switch between L1 and its guest, which needs a flush only if they share an ASID.
            assert (flushes > exits / 4) == (mechanism == "passthrough"), (flushes, exits)

            own, quota = l1.real_asids()
            assert own not in quota and list(quota.values()) == [mechanism == "virtualization"]

        for host in l0, l1:
            assert not re.search("WARNING:|BUG:|Oops", host.read("dmesg"))
        assert [line for line in l0.complaints().splitlines() if FLUSH not in line] == []
