# SPDX-License-Identifier: LGPL-2.1-or-later
"""The nested test that is quick enough for every change: both mechanisms boot Linux, with no libvirt."""

import re

import pytest

from lab.common import VARIANTS, wait_until
from lab.guests import BOOT_SECONDS, GUEST_ARGUMENTS, MECHANISMS, STOCK_FIRMWARE
from lab.hosts import L0, L1
from lab.l1 import POLICIES, WINDOW_BASE, Resources

RESOURCES = Resources(asids=1)


def protection(l1, mechanism):
    if mechanism == "virtualization":
        kind = "sev-snp-guest" if l1.variant == "sev-snp" else "sev-guest"
        return (f"-bios {STOCK_FIRMWARE} "
                f"-object {kind},id=sev,cbitpos=51,reduced-phys-bits=1,policy={POLICIES[l1.variant]}")
    ranges = [f" -object sev-address-range,id=r{n},base={WINDOW_BASE + (n << 28)},size={96 << 20}" for n in (0, 1)]
    return (f"-bios {l1.description.binaries}/passthrough.bin -object sev-passthrough-guest,id=sev,variant={l1.variant}"
            + "".join(ranges if l1.variant == "sev-snp" else []))


def boot(l1, mechanism):
    l1.sh(f"""qemu-system-x86_64 -nodefaults -display none -no-reboot -accel kvm -cpu host -smp 2 -m 192 \\
        -machine q35,sata=off,i8042=off,confidential-guest-support=sev {protection(l1, mechanism)} \\
        -kernel /lab/vmlinuz -initrd /lab/initrd -append '{GUEST_ARGUMENTS}' -serial file:/lab/log/{mechanism}.log \\
        -pidfile /run/{mechanism}.pid -daemonize""")
    wait_until(lambda: re.search("Hello from the shell|Kernel panic", l1.log(mechanism)), BOOT_SECONDS)
    assert "Hello from the shell" in l1.log(mechanism)


@pytest.mark.parametrize("variant", VARIANTS)
def test_both_mechanisms_boot_side_by_side(variant, tmp_path):
    with L0(tmp_path, variant, bare=True) as l0:
        l1 = L1(l0, RESOURCES, bare=True)
        assert l1.read("cat /sys/kernel/nested_sev/variant") == variant

        for mechanism in sorted(MECHANISMS):
            boot(l1, mechanism)
            own, quota = l1.real_asids()
            assert own not in quota and list(quota.values()) == [mechanism == "virtualization"]

        for host in l0, l1:
            assert not re.search("WARNING:|BUG:|Oops", host.read("dmesg"))
        assert l0.complaints() == ""
