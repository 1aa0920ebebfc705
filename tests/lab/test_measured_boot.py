# SPDX-License-Identifier: LGPL-2.1-or-later
"""A host offers a measured guest's firmware what the launch digest does not cover. It uses QEMU, and asks nobody."""

import re
import shlex
import shutil
import struct
import time

import pytest

import efi
from bare_guests import MONITOR, ask_monitor
from harness import nsevctl
from lab import encryption, ovmf
from lab.common import wait_until
from lab.guests import BOOT_SECONDS, STOCK_FIRMWARE

GAVE_UP = "No bootable option was found"
FLASH = 0xffc00000
# After the headers of the firmware volume and the store.
FIRST_VARIABLE = 0x64
# The block that has the length of the first entry in the table of hashes.
FIRST_HASH = 0x810c20
# The numbers of a PCI device's regions.
FIRST_BAR, ROM = 0, 6
HOSTS_WINDOW = range(0xc1000000, 0xc2000000)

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
    "bridge": "-fw_cfg name=etc/hardware-info,file=/lab/bridge.bin",
    "variable": "",
    "resume": "",
}
# In place of QEMU's own tables and the script that links them.
LINKER = ("-machine acpi=off -fw_cfg name=etc/table-loader,file=/lab/script.bin "
          "-fw_cfg name=etc/acpi/tables,file=/lab/zeros.bin")


def build_probe(file, name, subsystem=efi.APPLICATION):
    return efi.build("efi-probe.c", file, f'-DNAME="{name}"', subsystem=subsystem)


