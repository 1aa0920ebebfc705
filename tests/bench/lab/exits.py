# SPDX-License-Identifier: LGPL-2.1-or-later
"""Prints the rows of ./dev bench lab-exits-VARIANT: L0's exits under nested SEV, beside unencrypted nesting."""

import sys
import tempfile
from pathlib import Path

from lab.common import wait_until
from lab.guests import BOOT_SECONDS, MECHANISMS, NULL_CONSOLE, SMALL_FIRMWARE, STOCK_FIRMWARE, Guest, l2
from lab.hosts import L0, L1
from lab.l1 import Resources

HYPERCALLS = 5000


def boot(guest):
    # Unlike await_shell, this asks nothing of the guest's host.
    guest.create()
    wait_until(guest.has_booted, BOOT_SECONDS)


def exits_per_hypercall(l1, guest):
    """Timers bring exits too, so those of spinning for as long are taken off."""
    # The first script in a guest makes both it and L1 touch memory that is new to them.
    guest.sh("hypercalls make 1")
    start = l1.exits()
    cycles = guest.sh(f"hypercalls make {HYPERCALLS}")
    middle = l1.exits()
    guest.sh(f"hypercalls spin {cycles}")
    return ((middle - start) - (l1.exits() - middle)) / HYPERCALLS


def nested(l1, guest):
    """The exits of its boot, and of one hypercall."""
    # This waits for L1's own boot, which is no part of the figure.
    l1.sh("true")
    with guest:
        before = l1.exits()
        boot(guest)
        figures = l1.exits() - before, exits_per_hypercall(l1, guest.await_shell())
    print(f"{guest.kernel} under {guest.variant or 'no encryption'}:", *figures, file=sys.stderr)
    return figures


def like(model, host, variant=None, firmware=STOCK_FIRMWARE):
    return Guest(host, variant, kernel=model.kernel, memory=model.memory, vcpus=model.vcpus, devices=NULL_CONSOLE,
                 plain_firmware=firmware)


def single_level(l0, model):
    with like(model, l0, l0.variant) as guest:
        boot(guest)
        figure = l0.exits(guest.await_shell().pid())
    print(f"{guest.kernel} under {guest.variant}, in L0:", figure, file=sys.stderr)
    return figure


def main(variant):
    with tempfile.TemporaryDirectory() as state, L0(Path(state), variant) as l0:
        with L1(l0) as l1:
            guests = {mechanism: l2(l1, mechanism) for mechanism in MECHANISMS}
            figures = {mechanism: nested(l1, guest) for mechanism, guest in guests.items()}
        with L1(l0, Resources(encrypted=False)) as l1:
            firmware = {"virtualization": STOCK_FIRMWARE, "passthrough": SMALL_FIRMWARE}
            plain = {mechanism: nested(l1, like(guest, l1, firmware=firmware[mechanism]))
                     for mechanism, guest in guests.items()}
        alone = single_level(l0, guests["virtualization"]) if variant == "sev-snp" else None

    for mechanism in MECHANISMS:
        (figure, _), (baseline, _) = figures[mechanism], plain[mechanism]
        label = f"An L2 boot, {mechanism} on {variant}, against unencrypted nesting"
        if alone and mechanism == "virtualization":
            print(f"{label} plus a single-level SNP boot\texits\t{figure}\t{baseline + alone}\t2.5x at most")
        else:
            print(f"{label}\texits\t{figure}\t{baseline}\t1.5x at most")
    for mechanism in MECHANISMS:
        print(f"An L2 hypercall, {mechanism} on {variant}, against unencrypted nesting\texits\t"
              f"{figures[mechanism][1]}\t{plain[mechanism][1]}\tunder 2.1")


main(sys.argv[1].removeprefix("lab-exits-"))
