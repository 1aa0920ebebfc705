# SPDX-License-Identifier: LGPL-2.1-or-later
"""What the emulated machine is made of. A checkout builds each part when it is needed, and nsev-lab has them all."""

from collections.abc import Callable
from pathlib import Path

from . import factory, images, linux, ovmf, qemu
from .common import TOP

PACKAGED = TOP / "parts"

BUILDERS: dict[str, Callable[[], Path]] = {
    "emulator": qemu.emulator, "qemu": qemu.shipped, "root.img": images.root_image, "bin": images.programs,
    "OVMF.amdsev.fd": ovmf.amdsev, "chip": factory.chip,
    "kernel": linux.lab_kernel, "stock-kernel": linux.stock_kernel,
    "host-initrd": lambda: images.initrd(linux.host_kernel(), "host"),
    "guest-initrd": lambda: images.initrd(linux.lab_kernel(), "guest"),
    "stock-host-initrd": lambda: images.initrd(linux.stock_kernel(), "host"),
    "stock-guest-initrd": lambda: images.initrd(linux.stock_kernel(), "guest"),
}


def get(name: str) -> Path:
    return PACKAGED / name if PACKAGED.exists() else BUILDERS[name]()
