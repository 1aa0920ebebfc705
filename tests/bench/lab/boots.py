# SPDX-License-Identifier: LGPL-2.1-or-later
"""Prints the rows of ./dev bench lab-guests or lab-nesting, whichever its argument names."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from lab import machine
from lab.common import VARIANTS
from lab.guests import Guest
from lab.hosts import L0

ROUNDS = 3
THREE_LEVELS = f"{Path(__file__).with_name('three-levels')} >/dev/null"


def seconds(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def by_turns(action, subjects):
    """The median time for each subject."""
    rounds = []
    for number in range(1, ROUNDS + 1):
        rounds.append([action(subject) for subject in subjects])
        print(f"round {number} of {ROUNDS}:", *(f"{figure:.1f} s" for figure in rounds[-1]), file=sys.stderr)
    return map(statistics.median, zip(*rounds))


def guest_boots():
    def boot(variant):
        with Guest(host, variant) as guest:
            return seconds(lambda: guest.create() and guest.await_shell())

    with tempfile.TemporaryDirectory() as state, L0(Path(state), "sev-snp", stock=True) as host:
        plain, *encrypted = by_turns(boot, [None, *VARIANTS])
    for variant, figure in zip(VARIANTS, encrypted):
        print(f"Booting a guest on {variant}, against an unencrypted one\ts\t{figure}\t{plain}\t3x at most")


def three_levels():
    def boot(command):
        with tempfile.TemporaryDirectory() as state:
            host = machine.Machine("sev", False, Path(state), ["sh", "-c", command], bare=True, seconds=300)
            # This builds whatever is missing, which is no part of the boot.
            machine.machine_arguments(host)
            statuses = []
            figure = seconds(lambda: statuses.append(machine.run(host)))
            assert statuses == [0], f"{command} failed"
            return figure

    three, one = by_turns(boot, [THREE_LEVELS, "true"])
    print(f"Booting three unencrypted levels, against L0 alone\ts\t{three}\t{one}\t-")


{"lab-guests": guest_boots, "lab-nesting": three_levels}[sys.argv[1]]()
