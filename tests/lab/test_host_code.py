# SPDX-License-Identifier: LGPL-2.1-or-later
"""A host hands our kernel ACPI code and fw_cfg files, which no launch digest covers."""

import shlex
import shutil
import struct

import pytest

from harness import run
from lab import encryption, images, linux
from lab.guests import GUEST_ARGUMENTS, STOCK_FIRMWARE

# Each is a letter, which its device writes to the host's port once it has done this with its region.
PROBES = {
    "read": ("R", "OperationRegion (REGN, SystemMemory, 0x1000000, 4)", "Local0 = WORD"),
    "write": ("W", "OperationRegion (REGN, SystemMemory, 0x20000, 4)", "WORD = 1"),
    "firmware's memory": ("F", "OperationRegion (REGN, SystemMemory, 0x800000, 4)", "Local0 = WORD"),
    "table": ("T", 'DataTableRegion (REGN, "FACP", "", "")', "Local0 = WORD"),
    "hpet": ("H", "OperationRegion (REGN, SystemMemory, 0xFED00000, 4)", "Local0 = WORD"),
}
SCRIPT = "busybox mount -t sysfs sys /sys; busybox ls /sys/firmware/qemu_fw_cfg/by_name/opt"


def hostile_table(directory):
    devices = "".join(f"""
        Device (\\_SB.TRY{letter}) {{
            Name (_HID, "NSEV000{number}")
            {region}
            Field (REGN, DWordAcc, NoLock, Preserve) {{ WORD, 32 }}
            Method (_INI) {{ {access}
                             \\HOST = {ord(letter)} }}
        }}""" for number, (letter, region, access) in enumerate(PROBES.values()))
    (directory / "hostile.asl").write_text(f"""DefinitionBlock ("", "SSDT", 2, "NSEV", "HOSTILE", 1) {{
        OperationRegion (PORT, SystemIO, 0xE9, 1)
        Field (PORT, ByteAcc, NoLock, Preserve) {{ HOST, 8 }}
        {devices}
    }}""")
    run("iasl", directory / "hostile.asl")


def run_our_kernel(machine, variant, line, script, options):
    """Returns what its console shows."""
    kernel = linux.lab_kernel()
    shutil.copy(kernel / "vmlinuz", machine.state / "our-vmlinuz")
    shutil.copy(images.initrd(kernel, "guest"), machine.state / "our-initrd")

    line = f'{GUEST_ARGUMENTS} {line} panic=-1 rdinit=/bin/busybox -- sh -c "{script}; busybox sleep 1"'
    console = machine.read(f"""qemu-system-x86_64 -nodefaults -display none -no-reboot -accel kvm -cpu host -m 192 \\
        -machine q35,sata=off,i8042=off {shlex.join(encryption.own_key(variant) if variant else [])} \\
        -bios {STOCK_FIRMWARE} -kernel /lab/our-vmlinuz -initrd /lab/our-initrd -append {shlex.quote(line)} \\
        -serial stdio {options}""")
    assert "Attempted to kill init" in console
    return console


def boot(machine, variant, line=""):
    """Returns the probes that succeeded, and whether the guest has the host's file."""
    hostile_table(machine.state)
    console = run_our_kernel(machine, variant, line, SCRIPT, "-acpitable file=/lab/hostile.aml "
                             "-fw_cfg name=opt/from-the-host,string=x -debugcon file:/lab/log/probes.log")
    return ({name for name, (letter, _, _) in PROBES.items() if letter in machine.log("probes")},
            "from-the-host" in console)


@pytest.mark.variants("sev-snp")
def test_they_reach_only_the_hosts_own_devices(machine):
    assert boot(machine, "sev-snp") == ({"hpet"}, False)


@pytest.mark.nested
@pytest.mark.variants("sev-snp")
def test_in_other_guests_they_reach_everything(machine):
    assert boot(machine, None) == (set(PROBES), True)
    assert boot(machine, "sev-snp", "acpi.trust_tables=1") == (set(PROBES), False)


@pytest.mark.nested
@pytest.mark.variants("sev-snp")
@pytest.mark.parametrize("variant, used", [(None, True), ("sev-snp", False)])
def test_the_host_names_no_mailbox_for_starting_cpus(machine, variant, used):
    """A kernel that takes a mailbox of this version clears its address in the table, for any kernel that follows."""
    cpus = b"".join(struct.pack("<BBBBI", 0, 8, number, number, 1) for number in range(2))
    ioapic, mailbox = struct.pack("<BBxxII", 1, 12, 0xfec00000, 0), struct.pack("<BB6xQ", 16, 16, 0x1000000)
    (machine.state / "madt").write_bytes(struct.pack("<II", 0xfee00000, 1) + cpus + ioapic + mailbox)
    console = run_our_kernel(machine, variant, "acpi_apic_instance=2 maxcpus=1",
                             "busybox mount -t sysfs sys /sys; busybox tail -c 8 /sys/firmware/acpi/tables/APIC2 | "
                             "busybox od -An -tx8",
                             "-smp 2 -acpitable sig=APIC,data=/lab/madt")
    assert f" {0 if used else 0x1000000:016x}" in console.splitlines()
