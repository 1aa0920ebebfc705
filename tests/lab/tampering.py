# SPDX-License-Identifier: LGPL-2.1-or-later
"""A hostile host's view of its memory and its guests, through module/tamper.c and KVM's fault injection."""

import re
from contextlib import contextmanager
from pathlib import Path

from lab import linux
from nesting import TROUBLE

DIRECTORY = "/sys/kernel/debug/tamper"
PAGE = 4096
FRAME_MASK = (1 << 51) - PAGE
LARGE_PAGE_BIT = 1 << 7
# In the error code of a nested page fault.
RMP_FAULT = 1 << 31

# Offsets in a VMCB.
ASID, TLB_CONTROL, NESTED_CR3, VMSA_ADDRESS = 0x58, 0x5c, 0xb0, 0x108
FLUSH_ASID = b"\3"

SCRIBBLE_TARGETS = {"exit": 1, "vmcb": 2, "npt": 4, "msrpm": 8, "command": 16, "ghcb": 32, "rmp": 64}


@contextmanager
def scribbling(l1, target, interval=1, ghcb=0):
    """Gives a function that says how often it has happened. Afterwards, L1 has to be well."""
    def count():
        return int(l1.l0.read(f"cat {directory}/count"))

    directory = f"{l1.debugfs}/nested_sev_scribble"
    before = count()
    l1.l0.sh(f"cd {directory}; echo {before} >seed; echo {interval} >interval; echo {ghcb} >ghcb; "
             f"echo {SCRIBBLE_TARGETS[target]} >targets")
    try:
        yield lambda: count() - before
    finally:
        l1.l0.sh(f"cd {directory}; echo 0 >targets")
    assert count() > before
    assert not re.search(TROUBLE, l1.read("dmesg") + l1.l0.read("dmesg"))
    # The machine may well object to what becomes of the guest.
    l1.l0.complaints()


class HostileHost:
    def __init__(self, machine):
        self.machine = machine
        build = linux.stock_module if machine.description.stock else linux.host_module
        machine.sh(f"[ -d {DIRECTORY} ] || insmod {build(Path(__file__).parent / 'module/tamper.c')}/tamper.ko")

    def vmcbs_of(self, pid):
        vcpus = self.machine.read(f"ls /sys/kernel/debug/kvm/{pid}-*/vcpu*/pid").split()
        return [self.command(f"vmcb {path}") for path in vcpus]

    def command(self, line):
        return int(self.machine.read(f"echo {line} >{DIRECTORY}/command; cat {DIRECTORY}/command"))

    def result(self):
        return int(self.machine.read(f"cat {DIRECTORY}/command"))

    def read(self, address, size):
        self.machine.sh(f"dd if={DIRECTORY}/memory of=/lab/bytes iflag=skip_bytes skip={address} bs={size} count=1")
        return (self.machine.state / "bytes").read_bytes()

    def write(self, address, data, expect=0):
        (self.machine.state / "bytes").write_bytes(data)
        return self.machine.sh(f"dd if=/lab/bytes of={DIRECTORY}/memory oflag=seek_bytes seek={address} bs={len(data)} "
                               "conv=notrunc", expect)

    def word(self, address, size=8):
        return int.from_bytes(self.read(address, size), "little")

    @contextmanager
    def swapped(self, first, second):
        """Exchanges two of the host's pages wherever KVM maps them. Gives the number of entries that changed."""
        try:
            yield self.command(f"swap {first} {second}")
        finally:
            self.command("unswap")


class Tamper(HostileHost):
    """With one guest in mind."""

    def __init__(self, guest):
        super().__init__(guest.machine)
        self.guest, self.vmcbs = guest, self.vmcbs_of(guest.pid())

    def control(self, offset, size=8):
        return self.word(self.vmcbs[0] + offset, size)

    def nested_entry(self, gpa):
        """Where the nested page table's last entry for `gpa` is, and how many bytes it maps."""
        table = self.control(NESTED_CR3)
        for shift in 39, 30, 21, 12:
            entry = (table & FRAME_MASK) + (gpa >> shift) % 512 * 8
            table = self.word(entry)
            assert table & 1, "the guest has not touched that address"
            if shift == 12 or table & LARGE_PAGE_BIT:
                return entry, 1 << shift

    def host_address(self, gpa):
        entry, size = self.nested_entry(gpa)
        return (self.word(entry) & FRAME_MASK) + gpa % size

    @contextmanager
    def paused(self):
        self.machine.sh(f"virsh suspend {self.guest.name}")
        yield
        self.machine.sh(f"virsh resume {self.guest.name}", None)

    def point(self, gpa, address):
        """Backs `gpa` with another page, and tells neither KVM nor the guest."""
        entry, size = self.nested_entry(gpa)
        assert size == PAGE
        with self.paused():
            self.write(entry, (self.word(entry) & ~FRAME_MASK | address).to_bytes(8, "little"))
            for vmcb in self.vmcbs:
                self.write(vmcb + TLB_CONTROL, FLUSH_ASID)


def poke_cpu(host):
    """Loads module/poke-cpu.c, and returns its directory."""
    directory = "/sys/kernel/debug/poke-cpu"
    module = linux.host_module(Path(__file__).parent / "module/poke-cpu.c") / "poke-cpu.ko"
    host.sh(f"[ -d {directory} ] || insmod {module}")
    return directory
