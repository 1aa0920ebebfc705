# SPDX-License-Identifier: LGPL-2.1-or-later
"""The root file system of the machine's hosts, and the initial RAM disks of hosts and guests."""

import shutil
from pathlib import Path

from . import cache, debian
from .common import LAB

PACKAGES = """
    base-files base-passwd bash busybox-static coreutils dash dbus-daemon dbus-system-bus-common diffutils findutils
    grep iproute2 kmod libc-bin libcurl4 libev4 libhogweed6 libjansson4 libsqlite3-0 libvirt-clients libvirt-daemon
    libvirt-daemon-driver-qemu libvirt-daemon-log mawk mount ncurses-base ovmf procps qemu-system-x86 sed swtpm
    swtpm-tools systemd util-linux
""".split()
PROGRAMS = sorted((LAB / "programs").glob("*.c"))


def root_image() -> Path:
    """Debian's packages as they are, with none of their scripts run."""
    packages = debian.closure(PACKAGES)

    def make(build: cache.Build) -> None:
        root = build.work / "root"
        debian.unpack(build, packages, root)
        for name in "usr/share/doc", "usr/share/locale", "usr/share/man", "var/run":
            shutil.rmtree(root / name, ignore_errors=True)
        (root / "var/run").symlink_to("/run")
        (root / "usr/bin/awk").symlink_to("mawk")
        for name in "passwd", "group":
            shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
        build.run("ldconfig", "-r", root)
        build.run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, build.out / "root.img", "2G")

    return cache.artifact("root", "the root image", [*packages, Path(__file__)], make) / "root.img"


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
