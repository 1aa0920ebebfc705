# SPDX-License-Identifier: LGPL-2.1-or-later
"""Builds xen/pv-probe.c, and reads what it prints."""

import re
import struct
from pathlib import Path

from harness import run
from lab import encryption, xen

DONE = r"<done=\w+>"
REPORT = r"<([^<=]+)=(\w+)>"
# The flag for encrypted memory, and the C-bit.
ENCRYPTION_LEAF = 0x100 | encryption.CBIT


def build(directory):
    run("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-nostdlib", "-static", "-fno-pie",
        "-mno-red-zone", "-mgeneral-regs-only", "-fno-stack-protector", "-isystem", xen.for_the_lab() / "public",
        "-Wl,--entry=start", "-o", directory / "pv-probe", Path(__file__).parent / "xen/pv-probe.c")
    return directory / "pv-probe"


def build_for_dom0(directory):
    """Behind as much of a bzImage's header as nsev-xen-image and Xen read."""
    program, header = build(directory).read_bytes(), bytearray(1024)
    header[0x1f1] = 1
    struct.pack_into("<4sH", header, 0x202, b"HdrS", 0x20c)
    struct.pack_into("<H", header, 0x236, 1 << 13)
    struct.pack_into("<II", header, 0x248, 0, len(program))
    (directory / "pv-probe.bzimage").write_bytes(header + program)
    return directory / "pv-probe.bzimage"


def results(output):
    return {name: int(value, 16) for name, value in re.findall(REPORT, output) if name not in ("secret", "marker")}


def secret(output, wanted):
    """Inverted, as a search takes it."""
    return "".join(value for name, value in re.findall(REPORT, output) if name == wanted)
