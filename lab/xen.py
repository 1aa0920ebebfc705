# SPDX-License-Identifier: LGPL-2.1-or-later
"""Debian 13's Xen with our patches, which let it be an encrypted L1."""

import re
import shutil
import struct
import tempfile
from pathlib import Path

from . import cache, debian
from .common import JOBS, TOP, LabError, output
from .series import Series

CONFIGURATION = TOP / "lab/xen.config"
MULTIBOOT_MAGIC = struct.pack("<I", 0x1badb002)
# How far into a kernel QEMU looks for that.
MULTIBOOT_SEARCH = 8192
# Xen's sections start on such boundaries.
SECTION_ALIGNMENT = 2 << 20

SERIES = Series(TOP / "xen-patches", lambda tree: debian.unpack_patched("xen", tree))


def hypervisor() -> Path:
    """The result holds `xen.efi`, and the headers for guests in `public`."""
    version = debian.source_version("xen")

    def make(build: cache.Build) -> None:
        with cache.locked("xen-build"):
            tree = cache.artifact("xen-tree", "a tree to build Xen in", [version, debian.release()],
                                  lambda unpacking: SERIES.unpack(unpacking.out / "source"))
            SERIES.apply(tree / "source")
            source = tree / "source/xen"
            shutil.copy(CONFIGURATION, source / ".config")
            build.run("make", "olddefconfig", cwd=source)
            if "CONFIG_SEV_GUEST=y" not in (source / ".config").read_text():
                raise LabError(f"Xen has turned CONFIG_SEV_GUEST off; give it what it depends on in {CONFIGURATION}")
            build.run("make", JOBS, cwd=source)
            shutil.copy(source / "xen.efi", build.out)
            shutil.copytree(source / "include/public", build.out / "public")

    return cache.artifact("xen", "Xen", [version, debian.release(), CONFIGURATION, *SERIES.patches()], make)


def make_unified_image(image: Path, options: str, kernel: Path, command_line: str = "",
                       initrd: Path | None = None) -> None:
    """Xen, dom0 and their options in one file for QEMU's -kernel, so that one hash covers them all."""
    xen = hypervisor() / "xen.efi"
    sections = re.findall(r"(?m)^ *\d+ \S+ +(\w+) +(\w+)", output("objdump", "--section-headers", xen))
    address = max(int(size, 16) + int(start, 16) for size, start in sections)

    with tempfile.TemporaryDirectory() as temporary:
        configuration = Path(temporary) / "xen.cfg"
        configuration.write_text(f"[global]\ndefault=xen\n[xen]\noptions={options}\nkernel=vmlinuz {command_line}\n")
        arguments = []
        for name, file in (".config", configuration), (".kernel", kernel), *([(".ramdisk", initrd)] if initrd else []):
            address += -address % SECTION_ALIGNMENT
            arguments += ["--add-section", f"{name}={file}", "--change-section-vma", f"{name}={address:#x}"]
            address += file.stat().st_size
        output("objcopy", *arguments, xen, image)

    # QEMU would load it as a multiboot kernel, and not leave it to the firmware.
    data = image.read_bytes()
    image.write_bytes(data[:MULTIBOOT_SEARCH].replace(MULTIBOOT_MAGIC, bytes(4)) + data[MULTIBOOT_SEARCH:])