def option_rom(driver):
    """For pci-testdev. An EFI header, the PCI data structure, and from the second block on the driver."""
    blocks = 1 + -(-len(driver) // 512)
    header = struct.pack("<HHIHHH8xHH", 0xaa55, blocks, 0xef1, efi.DRIVER, 0x8664, 0, 512, 32)
    data = struct.pack("<4sHH2xHB3xHHBB", b"PCIR", 0x1b36, 5, 24, 0, blocks, 0, 3, 0x80)
    return ((header.ljust(32, b"\0") + data).ljust(512, b"\0") + driver).ljust(blocks * 512, b"\0")


def variable_store(firmware):
    """The image's own headers, and a variable "Host" of one byte, which is non-volatile."""
    name = "Host\0".encode("utf-16-le")
    variable = struct.pack("<HBxI28xII16x", 0x55aa, 0x3f, 7, len(name), 1) + name + b"\1"
    image = firmware.read_bytes()
    return image[:FIRST_VARIABLE] + variable + image[FIRST_VARIABLE + len(variable):0x84000]


def host_bridge():
    """Edk2's HOST_BRIDGE_INFO for bus 0, after its header, with one window for ports and one for memory."""
    bridge = struct.pack("<QQIBB2x4Q64x", 0, 0x7f, 4, 0, 0xff, 0x6000, 0xa000, HOSTS_WINDOW.start,
                         len(HOSTS_WINDOW))
    return struct.pack("<QQ", 1, len(bridge)) + bridge


def script_that_relocates_twice():
    """The second pointer is the upper half of the first, which then points far outside the tables."""
    tables = b"etc/acpi/tables"
    commands = [struct.pack("<I56sIB", 1, tables, 64, 1),
                *(struct.pack("<I56s56sIB", 2, tables, tables, offset, size) for offset, size in ((0, 8), (4, 4)))]
    return b"".join(command.ljust(128, b"\0") for command in commands)


def addresses(machine, region):
    """Where the last boot's firmware has mapped that region of the test device."""
    return {int(address, 16) for address in re.findall(rf"pci-testdev \S+ {region},(\w+)", machine.log("trace"))}


def has_fetched_the_kernel(machine):
    return "'kernel_data'" in machine.log("trace")


@pytest.fixture
def boot(machine):
    """Gives the programs that ran, and what they got. The measured one is "kernel"."""
    state = machine.state
    efi.build_kernel("efi-probe.c", state / "kernel.efi", '-DNAME="kernel"')
    (state / "rom.bin").write_bytes(option_rom(build_probe(state / "rom.efi", "rom", efi.DRIVER)))
    (state / "table.bin").write_bytes(bytes(12))
    (state / "bridge.bin").write_bytes(host_bridge())
    (state / "script.bin").write_bytes(script_that_relocates_twice())
    (state / "zeros.bin").write_bytes(bytes(4096))
    build_probe(state / "shim.efi", "shim")
    build_probe(state / "disk/EFI/BOOT/BOOTX64.EFI", "disk")

    def write_to_qemu(address, data):
        (state / "bytes").write_bytes(data)
        machine.sh(f"dd if=/lab/bytes of=/proc/$(cat /run/boot.pid)/mem bs=64k oflag=seek_bytes seek={address} "
                   "conv=notrunc")

    def overwrite(address, data):
        write_to_qemu(int(re.search(r"\) is (0x[0-9a-f]+)", ask_monitor(machine, f"gpa2hva {address}"))[1], 16), data)

    def overstate_kernel():
        """No option does this. QEMU keeps the size of the kernel's second part in a small block of its heap."""
        setup_size = ((state / "kernel.efi").read_bytes()[0x1f1] or 4) * 512 + 512
        heap = machine.read("grep -F '[heap]' /proc/$(cat /run/boot.pid)/maps").splitlines()
        start, end = int(heap[0].split("-")[0], 16), int(re.split("[- ]", heap[-1])[1], 16)
        machine.sh(f"dd if=/proc/$(cat /run/boot.pid)/mem of=/lab/heap bs=1M iflag=skip_bytes,count_bytes "
                   f"skip={start} count={end - start}")
        data = (state / "heap").read_bytes()
        block, = re.finditer(b"[\x20\x21]" + re.escape(struct.pack("<7xI", efi.KERNEL_SIZE - setup_size)), data)
        write_to_qemu(start + block.start() + 8, struct.pack("<I", 0xffffffff))
        # Unpatched firmware would prefer this file, which has the whole kernel.
        for name in re.finditer(b"etc/boot/kernel", data):
            write_to_qemu(start + name.start(), b"opt")

    def booted(firmware, *offers, options="", garble=None, overstate=False, until=lambda console: GAVE_UP in console):
        shutil.copy(firmware, state / "firmware.fd")
        log = f"boot{next(machine.numbers)}"
        key = shlex.join(encryption.own_key(machine.variant, ["kernel-hashes=on"]))
        machine.sh(f"{QEMU} {key} {MONITOR} -bios /lab/firmware.fd -kernel /lab/kernel.efi "
                   f"-serial file:/lab/log/{log}.log -trace pci_update_mappings_add -trace fw_cfg_select "
                   f"-D /lab/log/trace.log {options} " + " ".join(OFFERS[offer] for offer in offers))
        try:
            # The launch has been measured by now.
            if "variable" in offers:
                overwrite(FLASH, variable_store(firmware))
            if garble:
                overwrite(garble, bytes(16))
            if overstate:
                overstate_kernel()
            ask_monitor(machine, *(["o /b 0x70 0xf", "o /b 0x71 0xfe"] if "resume" in offers else []), "cont")
            assert wait_until(lambda: until(machine.log(log)), BOOT_SECONDS), machine.log(log)
        finally:
            machine.sh("pid=$(cat /run/boot.pid); kill -KILL $pid; while [ -d /proc/$pid ]; do sleep 0.2; done")
        return set(re.findall(r"<(?:ran|got) (\w+)>", machine.log(log)))

    return booted


def test_only_the_measured_kernel_runs_and_it_gets_nothing_else(machine, boot):
    assert boot(ovmf.amdsev(), *OFFERS) == {"kernel"}
    assert not addresses(machine, ROM)
    assert {address in HOSTS_WINDOW for address in addresses(machine, FIRST_BAR)} == {False}


@pytest.mark.nested
@pytest.mark.variants("sev-es", "sev-snp")
@pytest.mark.parametrize("offer", ["rom", "disk", "randomness", "table"])
def test_without_the_patches_it_takes_what_it_is_offered(boot, offer):
    """QEMU always has SMBIOS tables."""
    assert boot(ovmf.amdsev(patched=False), offer) == {"kernel", "smbios", offer}


@pytest.mark.nested
@pytest.mark.variants("sev-snp")
def test_without_the_patches_it_reads_option_roms_and_the_hosts_description_of_its_bridge(machine, boot):
    boot(ovmf.amdsev(patched=False), "rom", "bridge", until=lambda console: "<ran kernel>" in console)
    assert addresses(machine, ROM)
    assert {address in HOSTS_WINDOW for address in addresses(machine, FIRST_BAR)} == {True}


@pytest.mark.variants("sev-snp")
def test_a_kernel_whose_size_overflows_is_not_fetched(machine, boot):
    """The firmware halts in silence. Without the patches, the fetch is the next thing that it does."""
    def has_had_time(_):
        return "'kernel_size'" in machine.log("trace") and not time.sleep(5)

    assert boot(ovmf.amdsev(), overstate=True, until=has_had_time) == set()
    assert not has_fetched_the_kernel(machine)


@pytest.mark.nested
@pytest.mark.variants("sev-snp")
def test_without_the_patches_it_is_fetched(machine, boot):
    boot(ovmf.amdsev(patched=False), overstate=True, until=lambda _: has_fetched_the_kernel(machine))


@pytest.mark.variants("sev-snp")
@pytest.mark.parametrize("patched", [True, pytest.param(False, marks=pytest.mark.nested)])
def test_a_pointer_out_of_the_acpi_tables_is_followed_only_without_the_patches(boot, patched):
    last_words = GAVE_UP if patched else "X64 Exception"
    ran = boot(ovmf.amdsev(patched), options=LINKER, until=lambda console: last_words in console)
    assert ("kernel" in ran) == patched


@pytest.mark.variants("sev-snp")
def test_the_secure_processor_refuses_a_feature_that_the_cpu_lacks(machine):
    command = (f"echo cont quit | tr ' ' '\\n' | {QEMU.partition(' -S ')[0]} -S -monitor stdio -bios {STOCK_FIRMWARE} "
               f"{shlex.join(encryption.own_key('sev-snp'))} -cpu host,x-force-features=on,")
    machine.sh(f"{command}avx512f=off")
    assert "SEV-SNP: CPUID validation failed for function 0x7" in machine.sh(f"{command}avx512f=on", 1).stdout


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
