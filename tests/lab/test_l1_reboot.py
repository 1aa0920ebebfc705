# SPDX-License-Identifier: LGPL-2.1-or-later
"""A guest that reboots comes back, and one that powers itself off gives back what it held."""

import pytest

from lab.common import LabError, wait_until
from lab.guests import BOOT_SECONDS, LAB_KERNEL, MECHANISMS, l2

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
# Each look takes time from the guest.
POLL_SECONDS = 15


def after_hanging_up(guest, command):
    guest.sh(f"(sleep 1; {command}) >/dev/null 2>&1 &")


def has_booted_since(guest, boot_id):
    try:
        return guest.sh(BOOT_ID) != boot_id
    except LabError:
        return False


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_guest_reboots_and_powers_off(stage, l1, mechanism):
    def used():
        return {pool["name"]: pool["used"] for pool in l1.json("capacity")["pools"]}

    stage.end_guests()
    at_first = used()
    with l2(l1, mechanism, kernel=LAB_KERNEL, on_reboot="restart") as guest:
        guest.create()
        boot_id = guest.await_shell().sh(BOOT_ID)
        running = used()

        after_hanging_up(guest, "reboot -f")
        assert wait_until(lambda: has_booted_since(guest, boot_id), BOOT_SECONDS, POLL_SECONDS), guest.console()
        assert guest.sh("nproc; taskset 2 echo second") == "2\nsecond"
        # Encrypted registers cannot be reset, so nsevd has launched it again.
        assert guest.show()["launches"] == (1 if l1.variant == "sev" else 2)
        assert used() == running != at_first

        after_hanging_up(guest, "poweroff -f")
        assert wait_until(lambda: guest.show()["state"] == "defined", BOOT_SECONDS, POLL_SECONDS), guest.console()
        assert used() == at_first
