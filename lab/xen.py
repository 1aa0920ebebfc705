# SPDX-License-Identifier: LGPL-2.1-or-later
"""Debian 13's Xen with our patches, which let it be an encrypted L1."""

import shutil
from pathlib import Path

from . import cache, debian, linux
from .common import JOBS, LAB, TOP, LabError, output, say
from .series import Series

CONFIGURATION = LAB / "xen.config"
IMAGE_TOOL = LAB / "packaging/nsev-xen-image"

SERIES = Series(TOP / "xen-patches", lambda tree: debian.unpack_patched("xen", tree))


def source_version() -> str:
    return debian.source_version("xen")


def tools_package() -> str:
    """Xen's tools work only with its own release."""
    return "xen-utils-" + ".".join(source_version().split(".")[:2])


def hypervisor(checked: bool = False, patches: list[Path] | None = None) -> Path:
    """The result holds `xen.efi`, and the headers for guests in `public`. A checked one has its assertions on."""
    options = CONFIGURATION.read_text() + ("CONFIG_DEBUG=y\n" if checked else "# CONFIG_DEBUG is not set\n")
    patches = patches or SERIES.patches()

    def make(build: cache.Build) -> None:
        with cache.locked("xen-build"):
            tree = cache.artifact("xen-tree", "a tree to build Xen in", [source_version(), debian.release()],
                                  lambda unpacking: SERIES.unpack(unpacking.out / "source"))
            SERIES.apply(tree / "source", patches)
            source = tree / "source/xen"
            (source / ".config").write_text(options)
            build.run("make", "olddefconfig", cwd=source)
            if "CONFIG_SEV_GUEST=y" not in (source / ".config").read_text():
                raise LabError(f"Xen has turned CONFIG_SEV_GUEST off; give it what it depends on in {CONFIGURATION}")
            build.run("make", JOBS, "XEN_WHOAMI=nsev", "XEN_DOMAIN=lab", "XEN_BUILD_HOST=lab", cwd=source)
            shutil.copy(source / "xen.efi", build.out)
            shutil.copytree(source / "include/public", build.out / "public")

    return cache.artifact("xen", "Xen", [source_version(), debian.release(), options, *patches], make)


def build_each_step() -> None:
    patches = SERIES.patches()
    for count, patch in enumerate(patches, 1):
        say(f"as far as {patch.name}")
        hypervisor(patches=patches[:count])
    say(f"each of the {len(patches)} patches builds and links at its step")


def for_the_lab() -> Path:
    return hypervisor(linux.hosts_are_checked())


def make_image(image: Path, options: str, kernel: Path, command_line: str = "", initrd: Path | None = None) -> None:
    output(IMAGE_TOOL, "--xen", for_the_lab() / "xen.efi", "--options", options, "--kernel", kernel,
           "--cmdline", command_line, *([f"--initrd={initrd}"] if initrd else []), image)
