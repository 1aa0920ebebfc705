# SPDX-License-Identifier: LGPL-2.1-or-later
"""./dev lab-demo: who can read whose memory."""

import json
from pathlib import Path

from .common import LabError, say
from .guests import MECHANISMS, SMALL_FIRMWARE, Guest, l2
from .hosts import L0, L1
from .search import Findings, Table, survey
from .xen_l1 import DomU, XenL1

LABELS = {"l1": "L1", "virtualization": "L2, virtualization", "passthrough": "L2, passthrough",
          "control": "Unencrypted control"}


def control_guest(l0: L0) -> Guest:
    return Guest(l0, None, memory=96, vcpus=1, plain_firmware=SMALL_FIRMWARE)


def start_guests(l1: L1) -> dict[str, Guest]:
    guests = {**{name: l2(l1, name, vcpus=1) for name in MECHANISMS}, "control": control_guest(l1.l0)}
    say("booting an unencrypted control guest in L0, and an encrypted L1 with libvirtd and nsevd")
    guests["control"].create()
    l1.sh("true")
    say("in L1: 'nsevctl create' for a guest that distrusts L1")
    guests["virtualization"].create()
    # Guests that boot together spend their turns on timer ticks.
    guests["virtualization"].await_shell()
    say("in L1: 'virsh define' and 'virsh start' for a guest that trusts L1")
    guests["passthrough"].create_with_virsh()
    return {name: guest.await_shell() for name, guest in guests.items()}


def start_xen_guests(l1: XenL1) -> dict[str, Guest]:
    guests = {"passthrough": DomU(l1), "control": control_guest(l1.l0)}
    say("booting an unencrypted control guest in L0, and an encrypted Xen with libvirtd and nsevd in its dom0")
    guests["control"].create()
    l1.sh("true")
    say("in dom0: 'virsh define' and 'virsh start' for a paravirtualized guest")
    guests["passthrough"].create_with_virsh()
    return {name: guest.await_shell() for name, guest in guests.items()}


def surprises(findings: Findings, guests: dict[str, Guest]) -> list[str]:
    """Where the searches contradict what nsevd says of its guests, or what L1 and the control are."""
    claims = {name: guests[name].show()["protection"] for name in MECHANISMS if name in guests}
    for name, protected in ("l1", True), ("control", False):
        claims[name] = dict.fromkeys(("memory", "registers"), {"l0": protected})
    return [f"{level.upper()} {'can' if readable else 'cannot'} read the {kind} of '{name}'"
            for kind, table in (("memory", findings.memory), ("registers", findings.registers))
            for name, row in table.items() for level, readable in row.items() if readable == claims[name][kind][level]]


def print_table(title: str, table: Table) -> None:
    words = {True: "READS IT", False: "finds nothing", None: "-"}
    rows = [(title, "L0", "L1"),
            *((f"  {LABELS[name]}", words[row["l0"]], words[row.get("l1")]) for name, row in table.items())]
    print("".join(f"{label:30}{l0:16}{l1}\n" for label, l0, l1 in rows))


def print_findings(variant: str, findings: Findings) -> None:
    print(f"\nL0 and L1 each searched all of their physical memory, under {variant.upper()}.\n")
    print_table("A secret in the memory of", findings.memory)
    if findings.registers:
        print_table("A secret in the registers of", findings.registers)
    print("Each search did find a marker that the same guest had let into a shared page.\n"
          "The machine is emulated: this shows the mechanisms at work, and hides nothing from the real host.")


def run(hypervisor: str, variant: str, state: Path, seconds: int, as_json: bool) -> None:
    """Xen needs nothing of L0, which then runs Debian's own kernel and QEMU."""
    with L0(state, variant, stock=hypervisor == "xen", seconds=seconds) as l0:
        say(f"booting an emulated {variant} machine; all this takes some minutes")
        l1 = XenL1(l0) if hypervisor == "xen" else L1(l0)
        guests = start_xen_guests(l1) if isinstance(l1, XenL1) else start_guests(l1)
        say("each makes up a secret, and L0 and L1 search for them")
        findings = survey(l1, guests, registers=variant != "sev")
        unexpected = surprises(findings, guests)

    if as_json:
        print(json.dumps({"variant": variant, "emulated": True, "readable": findings.memory,
                          **({"registers_readable": findings.registers} if findings.registers else {})}, indent=2))
    else:
        print_findings(variant, findings)
    if unexpected:
        raise LabError(f"that is not as it should be: {'; '.join(unexpected)}")
