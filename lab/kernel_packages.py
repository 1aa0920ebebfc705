# SPDX-License-Identifier: LGPL-2.1-or-later
"""The patched kernel and its headers as Debian packages, made by Linux's own rules."""

import lzma
import shutil
from pathlib import Path

from . import cache, debian, linux
from .changelog import changelog, our_version
from .common import LAB, Word

CONFIGS = ("debian", "lab")
OPTIONS = LAB / "debian-kernel.config"
CONFIG_PACKAGE = "linux-config-6.12"
# The debug information is only for BTF, which does not say where each variable is.
FLAGS: dict[str, list[str]] = {"debian": ["KCFLAGS=-fno-var-tracking-assignments"], "lab": []}


def debian_config() -> Path:
    def extract(build: cache.Build) -> None:
        debian.unpack(build, [f"{CONFIG_PACKAGE}={linux.source_version()}"], build.work / "root")
        config = build.work / f"root/usr/src/{CONFIG_PACKAGE}/config.amd64_none_amd64.xz"
        (build.out / "config").write_bytes(lzma.decompress(config.read_bytes()))

    return cache.artifact("linux-config", "a copy of Debian's configuration", [linux.source_version()],
                          extract) / "config"


def configure_debian_tree(build: cache.Build, tree: Path) -> None:
    linux.SERIES.apply(tree / "source")
    (tree / "build").mkdir(exist_ok=True)
    shutil.copy(debian_config(), tree / "build/.config")
    linux.add_options(build, tree, OPTIONS)


def packages(config: str) -> list[Path]:
    """The image's scripts have Debian's hooks make the initrd and the boot menu."""
    version = our_version(linux.source_version())

    def pack(build: cache.Build, tree: Path) -> None:
        name, _, address = changelog("Maintainer").rstrip(">").partition(" <")
        linux.kbuild(build, tree, *FLAGS[config], f"KDEB_PKGVERSION={version}", f"DEBFULLNAME={name}",
                     f"DEBEMAIL={address}", f"KDEB_CHANGELOG_DIST={debian.release()}",
                     "DEB_BUILD_PROFILES=pkg.linux-upstream.nokerneldbg", "bindeb-pkg")
        for kind in "image", "headers":
            shutil.move(next(tree.glob(f"linux-{kind}-*_{version}_*.deb")), build.out)
        # Such as a linux-libc-dev, which would replace Debian's.
        for other in tree.glob("linux-*_*"):
            other.unlink()

    def make(build: cache.Build) -> None:
        if config == "lab":
            with cache.locked("lab-kernel"):
                pack(build, linux.configure_lab_tree(build))
        else:
            # The tree outlives the build, so that one which was interrupted goes on where it stopped.
            tree = linux.lasting_tree("debian-linux-tree")
            configure_debian_tree(build, tree)
            pack(build, tree)

    options = linux.CONFIG if config == "lab" else OPTIONS
    inputs: list[Word] = [version, debian.release(), options, *FLAGS[config], *linux.SERIES.patches()]
    return sorted(cache.artifact(f"{config}-kernel-packages", "the kernel's packages", inputs, make).glob("*.deb"))
