# SPDX-License-Identifier: LGPL-2.1-or-later
"""An address of an SNP L1 can be private, shared or a guest's. L0 keeps a page for only one of those."""

import pytest

from lab.guests import l2
from lab.hosts import L1
from lab.l1 import Resources

RAM_MIB, GUEST_MIB = 1536, 768
# The default of memory_overhead_mib.
OVERHEAD_MIB = 256


def free_mib(host):
    return int(host.read("sync; echo 3 >/proc/sys/vm/drop_caches; awk '/^MemFree/ { print $2 }' /proc/meminfo")) >> 10


def fill(host):
    """Writes to nearly all of its free memory, and frees that again."""
    host.sh("""mkdir -p /tmp/fill; mount -t tmpfs -o size=100% fill /tmp/fill
        dd if=/dev/zero of=/tmp/fill/zeroes bs=1M count=$(awk '/^MemFree/ { print int($2 / 1024) - 64 }' /proc/meminfo)
        umount /tmp/fill""")


@pytest.mark.variants("sev-snp")
def test_an_snp_l1_takes_its_ram_once_whoever_has_the_pages(stage, l0):
    stage.end_l1()
    before, taken = free_mib(l0), []
    with L1(l0, Resources(memory_mib=RAM_MIB, asids=1)) as l1:
        fill(l1)
        taken.append(before - free_mib(l0))
        with l2(l1, "virtualization", memory=GUEST_MIB) as guest:
            guest.create()
            fill(guest.await_shell())
            asid, = l1.real_asids()[1]
            assert l0.rmp_owners()[asid] >> 8 > GUEST_MIB * 0.8
            taken.append(before - free_mib(l0))
        fill(l1)
        taken.append(before - free_mib(l0))
    print("MiB before, with and after the guest:", taken)
    assert all(RAM_MIB * 0.8 < mib < RAM_MIB + OVERHEAD_MIB for mib in taken)
