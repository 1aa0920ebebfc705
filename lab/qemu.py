# SPDX-License-Identifier: LGPL-2.1-or-later
"""Debian 13's QEMU with our patches: as we ship it, and with the emulated machine on top."""

import shutil
from pathlib import Path

from . import cache, debian
from .common import JOBS, TOP, Word
from .series import Series

PROGRAM = "qemu-system-x86_64"
# Apart from Debian's, whose modules fit only its own build.
LIBRARIES = "usr/lib/nsev-qemu"
MODULES = f"{LIBRARIES}/qemu"
FEATURES = """
    attr gnutls kvm linux-aio linux-io-uring malloc-trim modules nettle numa pixman png rbd seccomp slirp spice
    spice-protocol stack-protector tcg tpm usb-redir vhost-kernel vhost-net vhost-user virtfs vnc vnc-jpeg vnc-sasl
    werror zstd
""".split()
CONFIGURE = ["--python=/usr/bin/python3", "--target-list=x86_64-softmmu", "--without-default-features",
             *(f"--enable-{feature}" for feature in FEATURES),
             "--disable-download", "--disable-install-blobs", "--disable-debug-info", "--disable-qom-cast-debug",
             # Option ROMs, keymaps and the bridge helper are those of Debian's packages.
             "--prefix=/usr", "--sysconfdir=/etc", "--localstatedir=/var", "--libexecdir=/usr/lib/qemu",
             "--firmwarepath=/usr/share/qemu:/usr/share/seabios:/usr/lib/ipxe/qemu", "--disable-relocatable",
             f"--libdir=/{LIBRARIES}"]


def source_version() -> str:
    return debian.source_version("qemu")


SERIES = Series(TOP / "qemu-patches", lambda tree: debian.unpack_patched("qemu", tree),
                ("fixes", "nested-sev", "machine"))


def configuration() -> list[Word]:
    return [source_version(), debian.release(), *CONFIGURE]


def compile_patches(build: cache.Build, patches: list[Path], *targets: str) -> Path:
    """Returns the build directory. The caller holds the lock "qemu-build".

    One tree serves both programs and every version of the series, so that each costs only the files in which it differs
    from the last. The machine's patches therefore add no Kconfig symbol, and change no header that all files include.
    """
    tree = cache.artifact("qemu-tree", "a tree to build QEMU in", configuration(),
                          lambda unpacking: SERIES.unpack(unpacking.out / "source"))
    SERIES.apply(tree / "source", patches)
    if not (tree / "build/build.ninja").exists():
        (tree / "build").mkdir(exist_ok=True)
        build.run("../source/configure", *CONFIGURE, f"--with-pkgversion=nsev, from Debian {source_version()}",
                  cwd=tree / "build")
    build.run("ninja", JOBS, *targets, cwd=tree / "build")
    return tree / "build"


def shipped() -> Path:
    """The files of nsev-qemu, which the lab's L0 and L1 run too: PROGRAM, and the directory `modules`."""
    patches = SERIES.patches(through="nested-sev")

    def make(build: cache.Build) -> None:
        (build.out / "modules").mkdir()
        with cache.locked("qemu-build"):
            made = compile_patches(build, patches, PROGRAM, "modules")
            shutil.copy(made / PROGRAM, build.out)
            for module in made.glob("*.so"):
                shutil.copy(module, build.out / "modules")

    return cache.artifact("qemu", "QEMU", [*configuration(), *patches], make)


def program() -> Path:
    return shipped() / PROGRAM


def emulator() -> Path:
    """The program that emulates the machine. It needs no module."""
    def make(build: cache.Build) -> None:
        with cache.locked("qemu-build"):
            shutil.copy(compile_patches(build, SERIES.patches(), PROGRAM) / PROGRAM, build.out)

    return cache.artifact("emulator", "the machine's emulator", [*configuration(), *SERIES.patches()], make) / PROGRAM
