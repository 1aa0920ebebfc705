# SPDX-License-Identifier: LGPL-2.1-or-later
"""A cloud image of Debian 13, made from its packages and laid out as Debian's own images are."""

from pathlib import Path

from . import bootstrap, cache
from .common import LAB, Word
from .machine import COMMON_ARGUMENTS

PACKAGES = """
    cloud-guest-utils cloud-init dbus e2fsprogs grub-efi-amd64-signed initramfs-tools iproute2 linux-image-amd64
    openssh-server shim-signed sudo systemd-sysv udev zstd
""".split()
SET_UP = LAB / "system-files/set-up-cloud-image"
EFI_START_MIB, EFI_MIB, ROOT_MIB = 1, 31, 1024
ROOT_START_MIB = EFI_START_MIB + EFI_MIB


def system() -> Path:
    # The initrd gets only the modules that SET_UP lists.
    return bootstrap.install_debian_13("cloud-system", PACKAGES,
                                       '--essential-hook=mkdir -p "$1"/etc/initramfs-tools/conf.d',
                                       '--essential-hook=echo MODULES=list >"$1"/etc/initramfs-tools/conf.d/modules')


def image() -> Path:
    """A qcow2 file with a GPT: the root file system is partition 1, and shim and GRUB are on partition 15."""
    base = system()

    def make(build: cache.Build) -> None:
        raw, table = build.work / "disk.raw", build.work / "partitions"
        bootstrap.customize(build, base, {"/tmp/set-up": SET_UP}, f"bash /tmp/set-up {COMMON_ARGUMENTS}", "/tmp/EFI")

        # The GPT has a copy at the end.
        build.run("truncate", f"--size={ROOT_START_MIB + ROOT_MIB + 1}M", raw)
        table.write_text(f"label: gpt\n15: start={EFI_START_MIB}MiB, size={EFI_MIB}MiB, type=uefi\n"
                         f"1: start={ROOT_START_MIB}MiB, size={ROOT_MIB}MiB, type=linux\n")
        build.run("sh", "-c", 'sfdisk "$0" <"$1"', raw, table)
        efi = f"{raw}@@{EFI_START_MIB}M"
        build.run("mformat", "-i", efi, "-T", str(EFI_MIB * 2048), "-v", "EFI", "::")
        build.run("mcopy", "-i", efi, "-s", build.out / "EFI", "::")
        bootstrap.make_ext4(build, raw, ROOT_MIB, "-F", "-L", "root", "-E", f"offset={ROOT_START_MIB << 20},nodiscard")
        build.run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", raw, build.out / "debian-13.qcow2")

    inputs: list[Word] = [base, Path(__file__), SET_UP, COMMON_ARGUMENTS]
    return cache.artifact("cloud-image", "a cloud image", inputs, make) / "debian-13.qcow2"
