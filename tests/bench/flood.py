# SPDX-License-Identifier: LGPL-2.1-or-later
"""Times the hook on an idle host and on a flooded one, by turns."""

import os
import statistics
import subprocess
import tempfile
import time

from flooding import flood, peak_resident_mib, reserve_many
from harness import BIN, TOP, Sandbox, domain

TURNS, SAMPLES = 5, 400


def time_hooks(sandbox, xml):
    """Each `prepare` admits the guest, and commits its claim."""
    def hook(operation):
        subprocess.run([BIN / "nsev-hook", "guest", operation, "begin", "-"], input=xml, check=True)

    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.chroot(f"/proc/{sandbox.holder}/root")
            for _ in range(SAMPLES):
                begun = time.perf_counter()
                hook("prepare")
                os.write(writer, f"{(time.perf_counter() - begun) * 1000}\n".encode())
                hook("release")
                time.sleep(0.005)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as lines:
        samples = list(map(float, lines))
    os.waitpid(child, 0)
    assert len(samples) == SAMPLES
    return samples


def p99(samples):
    return statistics.quantiles(samples, n=100)[98]


def main():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as first, tempfile.TemporaryDirectory(dir="/var/tmp") as second:
        facts = TOP / "tests/bench/host.json"
        with Sandbox(first, facts) as idle, Sandbox(second, facts) as busy:
            reserve_many(busy, 10000)
            xml = idle.nsevctl("render", "-", stdin=domain(uuid="6b1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9")).stdout.encode()
            quiet, flooded, beside = [], [], []
            for _ in range(TURNS):
                quiet += time_hooks(idle, xml)
                with flood(busy):
                    flooded += time_hooks(busy, xml)
                # This host gets none of the calls, and only shares the CPUs with them.
                with flood(busy):
                    beside += time_hooks(idle, xml)
            print("p99 of the hook with 10,000 live and a flood of calls, against an idle host", "ms", p99(flooded),
                  p99(quiet), "3x at most", sep="\t")
            print("The same, against an idle host that shares its CPUs with the flood", "ms", p99(flooded),
                  p99(beside), "-", sep="\t")
            print("Peak resident memory in that flood", "MiB", peak_resident_mib(busy), "-", "under 64", sep="\t")


main()
