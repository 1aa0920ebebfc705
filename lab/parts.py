# SPDX-License-Identifier: LGPL-2.1-or-later
"""What the emulated machine is made of. A checkout builds each part when it is needed, and nsev-lab has them all."""

from collections.abc import Callable
from pathlib import Path

from . import factory, images, linux, ovmf, qemu
from .common import TOP

PACKAGED = TOP / "parts"

BUILDERS: dict[str, Callable[[], Path]] = {
    "emulator": qemu.emulator, "qemu": qemu.shipped, "root.img": images.root_image, "bin": images.programs,
    "OVMF.amdsev.fd": ovmf.amdsev, "milan-chip": lambda: factory.chip("milan"),
    "genoa-chip": lambda: factory.chip("genoa"),
    "kernel": linux.lab_kernel, "stock-kernel": linux.stock_kernel,
    "host-vmlinuz": lambda: linux.lab_kernel() / "vmlinuz",
    "host-initrd": lambda: images.initrd(linux.lab_kernel(), "host"),
    "guest-initrd": lambda: images.initrd(linux.lab_kernel(), "guest"),
    "stock-host-initrd": lambda: images.initrd(linux.stock_kernel(), "host"),
    "stock-guest-initrd": lambda: images.initrd(linux.stock_kernel(), "guest"),
}
# What takes their place with NSEV_LAB_CHECKS=1.
CHECKED: dict[str, Callable[[], Path]] = {
    "host-vmlinuz": lambda: linux.lab_kernel(checked=True) / "vmlinuz",
    "host-initrd": lambda: images.initrd(linux.lab_kernel(checked=True), "host"),
}


def get(name: str) -> Path:
    if PACKAGED.exists():
        return PACKAGED / name
    return (BUILDERS | CHECKED if linux.hosts_are_checked() else BUILDERS)[name]()


def build_all() -> None:
    for name in BUILDERS:
        get(name)
