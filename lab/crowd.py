# SPDX-License-Identifier: LGPL-2.1-or-later
"""Many small L2s of both mechanisms in one L1, some of which are replaced: what each costs, and what is left over."""

import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .common import LabError, say, wait_until
from .guests import BOOT_SECONDS, LAB_KERNEL, MECHANISMS, Guest, l2
from .hosts import L0, L1, Host
from .l1 import LOW_MEMORY_MIB, Resources

GUEST_MIB = {"virtualization": 192, "passthrough": 128}
# For each guest's QEMU, and for L0 beside its L1.
OVERHEAD_MIB, L0_OWN_MIB = 128, 1536
MACHINE_SECONDS = 4 * 3600
SETTLE_SECONDS = 120

WORK = "hypercalls make 500; dd if=/dev/zero of=/dev/vda bs=64k count=16 oflag=direct"
# Only an SNP guest with its own key has this, and each report takes the Secure Processor.
REPORTS = """cd /sys/kernel/config/tsm/report; mkdir -p crowd
for i in 1 2 3 4; do head -c 64 /dev/urandom >crowd/inblob; cat crowd/outblob; done"""


@dataclass
class Level:
    """What was seen with so many guests running."""
    size: int
    # L0's exits for one guest, as a mean of both mechanisms: "start", "work" and "end".
    exits: Counter[str] = field(default_factory=Counter)
    # The Secure Processor's "commands", "waits" and "wait_ns" during that, as L0 and as L1 count them.
    queues: dict[str, Counter[str]] = field(default_factory=lambda: {"L0": Counter(), "L1": Counter()})
    asids: int = 0
    # In the real RMP, of guests with their own keys.
    rmp_pages: int = 0


def queue(host: Host) -> Counter[str]:
    names = ("commands", "waits", "wait_ns")
    values = host.read(f"cd /sys/kernel/debug/sev; cat {' '.join(names)}").split()
    return Counter(dict(zip(names, map(int, values))))


class Crowd:
    def __init__(self, l1: L1) -> None:
        self.l0, self.l1 = l1.l0, l1
        self.guests: dict[str, list[Guest]] = {mechanism: [] for mechanism in MECHANISMS}

    def everyone(self) -> list[Guest]:
        return [guest for guests in self.guests.values() for guest in guests]

    def start(self, mechanism: str) -> None:
        guest = l2(self.l1, mechanism, kernel=LAB_KERNEL, memory=GUEST_MIB[mechanism], vcpus=1)
        self.guests[mechanism].append(guest)
        guest.create()
        # Unlike await_shell, this causes no exits.
        wait_until(guest.has_booted, BOOT_SECONDS)
        guest.await_shell()

    def end(self, mechanism: str) -> None:
        self.l1.sh(f"nsevctl delete --force {self.guests[mechanism].pop(0).name}")

    def work(self) -> None:
        """All at once."""
        lines = []
        for mechanism, guests in self.guests.items():
            reports = REPORTS if (self.l1.variant, mechanism) == ("sev-snp", "virtualization") else ""
            script = shlex.quote(f"(set -e; {WORK}\n{reports}\n) >/dev/null 2>&1 </dev/null; echo $?; exit")
            lines += [f"{{ echo {script} >&0; cat; }} <>/dev/tcp/10.0.0.{guest.number}/23 &" for guest in guests]
        statuses = self.l1.read("\n".join([*lines, "wait"])).split()
        if statuses != ["0"] * len(lines):
            raise LabError(f"the guests' work ended with {statuses}")

    @contextmanager
    def counted(self, level: Level, what: str, shares: int) -> Iterator[None]:
        queues, before = [queue(host) for host in (self.l0, self.l1)], self.l1.exits()
        yield
        level.exits[what] += (self.l1.exits() - before) // shares
        for total, host, earlier in zip(level.queues.values(), (self.l0, self.l1), queues):
            total.update(queue(host) - earlier)

    def holdings(self) -> tuple[int, int]:
        """The real ASIDs that L2s are using, and their pages in the real RMP."""
        quota = self.l1.real_asids()[1]
        return sum(quota.values()), sum(pages for owner, pages in self.l0.rmp_owners().items() if owner in quota)

    def observe(self, level: Level, mechanisms: list[str]) -> None:
        """Replaces the oldest guest of each mechanism, and has all of them work."""
        for mechanism in mechanisms:
            with self.counted(level, "end", len(MECHANISMS)):
                self.end(mechanism)
            with self.counted(level, "start", len(MECHANISMS)):
                self.start(mechanism)
        with self.counted(level, "work", max(level.size, len(MECHANISMS))):
            self.work()
        level.asids, level.rmp_pages = max((level.asids, level.rmp_pages), self.holdings())

    def measure(self, size: int) -> Level:
        """`size` is 1, for which each mechanism takes a turn alone, or even. It only grows from call to call."""
        level = Level(size)
        for mechanism in MECHANISMS:
            while len(self.guests[mechanism]) < max(size // 2, 1):
                self.start(mechanism)
                say(f"guests running: {len(self.everyone())}")
            if size == 1:
                self.observe(level, [mechanism])
                self.end(mechanism)
        if size > 1:
            self.observe(level, list(MECHANISMS))
        say(str(level))
        return level

    def leftovers(self) -> dict[str, int]:
        """Ends all guests. Returns how much of each thing is still held, which should be nothing."""
        for mechanism, guests in self.guests.items():
            while guests:
                self.end(mechanism)
        wait_until(lambda: self.holdings() == (0, 0), SETTLE_SECONDS, 1)
        asids, pages = self.holdings()
        return {"real ASIDs": asids, "RMP pages": pages,
                "VMs in L1's KVM": int(self.l1.read("find /sys/kernel/debug/kvm -maxdepth 1 -name '*-*' | wc -l")),
                **{f"nsevd's {pool['name']}": pool["used"] for pool in self.l1.json("capacity")["pools"]}}


@contextmanager
def room_for(most: int, variant: str, state: Path) -> Iterator[Crowd]:
    """A machine and an L1 that are large enough for `most` guests."""
    each = max(most // 2, 1)
    window = each * GUEST_MIB["passthrough"]
    memory = LOW_MEMORY_MIB + window + each * (GUEST_MIB["virtualization"] + 2 * OVERHEAD_MIB)
    with L0(state, variant, bare=True, seconds=MACHINE_SECONDS, memory_mib=memory + L0_OWN_MIB, asids=each + 1) as l0:
        with L1(l0, Resources(memory, window_mib=window, asids=each)) as l1:
            yield Crowd(l1)
