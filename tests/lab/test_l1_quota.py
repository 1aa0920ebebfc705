# SPDX-License-Identifier: LGPL-2.1-or-later
"""nsevd, L1's kernel and L0 count alike, and what a guest had is free again however it ends."""

from bare_guests import bare_qemu, launch_and_quit, start_bare
from harness import eventually
from lab.guests import MECHANISMS, l2
from nesting import ASIDS, asids_in_cgroup, kill, kill_guests, pool


def asid_pool(l1):
    return "asid-sev" if l1.variant == "sev" else "asid-es-snp"


def asids(l1):
    """How many are in use and how many there are, if all three agree."""
    ours, quota = pool(l1, asid_pool(l1)), l1.real_asids()[1]
    counts = {(ours["used"], ours["total"]), (asids_in_cgroup(l1), asids_in_cgroup(l1, "misc.capacity")),
              (sum(quota.values()), len(quota))}
    return counts.pop() if len(counts) == 1 else counts


def test_all_three_agree_at_exhaustion_and_after_a_kill(l1, l2s):
    assert asids(l1) == (ASIDS, ASIDS)
    assert asid_pool(l1) in l2(l1, "virtualization", memory=64).create("--paused", expect=4).stderr
    assert "ret=-16" in launch_and_quit(l1, bare_qemu(l1, "virtualization"), 1).stderr

    kill_guests(l1, l2s["virtualization"][0])
    eventually(lambda: asids(l1) == (ASIDS - 1, ASIDS))
    # Every ASID has been used, so this one takes the firmware's flush.
    launch_and_quit(l1, bare_qemu(l1, "virtualization"))


def test_killed_guests_leave_nothing_behind(stage, l0, l1, l2s):
    def assert_all_is_free():
        eventually(lambda: asids(l1) == (0, ASIDS))
        assert not any(entry["used"] for entry in l1.json("capacity")["pools"])
        eventually(lambda: not set(l0.rmp_owners()) & set(l1.real_asids()[1]))

    left = l1.read("virsh list --name").split()
    kill_guests(l1, *(guest for pair in l2s.values() for guest in pair if guest.name in left))
    assert_all_is_free()
    stage.end_guests()

    for _ in range(ASIDS + 1):
        pids = [start_bare(l1, mechanism) for mechanism in MECHANISMS]
        assert sum(l1.real_asids()[1].values()) == 1
        kill(l1, *pids)
    assert_all_is_free()
