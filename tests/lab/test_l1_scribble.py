# SPDX-License-Identifier: LGPL-2.1-or-later
"""L0 overwrites what L1 shares with it. The guest may die, but keeps its memory to itself, and L1 lives."""

import pytest

from bare_guests import WatchedGuest, bare_qemu, launch_and_quit, start_bare
from harness import eventually
from lab.common import wait_until
from lab.search import count_in_memory
from nesting import kill
from tampering import scribbling

ENOUGH = 20

each_target = pytest.mark.parametrize("target", ["exit", "vmcb", "npt", "msrpm"])


def scribble_a_while(l1, target):
    with scribbling(l1, target, 10) as count:
        # A guest that has died brings no more chances.
        eventually(count)
        wait_until(lambda: count() >= ENOUGH, 3, 1)


@each_target
def test_l1_survives_while_a_guest_with_its_own_key_runs(bare_l1, target):
    pid = start_bare(bare_l1, "virtualization")
    scribble_a_while(bare_l1, target)
    kill(bare_l1, pid)


@each_target
def test_a_passthrough_guests_memory_is_unread_and_under_snp_intact(l0, bare_l1, target):
    with WatchedGuest(bare_l1) as guest:
        scribble_a_while(bare_l1, target)
        assert count_in_memory(l0, guest.secret.inverted) == [0]
        # Only the RMP keeps L0 from moving a page to an address that the guest writes to.
        assert l0.variant != "sev-snp" or guest.has_its_secret()


def test_l1_survives_while_a_guest_is_launched(bare_l1):
    with scribbling(bare_l1, "command", 2):
        launch_and_quit(bare_l1, bare_qemu(bare_l1, "virtualization"), None)


def boot_without_root(l1):
    """The kernel gets as far as looking for one, and the panic ends it."""
    assert "Unable to mount root fs" in l1.read(f"{bare_qemu(l1, 'passthrough', line='panic=-1')} -serial stdio")


@pytest.mark.variants("sev")
def test_a_ruined_msr_map_does_not_lend_a_guest_l1s_apic(bare_l1):
    """One boot has exits enough to overwrite all of the map. Under ES the guest cannot survive that."""
    with scribbling(bare_l1, "msrpm", 1):
        boot_without_root(bare_l1)


def test_l1_still_runs_guests_afterwards(bare_l1):
    boot_without_root(bare_l1)
