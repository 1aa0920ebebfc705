# SPDX-License-Identifier: LGPL-2.1-or-later
"""Prints the rows of ./dev bench lab-xen: what a guest of an encrypted Xen costs L0, beside an unencrypted Xen's."""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from lab.common import VARIANTS, wait_until
from lab.experiments import SCALES, guest_disk
from lab.guests import BOOT_SECONDS
from lab.hosts import L0
from lab.xen_l1 import DomU, XenL1

RUNS = 3
CALLS = 20_000
BUILD = (f"for i in $(seq {SCALES['small'].builds}); do ls /sources/*.c; done | "
         "xargs -n 1 -P $(nproc) tcc -o /tmp/object -c")
# The timers' exits cannot be taken off exactly.
NONE = "under 0.01"


def cost(l1, action):
    before = l1.exits()
    action()
    return l1.exits() - before


def boot(guest):
    guest.create()
    wait_until(guest.has_booted, BOOT_SECONDS, 0.05)


def each_call(l1, guest, verb):
    """Timers bring exits too, so those of spinning for as long are taken off."""
    cycles = []
    gross = cost(l1, lambda: cycles.append(guest.sh(f"hypercalls {verb} {CALLS}")))
    return max(gross - cost(l1, lambda: guest.sh(f"hypercalls spin {cycles[0]}")), 0) / CALLS


def live_once(l1):
    with DomU(l1, managed=l1.resources.encrypted, memory=256) as guest:
        shutil.copy(guest_disk(), guest.disk)
        l1.sh("true")
        costs = {"A domU's boot": cost(l1, lambda: boot(guest))}
        guest.await_shell().sh(f"tar -x -C / -f {guest.disk_device}; hypercalls make 1; {BUILD}")
        costs["A domU's build"] = cost(l1, lambda: guest.sh(BUILD))
        costs["A domU's hypercall"] = each_call(l1, guest, "make")
        costs["A domU's system call"] = each_call(l1, guest, "system-calls")
    print(f"{l1.variant if l1.resources.encrypted else 'unencrypted'}: {costs}", file=sys.stderr)
    return costs


def measure(variant, encrypted):
    """The first guest makes L0 back memory that is new to it, and does not count."""
    with (tempfile.TemporaryDirectory() as state,
          L0(Path(state), variant, stock=True, bare=True, counted_time=True) as l0,
          XenL1(l0, encrypted=encrypted) as l1):
        _, *runs = (live_once(l1) for _ in range(RUNS + 1))
    return {name: sorted(run[name] for run in runs) for name in runs[0]}


baseline = measure("sev", encrypted=False)
for variant in VARIANTS:
    for name, figures in measure(variant, encrypted=True).items():
        spread = "; ".join(f"{values[0]:.4g} to {values[-1]:.4g}" if "call" in name else f"{values[0]} to {values[-1]}"
                           for values in (figures, baseline[name]))
        target = NONE if "call" in name else "1.5x at most" if variant == "sev" else "2.5x at most"
        print(f"{name} on {variant} ({spread})", "exits", statistics.median(figures),
              0 if "call" in name else statistics.median(baseline[name]), target, sep="\t", flush=True)
