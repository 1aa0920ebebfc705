# SPDX-License-Identifier: LGPL-2.1-or-later
"""The benchmark of many guests, at its smallest."""

import re

from lab.crowd import room_for
from nesting import TROUBLE


def test_guests_that_come_and_go_are_counted_and_leave_nothing(tmp_path):
    with room_for(2, "sev-snp", tmp_path) as crowd:
        level = crowd.measure(2)
        assert sorted(level.exits) == ["end", "start", "work"] and min(level.exits.values()) > 0
        assert level.asids == 1 and level.rmp_pages > 0
        # The virtual Secure Processor does nothing itself.
        assert level.queues["L0"]["commands"] > 0 and level.queues["L1"]["commands"] > 0

        leftovers = crowd.leftovers()
        assert "nsevd's gpa" in leftovers and not any(leftovers.values())
        assert not any(re.search(TROUBLE, host.read("dmesg")) for host in (crowd.l0, crowd.l1))
        assert crowd.l0.complaints() == ""
