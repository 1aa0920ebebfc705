# SPDX-License-Identifier: LGPL-2.1-or-later
"""Our QEMU sleeps through an HPET timer that raises no interrupt, and a guest cannot tell."""

import random
import subprocess
from contextlib import contextmanager

from lab import qemu
from lab.guests import SMALL_FIRMWARE

CONFIG, COUNTER, TIMER_CONFIG, COMPARATOR = (0xfed00000 + offset for offset in (0x10, 0xf0, 0x100, 0x108))
LEVEL, INTERRUPT, PERIODIC, SET_VALUE, NARROW = 0x2, 0x4, 0x8, 0x40, 0x100
TICK_NS, SECOND_NS = 10, 10**9


@contextmanager
def machine():
    """Gives a function that runs a qtest command and returns its number, if any. Only commands move the clock."""
    def ask(*words):
        print(*words, file=process.stdin, flush=True)
        status, *numbers = process.stdout.readline().split()
        assert status == "OK"
        return int(numbers[0], 0) if numbers else None

    command = ["env", f"QEMU_MODULE_DIR={qemu.shipped() / 'modules'}", qemu.program(),
               "-nodefaults", "-display", "none", "-machine", "q35,pit=off",
               "-bios", SMALL_FIRMWARE, "-accel", "qtest", "-qtest", "stdio", "-qtest-log", "none"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield ask
        finally:
            process.kill()


def start_periodic(ask, flags, ticks):
    ask("writel", TIMER_CONFIG, PERIODIC | SET_VALUE | flags)
    ask("writeq", COMPARATOR, ask("readq", COUNTER) + ticks)
    ask("writeq", COMPARATOR, ticks)
    ask("writel", CONFIG, 1)


def wakeups_in_a_second(flags):
    with machine() as ask:
        # Without a next timer to step to, the clock would refuse to move.
        ask("writeq", COMPARATOR + 0x20, SECOND_NS // TICK_NS)
        start_periodic(ask, flags, SECOND_NS // TICK_NS // 100)
        count = 0
        while ask("clock_step") < SECOND_NS:
            count += 1
        return count


def test_only_a_timer_that_can_be_heard_wakes_qemu():
    assert wakeups_in_a_second(NARROW) == 1
    assert min(wakeups_in_a_second(NARROW | flag) for flag in (INTERRUPT, LEVEL)) >= 99


def test_a_silent_timers_comparator_is_right_after_a_day():
    day, ticks = 24 * 3600 * SECOND_NS, 12347
    with machine() as ask:
        start_periodic(ask, 0, ticks)
        ask("clock_step", day)
        assert ask("readq", COMPARATOR) == (day // TICK_NS // ticks + 1) * ticks


def comparators(usual_flags):
    """As a guest reads them while it changes the timer at random."""
    dice, seen = random.Random(1), []
    with machine() as ask:
        for _ in range(100):
            flags = usual_flags | dice.choice([0, NARROW])
            start_periodic(ask, flags, dice.randrange(10**6, 10**8))
            for _ in range(10):
                ask("clock_step", dice.randrange(5 * SECOND_NS))
                ask(*dice.choice([
                    ("writel", TIMER_CONFIG, PERIODIC | flags | dice.choice([0, 0, INTERRUPT, LEVEL])),
                    ("writel", CONFIG, dice.choice([0, 1, 1])),
                    ("writeq", COMPARATOR, dice.randrange(10**6, 10**8)),
                    ("readq", COUNTER)]))
                ask("clock_step", dice.randrange(5 * SECOND_NS))
                seen.append(ask("readq", COMPARATOR))
    return seen


def test_a_silent_timer_counts_as_one_that_interrupts():
    awake = comparators(INTERRUPT)
    assert len(set(awake)) > len(awake) // 2
    assert comparators(0) == awake
