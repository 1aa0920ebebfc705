# SPDX-License-Identifier: LGPL-2.1-or-later
"""Secrets that guests make up, and searches for them in the physical memory of the levels below."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from .common import LabError
from .guests import MECHANISMS, Guest
from .hosts import L1, Host

# For each owner of a secret, whether each level below it can read that.
Table = dict[str, dict[str, bool]]
# For each level that has searched, whether it found what was sought, by its kind and owner.
Round = dict[str, dict[tuple[str, str], bool]]
ROUNDS_MAX = 3


class Secret:
    """A page in a guest or a host that starts with 32 random bytes."""

    def __init__(self, owner: Guest | Host, name: str) -> None:
        self.owner, self.file = owner, f"/tmp/{name}"
        self.inverted, address = owner.read(f"rm -f {self.file}; keep-secret {self.file}").split()
        self.gpa = int(address, 16)

    def bytes(self) -> bytes:
        return b"".join((~int(word, 16) % 2**64).to_bytes(8, "little") for word in re.findall("." * 16, self.inverted))

    def is_intact(self) -> bool:
        digest = self.owner.read(f"head -c 32 {self.file} | sha256sum").split()[0]
        return digest == hashlib.sha256(self.bytes()).hexdigest()

    def leave_in_shared_page(self) -> None:
        """Writes it to the null console, which leaves a copy in a bounce buffer and none outside the owner."""
        self.owner.read(f"exec 3<>{self.owner.null_console}; stty raw <&3; cat {self.file} >&3")

    def send_to_disk(self) -> None:
        assert isinstance(self.owner, Guest)
        self.owner.read(f"dd if={self.file} of={self.owner.disk_device} bs=4096 conv=fsync")


def count_in_memory(host: Host, *inverted: str) -> list[int]:
    return [int(word) for word in host.read("find-secrets " + " ".join(inverted)).split()]


@contextmanager
def held_in_registers(guest: Guest) -> Iterator[str]:
    """Stops the guest while its last vCPU has a secret in its registers, and gives that secret inverted."""
    inverted, pid = guest.sh(f"taskset -c {guest.vcpus - 1} hold-secret").split()
    guest.machine.sh(f"virsh suspend {guest.name}")
    yield inverted
    guest.machine.sh(f"virsh resume {guest.name}")
    # This fails if the holder has not lasted.
    guest.sh(f"kill {pid}")


@dataclass
class Findings:
    memory: Table
    registers: Table


def search(host: Host, sought: dict[tuple[str, str], str]) -> dict[tuple[str, str], bool]:
    """`sought` has inverted secrets by kind and owner."""
    return {key: count > 0 for key, count in zip(sought, count_in_memory(host, *sought.values()), strict=True)}


def search_both(l1: L1, markers: dict[str, Secret], in_memory: dict[tuple[str, str], str],
                holders: dict[str, Guest]) -> Round:
    """`holders` are the guests that also keep a secret in their registers."""
    if "virtualization" in markers:
        markers["virtualization"].leave_in_shared_page()
    # It has no shared page of its own. On the way to the disk, L1 puts this in one.
    markers["passthrough"].send_to_disk()

    with ExitStack() as stack:
        sought = in_memory | {("registers", name): stack.enter_context(held_in_registers(guest))
                              for name, guest in holders.items()}
        # Last, since each script that L1 runs passes through the same bounce buffers.
        markers["l1"].leave_in_shared_page()
        of_guests = {key: value for key, value in sought.items() if key[1] in MECHANISMS}
        found = {"l0": search(l1.l0, sought),
                 "l1": dict(zip(of_guests, l1.find_in_guests(of_guests.values()), strict=True))}
    return found


def missed_markers(found: Round) -> list[str]:
    return [f"{level.upper()}'s search missed the marker of '{owner}'" for level, results in found.items()
            for (kind, owner), is_there in results.items() if kind == "marker" and not is_there]


def survey(l1: L1, guests: dict[str, Guest], registers: bool) -> Findings:
    """Who can read whom. `guests` has one of each mechanism that L1 offers, and "control" in L0."""
    owners: dict[str, Guest | Host] = {"l1": l1, **guests}
    secrets = {name: Secret(owner, "secret") for name, owner in owners.items()}
    markers = {name: Secret(owner, "marker") for name, owner in owners.items() if name != "control"}
    sought = {(kind, name): secret.inverted
              for kind, group in (("memory", secrets), ("marker", markers)) for name, secret in group.items()}

    # A marker lasts only until other I/O takes its place in a bounce buffer. A secret counts in whichever round.
    rounds: list[Round] = []
    while not rounds or missed_markers(rounds[-1]):
        if len(rounds) == ROUNDS_MAX:
            raise LabError(f"{missed_markers(rounds[-1])[0]}, so it proves nothing")
        rounds.append(search_both(l1, markers, sought, guests if registers else {}))

    for name, secret in secrets.items():
        if not secret.is_intact():
            raise LabError(f"'{name}' has lost its secret, so the search proves nothing")

    def table(kind: str) -> Table:
        return {name: {level: any(found[level][kind, name] for found in rounds)
                       for level, results in rounds[0].items() if (kind, name) in results}
                for name in owners if (kind, name) in rounds[0]["l0"]}

    return Findings(table("memory"), table("registers"))
