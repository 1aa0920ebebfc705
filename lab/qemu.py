# SPDX-License-Identifier: LGPL-2.1-or-later
"""Our QEMU: the emulated machine itself, and the VMM inside it."""

import shutil
from pathlib import Path

from . import cache, debian
from .common import JOBS, TOP, LabError, unpack_source
from .series import Series

TARBALL = "qemu_10.0.2+ds.orig.tar.xz"
PROGRAM = "qemu-system-x86_64"
CONFIGURE = ["--python=/usr/bin/python3", "--target-list=x86_64-softmmu", "--without-default-features", "--enable-kvm",
             "--enable-tcg", "--enable-nettle", "--enable-attr", "--enable-virtfs", "--enable-tpm", "--enable-werror",
             "--disable-download", "--disable-install-blobs", "--disable-debug-info", "--disable-qom-cast-debug",
             "--firmwarepath=/usr/share/qemu:/usr/share/seabios:/usr/lib/ipxe/qemu"]


def unpack(tree: Path) -> None:
    def download(build: cache.Build) -> None:
        debian.fetch(build, "source", "--download-only", "--tar-only", "qemu/bookworm-backports")
        if not (build.work / TARBALL).exists():
            raise LabError(f"bookworm-backports no longer has {TARBALL}; the series has to move to its successor")
        (build.work / TARBALL).rename(build.out / TARBALL)

    source = cache.artifact("qemu-source", "a copy of QEMU's source", [TARBALL], download)
    unpack_source(source / TARBALL, tree)


SERIES = Series(TOP / "qemu-patches", unpack)


def program() -> Path:
    def prepare_tree(build: cache.Build) -> None:
        unpack(build.out / "source")

    def compile_series(build: cache.Build) -> None:
        # One tree serves every version of the series, so that a change costs only the files that it touches.
        tree = cache.artifact("qemu-tree", "a tree to build QEMU in", [TARBALL, *CONFIGURE], prepare_tree)
        SERIES.apply(tree / "source")
        if not (tree / "build/build.ninja").exists():
            (tree / "build").mkdir(exist_ok=True)
            build.run("../source/configure", *CONFIGURE, cwd=tree / "build")
        build.run("ninja", JOBS, PROGRAM, cwd=tree / "build")
        shutil.copy(tree / "build" / PROGRAM, build.out)

    inputs = [TARBALL, debian.release(), *CONFIGURE]
    return cache.artifact("qemu", "QEMU", [*inputs, *SERIES.patches()], compile_series) / PROGRAM
