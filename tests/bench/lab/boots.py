# SPDX-License-Identifier: LGPL-2.1-or-later
"""Prints the rows of ./dev bench lab."""

import statistics
import tempfile
import time
from pathlib import Path

from lab import machine
from lab.common import VARIANTS
from lab_harness import Guest, Machine

ROUNDS = 3
THREE_LEVELS = f"{Path(__file__).with_name('three-levels')} >/dev/null"


def seconds(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def by_turns(action, subjects):
    """The median time for each subject."""
    rounds = [[action(subject) for subject in subjects] for _ in range(ROUNDS)]
    return map(statistics.median, zip(*rounds))


def guest_boots():
    def boot(variant):
        with Guest(host, variant) as guest:
            return seconds(lambda: guest.create() and guest.await_shell())

    with tempfile.TemporaryDirectory() as state, Machine(state, "sev-snp", "--stock") as host:
        plain, *encrypted = by_turns(boot, [None, *VARIANTS])
    for variant, figure in zip(VARIANTS, encrypted):
        print(f"Booting a guest on {variant}, against an unencrypted one\ts\t{figure}\t{plain}\t3x at most")


def three_levels():
    def boot(baseline):
        with tempfile.TemporaryDirectory() as state:
            host = machine.Machine("sev", False, Path(state), ["sh", "-c", THREE_LEVELS], bare=True, seconds=900,
                                   baseline=baseline)
            # This builds whatever is missing, which is no part of the boot.
            machine.machine_arguments(host)
            statuses = []
            figure = seconds(lambda: statuses.append(machine.run(host)))
            assert statuses == [0], "L2 did not boot"
            return figure

    ours, debians = by_turns(boot, [False, True])
    print(f"Booting three unencrypted levels, against Debian's QEMU as the machine\ts\t{ours}\t{debians}\t-")


guest_boots()
three_levels()
