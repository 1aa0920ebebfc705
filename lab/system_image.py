# SPDX-License-Identifier: LGPL-2.1-or-later
"""Debian installed on a disk, with systemd, udev, AppArmor and libvirt, and with nothing of nsev."""

import shlex
from pathlib import Path

from . import cache, debian
from .common import LAB, Word

# All that our packages depend on, since the machine has no mirror to ask.
PACKAGES = """
    apparmor apt busybox-static dbus iproute2 kmod libcurl4 libev4 libfdt1 libhogweed6 libjansson4 libsqlite3-0
    libvirt-clients libvirt-daemon libvirt-daemon-driver-qemu ovmf procps qemu-system-x86 systemd-sysv udev
""".split()
FILES = LAB / "system-files"
DISK_SIZE = "1200M"
SET_UP = """chmod +x /usr/local/sbin/lab-jobs
    echo nsev-lab >/etc/hostname
    echo 127.0.0.1 localhost nsev-lab >/etc/hosts
    systemctl enable lab-jobs
    systemctl mask timers.target"""


def disk() -> Path:
    """An ext4 file system, in which every package's scripts have run."""
    packages = debian.closure(PACKAGES)

    def upload(when: str, file: Path, directory: str) -> str:
        return f"--{when}-hook=upload {shlex.quote(str(file))} {directory}/{file.name}"

    def make(build: cache.Build) -> None:
        sources = build.work / "lab.sources"
        sources.write_text((debian.STATE / "sources/lab.sources").read_text().replace(" deb-src", ""))
        # Even for root: the packages' scripts must not see this machine's processes and mounts.
        build.run("mmdebstrap", "--mode=unshare", "--variant=essential", f"--include={','.join(PACKAGES)}",
                  *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("locale", "man")),
                  upload("setup", debian.STATE / "preferences", "/etc/apt"),
                  upload("customize", FILES / "lab-jobs", "/usr/local/sbin"),
                  upload("customize", FILES / "lab-jobs.service", "/etc/systemd/system"),
                  f'--customize-hook=chroot "$1" sh -ec {shlex.quote(SET_UP)}', debian.release(), "root.tar", sources)
        build.run("fakeroot", "sh", "-ec", 'mkdir root; tar -xf root.tar -C root; mke2fs -q -t ext4 -d root "$0" "$1"',
                  build.out / "disk.img", DISK_SIZE)

    inputs: list[Word] = [*packages, Path(__file__), *sorted(FILES.iterdir())]
    return cache.artifact("installed", "an installed Debian", inputs, make) / "disk.img"
