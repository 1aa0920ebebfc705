# SPDX-License-Identifier: LGPL-2.1-or-later
"""The command that runs something in the emulated machine: nsev-lab, and ./dev lab."""

import argparse
import fcntl
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import l1, machine, own_builds
from .common import VARIANTS, LabError, say

NSEVD_FILES = ("policy", "settings")
DESCRIPTION = "Run a shell or COMMAND on an emulated AMD SEV host."


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_options(parser: argparse.ArgumentParser, level: str) -> None:
    add = parser.add_argument
    add("--variant", choices=VARIANTS, required=True, help="the strongest variant that the CPU has")
    add("--cpu", choices=machine.MODELS, default=machine.usual_model(), help="its model (default: %(default)s)")
    add("--level", choices=("l0", "l1"), default=level,
        help="run on the host itself, or in an encrypted guest of it (default: %(default)s)")
    add("--stock", action="store_true", help="use Debian's own kernel and QEMU there, without nested SEV")
    add("--kernel", metavar="FILE", type=Path, help="boot this bzImage there")
    add("--modules", metavar="DIR", type=Path, help="its modules, if they are not found by themselves")
    add("--qemu", metavar="FILE", type=Path, help="use this program there as qemu-system-x86_64")
    add("--firmware", metavar="FILE", type=Path, help=f"use this image there as {l1.FIRMWARE}")
    add("--gdb", metavar="PORT", type=positive, help="wait for gdb on this port of 127.0.0.1 before starting")
    add("--bare", action="store_true", help="start neither libvirtd nor nsevd")
    for name in NSEVD_FILES:
        add(f"--{name}", metavar="FILE", type=Path, help=f"nsevd's {name}")
    add("--state", metavar="DIR", type=Path, help="keep the logs here; it is /lab inside")
    add("--time-limit", metavar="SECONDS", type=int, help="stop the machine after this long")
    add("command", metavar="-- COMMAND", nargs="*")
    parser.set_defaults(run=run, parser=parser)


@contextmanager
def state_directory(options: argparse.Namespace) -> Iterator[Path]:
    with ExitStack() as stack:
        state = (options.state or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nsev-lab.")))).resolve()
        try:
            state.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context((state / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            options.parser.error(f"another machine is using {state}; give this one its own --state")
        except OSError as error:
            options.parser.error(f"cannot write to {state}: {error.strerror}; give another --state")
        yield state


def check_port(options: argparse.Namespace) -> None:
    try:
        socket.create_server(("127.0.0.1", options.gdb)).close()
    except (OSError, OverflowError) as error:
        options.parser.error(f"cannot listen on port {options.gdb}: {error}; give --gdb another")


def describe(options: argparse.Namespace, state: Path) -> machine.Machine:
    host = machine.Machine(options.variant, options.stock, state, options.command, bare=options.bare,
                           seconds=options.time_limit, model=options.cpu, gdb_port=options.gdb)
    for name in NSEVD_FILES:
        if file := getattr(options, name):
            try:
                (state / f"{name}.json").write_bytes(file.read_bytes())
            except OSError as error:
                options.parser.error(f"cannot read {file}: {error.strerror}")
            host.nsevd_options += [f"--{name}", f"/lab/{name}.json"]
    try:
        host.own_firmware = options.firmware and own_builds.firmware(options.firmware, state)
        host.own_qemu = options.qemu and own_builds.qemu(options.qemu, state)
        host.own_kernel = options.kernel and own_builds.kernel(options.kernel, options.modules, state)
    except LabError as error:
        options.parser.exit(2, f"lab: {error}\n")
    return host


def run(options: argparse.Namespace) -> int:
    if options.modules and not options.kernel:
        options.parser.error("--modules are those of a --kernel; give that too")
    if options.gdb:
        check_port(options)
    if not options.command and not (sys.stdin and sys.stdin.isatty()):
        options.command = ["bash"]

    with state_directory(options) as state:
        host = describe(options, state)
        if options.gdb:
            say(f"the machine waits for gdb's 'target remote 127.0.0.1:{options.gdb}'")
        status = (l1.run if options.level == "l1" else machine.run)(host)
    return status


def main(parser: argparse.ArgumentParser) -> int:
    # As an exception, so that the machine is stopped and its files are removed.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))

    options = parser.parse_args()
    try:
        return int(options.run(options))
    except LabError as error:
        say(str(error))
        return 1
