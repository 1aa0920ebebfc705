# SPDX-License-Identifier: LGPL-2.1-or-later
"""OVMF can wake a vCPU before that has parked itself. L0 must not lose the wakeup, or the guest never boots."""

import re
from pathlib import Path

import pytest

from lab import linux
from lab.common import wait_until
from lab.guests import BOOT_SECONDS, Guest
from lab.hosts import L1
from lab.l1 import Resources

SOURCE = Path(__file__).parent / "module/wakeup.c"

pytestmark = pytest.mark.variants("sev-es")


def check_holds(owner, module, console):
    # It has to answer before it loses a CPU.
    owner.sh(f"(sleep 2; taskset 1 insmod {module}) >/dev/console 2>&1 &")
    wait_until(lambda: re.search("hold old-sipi: .*\n", console()), BOOT_SECONDS)
    assert re.findall("hold (.*): (ended|goes on)", console()) == [
        ("ghcb", "ended"), ("msr", "ended"), ("no-sipi", "goes on"), ("old-sipi", "goes on")]


def test_an_early_sipi_ends_one_reset_hold(stage, l0):
    stage.end_l1()
    with L1(l0, Resources(512, asids=0), bare=True) as l1:
        check_holds(l1, linux.host_module(SOURCE) / "wakeup.ko", lambda: l1.log("console"))


def test_so_it_does_in_a_guest_that_is_no_l1(l0):
    with Guest(l0, l0.variant) as guest:
        guest.create()
        check_holds(guest, guest.await_shell().send(linux.lab_module(SOURCE) / "wakeup.ko"), guest.console)
