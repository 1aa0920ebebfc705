# SPDX-License-Identifier: LGPL-2.1-or-later
"""A guest that reboots comes back, and one that powers itself off gives back what it held."""

import pytest

from lab.guests import LAB_KERNEL, MECHANISMS, l2
from nesting import BOOT_ID, after_hanging_up, await_end, await_new_boot, used


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_guest_reboots_and_powers_off(stage, l1, mechanism):
    stage.end_guests()
    at_first = used(l1)
    with l2(l1, mechanism, kernel=LAB_KERNEL, on_reboot="restart") as guest:
        guest.create()
        boot_id = guest.await_shell().sh(BOOT_ID)
        running = used(l1)

        after_hanging_up(guest, "reboot -f")
        await_new_boot(guest, boot_id)
        assert guest.sh("nproc; taskset 2 echo second") == "2\nsecond"
        # Encrypted registers cannot be reset, so nsevd has launched it again.
        assert guest.show()["launches"] == (1 if l1.variant == "sev" else 2)
        assert used(l1) == running != at_first

        after_hanging_up(guest, "poweroff -f")
        await_end(guest)
        assert used(l1) == at_first
