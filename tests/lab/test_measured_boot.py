# SPDX-License-Identifier: LGPL-2.1-or-later
"""A host offers a measured guest's firmware what the launch digest does not cover. It uses QEMU, and asks nobody."""

import re
import shlex
import shutil
import struct
from pathlib import Path

import pytest

from bare_guests import MONITOR, ask_monitor
from harness import nsevctl, run
from lab import encryption, ovmf
from lab.common import wait_until
from lab.guests import BOOT_SECONDS

APPLICATION, DRIVER = 10, 11
GAVE_UP = "No bootable option was found"
FLASH = 0xffc00000
# After the headers of the firmware volume and the store.
FIRST_VARIABLE = 0x64
# The block that has the length of the first entry in the table of hashes.
FIRST_HASH = 0x810c20

QEMU = ("qemu-system-x86_64 -nodefaults -display none -no-reboot -accel kvm -cpu host -m 192 "
        "-machine q35,sata=off,i8042=off -S -daemonize -pidfile /run/boot.pid")
VIRTIO = "iommu_platform=on,disable-legacy=on"
OFFERS = {
    "shim": "-shim /lab/shim.efi",
    # Without an aperture, the driver that has option ROMs ignored does not start.
    "rom": "-device pci-testdev,romfile=/lab/rom.bin -fw_cfg name=opt/ovmf/X-PciMmio64Mb,string=0",
    "disk": f"-drive if=none,id=disk,file=fat:/lab/disk,readonly=on -device virtio-blk-pci,drive=disk,{VIRTIO}",
    "smbios": "-smbios type=11,value=io.systemd.credential:passwd.plaintext-password.root=known",
    "randomness": f"-object rng-random,id=zeros,filename=/dev/zero -device virtio-rng-pci,rng=zeros,{VIRTIO}",
    "table": "-acpitable sig=PCCT,data=/lab/table.bin",
    "variable": "",
    "resume": "",
}


def build_probe(file, name, subsystem=APPLICATION):
    file.parent.mkdir(parents=True, exist_ok=True)
    run("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-fpie", "-mno-red-zone", "-fno-ident",
        "-fno-stack-protector", "-fno-asynchronous-unwind-tables", f'-DNAME="{name}"', "-c", "-o", f"{file}.o",
        Path(__file__).parent / "efi-probe.c")
    run("ld", "-m", "i386pep", "--subsystem", subsystem, "--entry", "efi_main", "--strip-all", "-o", file, f"{file}.o")
    return file.read_bytes()


