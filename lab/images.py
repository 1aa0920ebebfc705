# SPDX-License-Identifier: LGPL-2.1-or-later
"""The root file system of the machine's hosts, and the initial RAM disks of hosts and guests."""

import shutil
from pathlib import Path

from . import cache, debian
from .common import LAB

COMMON_PACKAGES = """
    base-files base-passwd bash busybox-static coreutils dash dbus-daemon dbus-system-bus-common diffutils findutils
    grep iproute2 kmod libc-bin libjansson4 libsqlite3-0 libvirt-clients libvirt-daemon libvirt-daemon-log mawk mount
    ncurses-base procps sed systemd util-linux
""".split()
KVM_PACKAGES = "libcurl4 libev4 libhogweed6 libvirt-daemon-driver-qemu ovmf qemu-system-x86 swtpm swtpm-tools".split()
XEN_PACKAGES = "libcurl4t64 libev4t64 libhogweed6t64 libvirt-daemon-driver-xen xen-utils-4.20".split()
PROGRAMS = sorted((LAB / "programs").glob("*.c"))


def unpacked_image(name: str, what: str, packages: list[str]) -> Path:
    """Debian's packages as they are, with none of their scripts run."""
    def make(build: cache.Build) -> None:
        root = build.work / "root"
        debian.unpack(build, packages, root)
        for unused in "usr/share/doc", "usr/share/locale", "usr/share/man", "var/run":
            shutil.rmtree(root / unused, ignore_errors=True)
        (root / "var/run").symlink_to("/run")
        (root / "usr/bin/awk").symlink_to("mawk")
        for table in "passwd", "group":
            shutil.copy(root / f"usr/share/base-passwd/{table}.master", root / "etc" / table)
        build.run("ldconfig", "-r", root)
        build.run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, build.out / "root.img", "2G")

    return cache.artifact(name, what, [*packages, Path(__file__)], make) / "root.img"


def root_packages() -> list[str]:
    return debian.closure(COMMON_PACKAGES + KVM_PACKAGES)


def root_image() -> Path:
    return unpacked_image("root", "the root image", root_packages())


def dom0_image() -> Path:
    """Xen's tools must match its version, so this is Debian 13 even where nsev was built on Debian 12."""
    older = ["libunistring2"] if debian.release() == "bookworm" else []
    return unpacked_image("dom0-root", "dom0's root image",
                          debian.closure(COMMON_PACKAGES + XEN_PACKAGES + older, "trixie"))


def programs() -> Path:
    """Small tools for looking at memory, linked statically so that they run at any level."""
    def make(build: cache.Build) -> None:
        for source in PROGRAMS:
            build.run("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-static", "-s",
                      "-o", build.out / source.stem, source)

    return cache.artifact("programs", "the lab's programs", [*PROGRAMS, *(LAB / "programs").glob("*.h")], make)


def initrd(kernel: Path, role: str) -> Path:
    """`role` is "host" or "guest"."""
    init, tools = LAB / f"init/{role}-initrd", programs()

    def make(build: cache.Build) -> None:
        for directory in "bin", "dev", "modules", "proc", "sys", "tmp":
            (build.work / directory).mkdir()
        shutil.copy(init, build.work / "init")
        shutil.copy("/bin/busybox", build.work / "bin")
        shutil.copytree(tools, build.work / "bin", dirs_exist_ok=True)
        shutil.copy(kernel / "modules" / role, build.work / "modules/order")
        for name in (kernel / "modules" / role).read_text().split():
            shutil.copy(kernel / "modules" / name, build.work / "modules")
        build.run("bash", "-o", "pipefail", "-c", 'find . | sort | cpio --quiet -o -H newc -R 0:0 >"$0"',
                  build.out / "initrd")

    return cache.artifact(f"{role}-initrd", f"the {role}'s initrd", [kernel, init, tools], make) / "initrd"
