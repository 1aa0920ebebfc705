# SPDX-License-Identifier: LGPL-2.1-or-later
"""L0 frees all that an L1 had, with no help from it."""

import re

from bare_guests import start_bare
from harness import eventually
from lab.guests import MECHANISMS
from nesting import TROUBLE, asids_in_cgroup


def test_killing_l1_returns_every_asid_and_page(stage, l0, l1):
    if not stage.booted:
        for mechanism in MECHANISMS:
            start_bare(l1, mechanism)
    own, quota = l1.real_asids()
    active = {asid for asid, used in quota.items() if used}
    assert active and asids_in_cgroup(l0) == 1 + len(quota)
    assert l0.variant != "sev-snp" or own in l0.rmp_owners() and active & set(l0.rmp_owners())

    l1.kill()
    eventually(lambda: asids_in_cgroup(l0) == 0)
    assert stage.holdings() == stage.at_first
    assert not re.search(TROUBLE, l0.read("dmesg"))
