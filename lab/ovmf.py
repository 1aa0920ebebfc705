# SPDX-License-Identifier: LGPL-2.1-or-later
"""The AmdSev build of OVMF, with our patches. Unlike Debian's binaries, it has room for kernel hashes and a secret."""

import shutil
from pathlib import Path

from . import cache, debian
from .common import JOBS, TOP
from .series import Series

# The first release of Debian's own firmware that boots an SNP guest.
WITH_SNP = "2025.02"


def source_version() -> str:
    return debian.source_version("edk2")


SERIES = Series(TOP / "edk2-patches", lambda tree: debian.unpack_patched("edk2", tree))


def amdsev(patched: bool = True) -> Path:
    """Without the patches, it is for tests that show what they prevent."""
    patches = SERIES.patches() if patched else []

    def prepare(build: cache.Build) -> None:
        SERIES.unpack(build.out / "source")
        # The firmware would embed a GRUB, which a direct kernel boot never reaches.
        (build.out / "source/OvmfPkg/AmdSev/Grub/grub.efi").touch()

    def make(build: cache.Build) -> None:
        with cache.locked("ovmf-build"):
            source = cache.artifact("ovmf-tree", "a tree to build OVMF in", [source_version(), debian.release()],
                                    prepare) / "source"
            SERIES.apply(source, patches)
            build.run("make", JOBS, "-C", "BaseTools/Source/C", cwd=source)
            build.run("bash", "-c", f"""export PYTHON_COMMAND=python3 && . ./edksetup.sh &&
                build -a X64 -t GCC5 -b RELEASE -n {JOBS.removeprefix("-j")} -p OvmfPkg/AmdSev/AmdSevX64.dsc""",
                      cwd=source)
            shutil.copy(source / "Build/AmdSev/RELEASE_GCC5/FV/OVMF.fd", build.out / "OVMF.amdsev.fd")

    return cache.artifact("ovmf", "the AmdSev firmware", [source_version(), *patches], make) / "OVMF.amdsev.fd"
