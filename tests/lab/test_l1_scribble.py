# SPDX-License-Identifier: LGPL-2.1-or-later
"""L0 overwrites what L1 shares with it. The guest may die, and L1 must not."""

import re
from contextlib import contextmanager

import pytest

from harness import eventually
from lab.common import wait_until
from lab.guests import MECHANISMS
from nesting import TROUBLE, bare_qemu, kill, launch_and_quit, start_bare

TARGETS = {"exit": 1, "vmcb": 2, "npt": 4, "msrpm": 8, "command": 16}
ENOUGH = 20


@contextmanager
def scribbling(l1, target, interval):
    """Gives a function that says how often it has happened. Afterwards, L1 has to be well."""
    def count():
        return int(l1.l0.read(f"cat {directory}/count"))

    directory = f"{l1.debugfs}/nested_sev_scribble"
    before = count()
    l1.l0.sh(f"cd {directory}; echo {before} >seed; echo {interval} >interval; echo {TARGETS[target]} >targets")
    try:
        yield lambda: count() - before
    finally:
        l1.l0.sh(f"cd {directory}; echo 0 >targets")
    assert count() > before
    assert not re.search(TROUBLE, l1.read("dmesg") + l1.l0.read("dmesg"))
    # The machine may well object to what becomes of the guest.
    l1.l0.complaints()


@pytest.mark.parametrize("target", ["exit", "vmcb", "npt", "msrpm"])
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_l1_survives_while_a_guest_runs(stage, l1, mechanism, target):
    stage.end_guests()
    pid = start_bare(l1, mechanism)
    with scribbling(l1, target, 10) as count:
        # A guest that has died brings no more chances.
        eventually(count)
        wait_until(lambda: count() >= ENOUGH, 3, 1)
        kill(l1, pid)


def test_l1_survives_while_a_guest_is_launched(stage, l1):
    stage.end_guests()
    with scribbling(l1, "command", 2):
        launch_and_quit(l1, bare_qemu(l1, "virtualization"), None)


def boot_without_root(l1):
    """The kernel gets as far as looking for one, and the panic ends it."""
    command = bare_qemu(l1, "passthrough").replace("quiet", "quiet panic=-1")
    assert "Unable to mount root fs" in l1.read(f"{command} -serial stdio")


@pytest.mark.variants("sev")
def test_a_ruined_msr_map_does_not_lend_a_guest_l1s_apic(stage, l1):
    """One boot has exits enough to overwrite all of the map. Under ES the guest cannot survive that."""
    stage.end_guests()
    with scribbling(l1, "msrpm", 1):
        boot_without_root(l1)


def test_l1_still_runs_guests_afterwards(stage, l1):
    stage.end_guests()
    boot_without_root(l1)
