# SPDX-License-Identifier: LGPL-2.1-or-later
"""OVMF can wake a vCPU before that has parked itself. L0 must not lose the wakeup, or L1 never boots."""

import re
from pathlib import Path

import pytest

from lab import linux
from lab.common import wait_until
from lab.guests import BOOT_SECONDS
from lab.hosts import L1
from lab.l1 import Resources


@pytest.mark.variants("sev-es")
def test_an_early_sipi_ends_one_reset_hold(stage, l0):
    stage.end_l1()
    module = linux.host_module(Path(__file__).parent / "module/wakeup.c") / "wakeup.ko"
    with L1(l0, Resources(512, asids=0), bare=True) as l1:
        # L1 has to answer before it loses a CPU.
        l1.sh(f"(sleep 2; taskset 1 insmod {module}) >/dev/console 2>&1 &")
        wait_until(lambda: re.search("hold old-sipi: .*\n", l1.log("console")), BOOT_SECONDS)
        assert re.findall("hold (.*): (ended|goes on)", l1.log("console")) == [
            ("ghcb", "ended"), ("msr", "ended"), ("no-sipi", "goes on"), ("old-sipi", "goes on")]
