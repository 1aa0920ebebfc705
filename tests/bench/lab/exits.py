# SPDX-License-Identifier: LGPL-2.1-or-later
"""Prints the rows of ./dev bench lab-exits-VARIANT: what nested SEV costs L0, beside unencrypted nesting."""

import shutil
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from lab.common import wait_until
from lab.experiments import guest_disk
from lab.guests import BOOT_SECONDS, MECHANISMS, NULL_CONSOLE, SMALL_FIRMWARE, STOCK_FIRMWARE, Guest, l2
from lab.hosts import L0, L1
from lab.l1 import Resources

RUNS = 3
MEMORY_MIB = 256
HYPERCALLS, REQUESTS = 5000, 300
TRACES = {"TLB flushes": "svm_tlb_flush", "cache flushes": "sev_cache_wbinvd"}
# Each one's script, and how many operations that is.
WORKLOADS = {"A copy of memory": ("copy-memory 32 4", 1),
             "A disk read": (f"dd if=/dev/vda of=/dev/null iflag=direct bs=4k count={REQUESTS}", REQUESTS),
             "A network round trip": (f"ping -q -A -c {REQUESTS} 10.0.0.1", REQUESTS)}
# A workload, what is counted, and the target, by mechanism where they differ.
ROWS = [("An L2 boot", "exits", "1.5x at most"), ("An L2 boot", "TLB flushes", "-"),
        ("An L2's boot and end", "cache flushes", "-"), ("An L2 hypercall", "exits", "under 2.1"),
        ("An L2 hypercall", "TLB flushes", {"virtualization": "under 0.1"}),
        ("A copy of memory", "exits", {"passthrough": "1x at most"}),
        ("A disk read", "exits", "1x at most"), ("A network round trip", "exits", "1x at most")]


def cost(l1, action):
    l1.l0.complaints()
    before = l1.exits()
    action()
    exits, log = l1.exits() - before, l1.l0.complaints()
    return Counter(exits=exits, **{unit: log.count(event) for unit, event in TRACES.items()})


def each(gross, overhead, count):
    return {unit: max(gross[unit] - overhead[unit], 0) / count for unit in gross}


def boot(guest):
    # Unlike await_shell, this asks nothing of the guest's host.
    guest.create()
    wait_until(guest.has_booted, BOOT_SECONDS)


def hypercall(l1, guest):
    """Timers bring exits too, so those of spinning for as long are taken off."""
    cycles = []
    gross = cost(l1, lambda: cycles.append(guest.sh(f"hypercalls make {HYPERCALLS}")))
    return each(gross, cost(l1, lambda: guest.sh(f"hypercalls spin {cycles[0]}")), HYPERCALLS)


def live_once(l1, guest):
    """The costs of each workload."""
    shutil.copy(guest_disk(), guest.disk)
    # This waits for L1's own boot, which is no part of the figure.
    l1.sh("true")
    costs = {"An L2 boot": cost(l1, lambda: boot(guest))}
    # The first script in a guest makes both it and L1 touch memory that is new to them.
    guest.await_shell().sh("tar -x -C / -f /dev/vda; hypercalls make 1")
    costs["An L2 hypercall"] = hypercall(l1, guest)
    nothing = cost(l1, lambda: guest.sh(":"))
    for name, (script, count) in WORKLOADS.items():
        costs[name] = each(cost(l1, lambda: guest.sh(script)), nothing, count)
    costs["An L2's boot and end"] = costs["An L2 boot"] + cost(l1, guest.destroy)
    print(f"{guest.kernel} under {guest.variant or 'no encryption'}:", costs, file=sys.stderr)
    return costs


def plain_like(model, host, mechanism):
    firmware = {"virtualization": STOCK_FIRMWARE, "passthrough": SMALL_FIRMWARE}[mechanism]
    return Guest(host, None, kernel=model.kernel, memory=model.memory, vcpus=model.vcpus, devices=NULL_CONSOLE,
                 plain_firmware=firmware)


def main(variant):
    runs, models = {}, {}
    with tempfile.TemporaryDirectory() as state, L0(Path(state), variant, bare=True, model="genoa", counted_time=True,
                                                    traces=list(TRACES.values())) as l0:
        with L1(l0) as l1:
            for mechanism in MECHANISMS:
                guests = [l2(l1, mechanism, memory=MEMORY_MIB) for _ in range(RUNS)]
                runs[mechanism], models[mechanism] = [live_once(l1, guest) for guest in guests], guests[0]
        with L1(l0, Resources(encrypted=False)) as l1:
            plain = {mechanism: [live_once(l1, plain_like(model, l1, mechanism)) for _ in range(RUNS)]
                     for mechanism, model in models.items()}

    for workload, unit, targets in ROWS:
        for mechanism in MECHANISMS:
            ours, theirs = (sorted(run[workload][unit] for run in side[mechanism]) for side in (runs, plain))
            spread = "; ".join(f"{side[0]:.6g} to {side[-1]:.6g}" for side in (
                [round(figure, 2) for figure in side] for side in (ours, theirs)))
            print(f"{workload}, {mechanism} on {variant} ({spread})", unit, statistics.median(ours),
                  statistics.median(theirs), targets if isinstance(targets, str) else targets.get(mechanism, "-"),
                  sep="\t")


main(sys.argv[1].removeprefix("lab-exits-"))
