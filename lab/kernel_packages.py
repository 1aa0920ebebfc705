# SPDX-License-Identifier: LGPL-2.1-or-later
"""The patched kernel and its headers as Debian packages, made by Linux's own rules."""

import lzma
import re
import shutil
from pathlib import Path

from . import cache, debian, linux
from .changelog import changelog, our_version
from .common import LAB, Word

OPTIONS = LAB / "debian-kernel.config"
# What each configuration puts on top of its base, in this order.
CONFIGS = {"server": [LAB / "server-kernel.config", OPTIONS], "debian": [OPTIONS], "lab": [linux.CONFIG]}
CONFIG_PACKAGE = "linux-config-6.12"
# The debug information is only for BTF, which does not say where each variable is.
NO_LOCATIONS = "KCFLAGS=-fno-var-tracking-assignments"
FLAGS: dict[str, list[str]] = {"server": [NO_LOCATIONS, "CFLAGS_MODULE=-g0"], "debian": [NO_LOCATIONS], "lab": []}


def options(config: str) -> dict[str, str]:
    """Those that are set."""
    return dict(line.split("=", 1) for line in config.splitlines() if line.startswith("CONFIG_"))


def debian_config(flavour: str = "amd64") -> str:
    def extract(build: cache.Build) -> None:
        debian.unpack(build, [f"{CONFIG_PACKAGE}={linux.source_version()}"], build.work / "root")
        shutil.copytree(build.work / f"root/usr/src/{CONFIG_PACKAGE}", build.out, dirs_exist_ok=True)

    configs = cache.artifact("linux-configs", "a copy of Debian's configurations", [linux.source_version()], extract)
    return lzma.decompress((configs / f"config.amd64_none_{flavour}.xz").read_bytes()).decode()


def with_cloud_modules(config: str) -> str:
    """Turns off each module that Debian's cloud kernel lacks."""
    cloud = options(debian_config("cloud-amd64"))
    return re.sub(r"(?m)^(\w+)=m$", lambda line: line[0] if line[1] in cloud else f"# {line[1]} is not set", config)


def configure_debian_tree(build: cache.Build, tree: Path, config: str) -> None:
    linux.SERIES.apply(tree / "source")
    (tree / "build").mkdir(exist_ok=True)
    (tree / "build/.config").write_text(with_cloud_modules(debian_config()) if config == "server" else debian_config())
    for fragment in CONFIGS[config]:
        linux.add_options(build, tree, fragment)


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
            tree = linux.lasting_tree(f"{config}-linux-tree")
            configure_debian_tree(build, tree, config)
            pack(build, tree)

    inputs: list[Word] = [version, debian.release(), *CONFIGS[config], *FLAGS[config], *linux.kernel_patches()]
    return sorted(cache.artifact(f"{config}-kernel-packages", "the kernel's packages", inputs, make).glob("*.deb"))
