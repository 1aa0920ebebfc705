# SPDX-License-Identifier: LGPL-2.1-or-later
"""A host's Debian installed on a disk, with systemd, udev, AppArmor, libvirt and virt-install."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from . import bootstrap, cache, debian
from .common import LAB

# With all that our packages depend on, since they are installed with no mirror to ask.
PACKAGES = """
    apparmor apt busybox-static dbus initramfs-tools iproute2 kmod libcurl4 libev4 libfdt1 libhogweed6 libjansson4
    librbd1 libsqlite3-0 libvirt-clients libvirt-daemon libvirt-daemon-config-network libvirt-daemon-driver-qemu
    libvirt-daemon-driver-storage nftables openssh-client openssh-server ovmf polkitd procps qemu-system-x86 qemu-utils
    systemd-sysv udev virtinst zstd
""".split()
FILES = LAB / "system-files"
# For the files of an L1 and its guests. The disk is sparse.
FREE_MIB = 6144
SET_UP = """chmod +x /usr/local/sbin/lab-jobs
    echo nsev-lab >/etc/hostname
    echo 127.0.0.1 localhost nsev-lab >/etc/hosts
    systemctl enable lab-jobs
    systemctl mask timers.target"""
INSTALL = """apt-get install --yes --no-install-recommends /tmp/packages/*.deb
    cp /boot/vmlinuz-* /tmp/vmlinuz
    cp /boot/initrd.img-* /tmp/initrd"""


@dataclass
class Image:
    """An ext4 file system, with copies of its kernel and of the initrd that Debian's hooks made for that."""
    disk: Path
    kernel: Path
    initrd: Path


def system() -> Path:
    """With nothing of nsev, and no kernel."""
    versions = debian.closure(PACKAGES)
    sources = (debian.STATE / "sources/lab.sources").read_text()
    return bootstrap.install("host-system", debian.release(), sources, PACKAGES, versions,
                             *bootstrap.upload("setup", debian.STATE / "preferences", "/etc/apt/preferences"))


def make_disk(directory: Path, files: dict[str, Path], script: str, *results: str) -> Path:
    build = cache.Build("a host's disk", directory)
    files = {"/usr/local/sbin/lab-jobs": FILES / "lab-jobs",
             "/etc/systemd/system/lab-jobs.service": FILES / "lab-jobs.service", **files}
    bootstrap.customize(build, system(), files, f"{SET_UP}\n{script}", *results)

    # A tarball takes less room than its files do.
    used_mib = (build.work / bootstrap.SYSTEM).stat().st_size * 5 // 4 >> 20
    bootstrap.make_ext4(build, build.out / "disk.img", used_mib + FREE_MIB)
    shutil.rmtree(build.work)
    return build.out / "disk.img"


def make(directory: Path, packages: list[Path]) -> Image:
    """Has apt install `packages`, of which one is a kernel."""
    disk = make_disk(directory, {f"/tmp/packages/{package.name}": package for package in packages}, INSTALL,
                     "/tmp/vmlinuz", "/tmp/initrd")
    return Image(disk, disk.with_name("vmlinuz"), disk.with_name("initrd"))