def option_rom(driver):
    """For pci-testdev. An EFI header, the PCI data structure, and from the second block on the driver."""
    blocks = 1 + -(-len(driver) // 512)
    header = struct.pack("<HHIHHH8xHH", 0xaa55, blocks, 0xef1, DRIVER, 0x8664, 0, 512, 32)
    data = struct.pack("<4sHH2xHB3xHHBB", b"PCIR", 0x1b36, 5, 24, 0, blocks, 0, 3, 0x80)
    return ((header.ljust(32, b"\0") + data).ljust(512, b"\0") + driver).ljust(blocks * 512, b"\0")


def variable_store(firmware):
    """The image's own headers, and a variable "Host" of one byte, which is non-volatile."""
    name = "Host\0".encode("utf-16-le")
    variable = struct.pack("<HBxI28xII16x", 0x55aa, 0x3f, 7, len(name), 1) + name + b"\1"
    image = firmware.read_bytes()
    return image[:FIRST_VARIABLE] + variable + image[FIRST_VARIABLE + len(variable):0x84000]


@pytest.fixture
def boot(machine):
    """Gives the programs that ran, and what they got. The measured one is "kernel"."""
    state = machine.state
    # QEMU takes up to 128 KiB of a kernel to be its setup code.
    (state / "kernel.efi").write_bytes(build_probe(state / "kernel.efi", "kernel").ljust(132 << 10, b"\0"))
    (state / "rom.bin").write_bytes(option_rom(build_probe(state / "rom.efi", "rom", DRIVER)))
    (state / "table.bin").write_bytes(bytes(12))
    build_probe(state / "shim.efi", "shim")
    build_probe(state / "disk/EFI/BOOT/BOOTX64.EFI", "disk")

    def overwrite(address, data):
        (state / "bytes").write_bytes(data)
        mapped = int(re.search(r"\) is (0x[0-9a-f]+)", ask_monitor(machine, f"gpa2hva {address}"))[1], 16)
        machine.sh(f"dd if=/lab/bytes of=/proc/$(cat /run/boot.pid)/mem bs=64k oflag=seek_bytes seek={mapped} "
                   "conv=notrunc")

    def booted(firmware, *offers, garble=None):
        shutil.copy(firmware, state / "firmware.fd")
        log = f"boot{next(machine.numbers)}"
        key = shlex.join(encryption.own_key(machine.variant, ["kernel-hashes=on"]))
        machine.sh(f"{QEMU} {key} {MONITOR} -bios /lab/firmware.fd -kernel /lab/kernel.efi "
                   f"-serial file:/lab/log/{log}.log "
                   + " ".join(OFFERS[offer] for offer in offers))
        try:
            # The launch has been measured by now.
            if "variable" in offers:
                overwrite(FLASH, variable_store(firmware))
            if garble:
                overwrite(garble, bytes(16))
            ask_monitor(machine, *(["o /b 0x70 0xf", "o /b 0x71 0xfe"] if "resume" in offers else []), "cont")
            assert wait_until(lambda: GAVE_UP in machine.log(log), BOOT_SECONDS), machine.log(log)
        finally:
            machine.sh("pid=$(cat /run/boot.pid); kill -KILL $pid; while [ -d /proc/$pid ]; do sleep 0.2; done")
        return set(re.findall(r"<(?:ran|got) (\w+)>", machine.log(log)))

    return booted


def test_only_the_measured_kernel_runs_and_it_gets_nothing_else(boot):
    assert boot(ovmf.amdsev(), *OFFERS) == {"kernel"}


@pytest.mark.nested
@pytest.mark.variants("sev-es", "sev-snp")
@pytest.mark.parametrize("offer", ["rom", "disk", "randomness", "table"])
def test_without_the_patches_it_takes_what_it_is_offered(boot, offer):
    """QEMU always has SMBIOS tables."""
    assert boot(ovmf.amdsev(patched=False), offer) == {"kernel", "smbios", offer}


@pytest.mark.nested
@pytest.mark.variants("sev-es")
def test_without_the_patches_or_snp_it_takes_variables(boot):
    assert boot(ovmf.amdsev(patched=False), "variable") == {"kernel", "smbios", "variable"}


@pytest.mark.variants("sev-es")
@pytest.mark.parametrize("patched", [True, pytest.param(False, marks=pytest.mark.nested)])
def test_a_kernel_whose_hash_the_host_has_garbled_runs_only_without_the_patches(boot, patched):
    assert ("kernel" in boot(ovmf.amdsev(patched), garble=FIRST_HASH)) != patched


@pytest.mark.nested
@pytest.mark.variants("sev-snp")
def test_without_the_patches_a_shim_runs_in_the_kernels_place(boot):
    assert boot(ovmf.amdsev(patched=False)) == {"kernel", "smbios"}
    assert boot(ovmf.amdsev(patched=False), "shim") == {"shim", "smbios"}


@pytest.mark.parametrize("patched", [True, pytest.param(False, marks=pytest.mark.nested)])
def test_measure_takes_the_firmware_only_with_the_patches(patched):
    result = nsevctl("measure", "--variant", "sev-snp", "--firmware", ovmf.amdsev(patched), "--kernel", __file__,
                     expect=0 if patched else 3)
    assert ('boots a "shim"' in result.stderr) != patched
