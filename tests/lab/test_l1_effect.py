# SPDX-License-Identifier: LGPL-2.1-or-later
"""What is in effect, and the exits that it costs, as nsevctl reads them from a real KVM at both levels."""

from xml.etree import ElementTree

import pytest

from lab.guests import MECHANISMS, l2
from nesting import ranges

HYPERCALLS = 1000
SECONDS = 10


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_qemu_and_kvm_report_what_was_asked_for(l1, l2s, mechanism):
    for guest in l2s[mechanism]:
        shown = guest.show()
        reported = {row["name"]: row["reported"] for row in shown["effect"]}
        assert {row["status"] for row in shown["effect"]} == {"same"} and not shown["differs"]
        assert (reported["mechanism"], reported["variant"]) == (mechanism, l1.variant)
        policy = ElementTree.fromstring(l1.read(f"virsh dumpxml {guest.name}")).findtext("launchSecurity/policy")
        assert reported.get("policy") == (hex(int(policy, 16)) if mechanism == "virtualization" else None)
        if (l1.variant, mechanism) == ("sev-snp", "passthrough"):
            assert reported["addresses"] == ", ".join(f"{(end - start) >> 20} MiB at {start:#x}"
                                                      for start, end in ranges(guest))


def exits_during_hypercalls(host, wanted, guest):
    """The guest makes them a moment after the count has begun."""
    guest.sh(f"(sleep 4; hypercalls make {HYPERCALLS}) >/dev/null 2>&1 &")
    result = host.json(f"exits {wanted} --interval {SECONDS}")
    [counted] = result["guests"]
    assert (result["source"], result["emulated"], result["warnings"]) == ("tracepoints", True, [])
    return counted["exits"], {item["reason"].removeprefix("vmgexit/"): item for item in counted["reasons"]}


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_l1_counts_the_exits_of_one_guest_by_reason(l1, l2s, mechanism):
    guest, neighbour = l2s[mechanism]
    total, reasons = exits_during_hypercalls(l1, guest.name, guest)
    assert total >= reasons["hypercall"]["exits"] >= HYPERCALLS
    assert "hypercall" not in exits_during_hypercalls(l1, neighbour.name, guest)[1]


def test_l0_counts_those_of_an_l1_and_tells_which_came_from_its_guests(l0, l1, l2s):
    total, reasons = exits_during_hypercalls(l0, l1.pid, l2s["passthrough"][0])
    assert total >= 2 * HYPERCALLS
    assert sum(item["nested"] for item in reasons.values()) >= HYPERCALLS


def test_a_guest_that_requires_gmet_is_told_who_lacks_it(l1):
    guest = l2(l1, "passthrough")
    guest.xml.write_text(guest.xml.read_text().replace("</model>", "</model><feature policy='require' name='gmet'/>"))
    complaint = guest.create(expect=3).stderr
    assert "gmet" in complaint and "kernel" in complaint
