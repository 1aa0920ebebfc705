# SPDX-License-Identifier: LGPL-2.1-or-later
"""The AmdSev build of OVMF. Unlike Debian's binaries, it has room for kernel hashes and a launch secret."""

import shutil
from pathlib import Path

from . import cache, debian
from .common import JOBS, unpack_source

VERSION = "2025.02"


def amdsev() -> Path:
    def make(build: cache.Build) -> None:
        source = build.work / "edk2"
        for part in "--tar-only", "--diff-only":
            debian.fetch(build, "source", "--download-only", part, "edk2/trixie")
        unpack_source(build.work / f"edk2_{VERSION}.orig.tar.xz", source)
        build.run("tar", "-x", "--no-same-owner", "-C", source, "-f", next(build.work.glob("edk2_*.debian.tar.xz")))
        for name in (source / "debian/patches/series").read_text().split():
            build.run("patch", "--batch", "--binary", "-p1", "-i", f"debian/patches/{name}", cwd=source)

        # The firmware would embed a GRUB, which a direct kernel boot never reaches.
        (source / "OvmfPkg/AmdSev/Grub/grub.efi").touch()
        build.run("make", JOBS, "-C", "BaseTools/Source/C", cwd=source)
        build.run("bash", "-c", f"""export PYTHON_COMMAND=python3 && . ./edksetup.sh &&
            build -a X64 -t GCC5 -b RELEASE -n {JOBS.removeprefix("-j")} -p OvmfPkg/AmdSev/AmdSevX64.dsc""", cwd=source)
        shutil.copy(source / "Build/AmdSev/RELEASE_GCC5/FV/OVMF.fd", build.out / "OVMF.amdsev.fd")

    return cache.artifact("ovmf", "the AmdSev firmware", [VERSION], make) / "OVMF.amdsev.fd"
