# SPDX-License-Identifier: LGPL-2.1-or-later
"""Under SNP, every page of a passthrough guest has an address that no other page of L1's has."""

import re

import pytest

from bare_guests import bare_qemu, launch_and_quit
from lab.l1 import WINDOW_BASE, WINDOW_MIB
from nesting import ranges

pytestmark = pytest.mark.variants("sev-snp")


def memory_map(guest):
    """All that /proc/iomem shows as RAM, or as the firmware's part of it, with neighbours joined."""
    joined = []
    for start, last, kind in re.findall(r"^(\w+)-(\w+) : (.*)", guest.sh("cat /proc/iomem"), re.MULTILINE):
        start, end = int(start, 16), int(last, 16) + 1
        if kind == "System RAM" or kind.startswith("ACPI"):
            joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    return joined


def test_guests_are_where_the_ledger_has_them(l2s):
    whole, split = l2s["passthrough"]
    assert len(ranges(whole)) == 1 and len(ranges(split)) > 1
    for guest in whole, split:
        assert memory_map(guest) == ranges(guest)
        assert sum(end - start for start, end in ranges(guest)) == guest.memory << 20

    edges = [WINDOW_BASE, *(edge for span in sorted(ranges(whole) + ranges(split)) for edge in span),
             WINDOW_BASE + (WINDOW_MIB << 20)]
    assert edges == sorted(edges)


def test_the_real_rmp_has_all_three_kinds_of_owner(l0, l1, l2s):
    own, quota = l1.real_asids()
    owners = l0.rmp_owners()
    assert set(owners) == {"host", "firmware", own, *(asid for asid, used in quota.items() if used)}
    assert len(owners) == 3 + len(l2s["virtualization"]) and all(owners.values())


def test_l1s_kernel_refuses_a_range_that_nsevd_should_not_have_given(l1, l2s):
    def start(base, expect):
        return launch_and_quit(l1, bare_qemu(l1, "passthrough", base=base, memory=16), expect).stderr

    free = max(end for guest in l2s["passthrough"] for _, end in ranges(guest))
    start(free, 0)
    assert "another guest has some of them" in start(free - (2 << 20), 1)
    assert "not aligned in a window" in start(WINDOW_BASE + ((WINDOW_MIB - 2) << 20), 1)
    assert "not aligned in a window" in start(256 << 20, 1)


def test_a_passthrough_guest_has_no_channel_to_the_secure_processor(l1, l2s):
    """Its keys are in L1's secrets page. Both run the same kernel."""
    assert "sev-guest" in l1.read("ls /dev").split()
    assert "sev-guest" not in l2s["passthrough"][0].sh("ls /dev").split()
