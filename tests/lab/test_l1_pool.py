# SPDX-License-Identifier: LGPL-2.1-or-later
"""Under SEV-ES, the vCPUs of passthrough guests take turns in a pool of VMSAs."""

import pytest

from harness import eventually
from lab.guests import l2
from nesting import POOL_SIZE, pool

OVERCOMMIT = 4
SWAPS = 200

pytestmark = pytest.mark.variants("sev-es")


def counters(l1):
    return [int(word) for word in l1.read("cd /sys/kernel/nested_sev/vmsa_pool; cat swaps waits").split()]


def rounds(guests):
    return [int(word) for guest in guests
            for word in guest.sh("for file in /tmp/rounds?; do od -An -tu8 -N8 $file; done").split()]


def test_nsevd_admits_against_the_real_pool(l1, l2s):
    assert l1.read("cat /sys/kernel/nested_sev/vmsa_pool/size") == str(POOL_SIZE)
    before, shown, after = counters(l1), pool(l1, "vmsa"), counters(l1)
    assert shown["total"] == shown["used"] == OVERCOMMIT * POOL_SIZE
    assert 0 < before[0] <= shown["swaps"] <= after[0] and before[1] <= shown["waits"] <= after[1]
    assert "vmsa" in l2(l1, "passthrough").create("--paused", expect=4).stderr


def test_four_vcpus_to_a_vmsa_all_make_progress_and_keep_their_registers(l1, l2s):
    guests = l2s["passthrough"]
    for guest in guests:
        for cpu in range(guest.vcpus):
            guest.sh(f"taskset -c {cpu} check-registers /tmp/rounds{cpu} >/tmp/verdict{cpu} 2>&1 & "
                     f"echo $! >/tmp/pid{cpu}; until [ -s /tmp/rounds{cpu} ]; do sleep 0.1; done")

    for _ in range(3):
        before, (swaps, waits) = rounds(guests), counters(l1)
        assert len(before) == OVERCOMMIT * POOL_SIZE
        eventually(lambda: counters(l1)[0] >= swaps + SWAPS, 300)
        assert all(now > then for now, then in zip(rounds(guests), before))
        assert counters(l1)[1] > waits

    # Each is still running, and does notice a change.
    for guest in guests:
        assert guest.sh("cat /tmp/verdict?") == ""
        verdicts = guest.sh("""kill -USR1 $(cat /tmp/pid0); kill -USR2 $(cat /tmp/pid1)
            until [ -s /tmp/verdict0 -a -s /tmp/verdict1 ]; do sleep 0.1; done; cat /tmp/verdict?""")
        assert verdicts.splitlines() == [f"check-registers: a {kind} register has changed"
                                         for kind in ("general", "vector")]
