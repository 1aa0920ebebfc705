# SPDX-License-Identifier: LGPL-2.1-or-later
"""An L1's own requests to L0, through the module in module/requests.c. See asm/nested-sev-abi.h."""

import errno
import struct
from enum import IntEnum
from pathlib import Path

from lab import linux
from lab.encryption import POLICIES

DIRECTORY = "/sys/kernel/debug/requests"
PAGE = 4096

QUERY, RUN, COMMAND, RMP_UPDATE = range(4)
QUERY_VMSA_POOL_GPA = 3
ASID_SELF = 0xffffffff
NOT_PERMITTED, BAD_ADDRESS = -errno.EPERM, -errno.EFAULT

# The use of the module's shared pages.
BUFFER, DATA, CONTEXT, FIRST_VMCB, FIRST_TABLE = 0, 1, 2, 4, 8

# Offsets in a VMCB, and what they need to hold.
INTERCEPTS, ASID, INTERRUPT_CONTROL, EXIT_CODE, NESTED_CONTROL, NESTED_CR3 = 0xc, 0x58, 0x60, 0x70, 0x90, 0xb0
VMSA_ADDRESS, SAVE_AREA = 0x108, 0x400
INTR_NMI_SHUTDOWN_VMRUN, FLUSH_ASID, V_INTR_MASKING = 0x180000003, 3, 1 << 24
EXIT_INTR, EXIT_SHUTDOWN = 0x60, 0x7f
PRESENT_WRITABLE_USER = 7

# In a VMSA: the firmware's words, the first of three that the CPU ignores, and the end of what the checksum covers.
FIRMWARE_WORDS, SPARE_WORDS, SUMMED = slice(0x380, 0x390), 0x390, 0xfc0
CRC32C = 0x82f63b78


class Command(IntEnum):
    SHUTDOWN = 0x2
    FACTORY_RESET = 0x3
    PLATFORM_STATUS = 0x4
    PEK_GEN = 0x5
    PDH_GEN = 0x9
    DF_FLUSH = 0xa
    DOWNLOAD_FIRMWARE = 0xb
    DECOMMISSION = 0x20
    ACTIVATE = 0x21
    DEACTIVATE = 0x22
    GUEST_STATUS = 0x23
    LAUNCH_START = 0x30
    LAUNCH_UPDATE_DATA = 0x31
    LAUNCH_UPDATE_VMSA = 0x32
    LAUNCH_FINISH = 0x35
    DBG_DECRYPT = 0x60
    SNP_DECOMMISSION = 0x90
    SNP_ACTIVATE = 0x91
    SNP_GCTX_CREATE = 0x93
    SNP_LAUNCH_START = 0xa0
    SNP_LAUNCH_UPDATE = 0xa1
    SNP_LAUNCH_FINISH = 0xa2
    SNP_DBG_DECRYPT = 0xb0
    SNP_CONFIG = 0xc9
    SNP_COMMIT = 0xcb


class Status(IntEnum):
    SUCCESS = 0
    INVALID_ADDRESS = 9
    INVALID_ASID = 13
    INVALID_GUEST = 16
    INVALID_COMMAND = 17
    ACTIVE = 18
    RESOURCE_LIMIT = 23


def real_mode_state(code, sev_features=0):
    """A save area for a vCPU that is about to run the code at an address."""
    state = bytearray(PAGE)
    struct.pack_into("<HHIQ", state, 0x10, 0, 0x9b, 0xffff, code)
    efer, cr0, rflags, pat, features, xcr0 = 0xd0, 0x158, 0x170, 0x268, 0x3b0, 0x3e8
    for offset, value in {efer: 0x1000, cr0: 0x10, rflags: 2, pat: 0x7040600070406, features: sev_features,
                          xcr0: 1}.items():
        struct.pack_into("<Q", state, offset, value)
    return bytes(state)


def with_checksum_of(old, state):
    """The state as a VMSA that the CPU would take for the old one. See docs/l0-l1-interface.md."""
    new = bytearray(state)
    new[FIRMWARE_WORDS] = old[FIRMWARE_WORDS]
    for lane in range(3):
        crc = 0
        for start in range(8 * lane, SUMMED, 24):
            crc ^= int.from_bytes(old[start:start + 8], "little") ^ int.from_bytes(new[start:start + 8], "little")
            for _ in range(64):
                crc = crc >> 1 ^ CRC32C * (crc & 1)
        for _ in range((SUMMED - SPARE_WORDS) // 3 * 8):
            crc = (crc ^ CRC32C) << 1 | 1 if crc >> 31 else crc << 1
        spare = SPARE_WORDS + 8 * lane
        struct.pack_into("<I", new, spare, struct.unpack_from("<I", new, spare)[0] ^ crc)
    return bytes(new)


class Requests:
    def __init__(self, l1):
        self.l1, self.writes = l1, []
        module = linux.host_module(Path(__file__).parent / "module/requests.c") / "requests.ko"
        self.shared, self.vmsa, self.loop, self.spare = map(int, l1.read(
            f"insmod {module}; cd {DIRECTORY}; cat {{shared,vmsa,loop,spare}}_address").split())

    def address(self, page):
        return self.shared + page * PAGE

    def write(self, page, data, file="shared"):
        """It goes with the next script, as each of those takes a second."""
        source = f"page{len(self.writes)}"
        (self.l1.state / source).write_bytes(data.ljust(PAGE, b"\0"))
        self.writes.append(f"dd if=/lab/{source} of={DIRECTORY}/{file} bs={PAGE} seek={page} conv=notrunc status=none")

    def sh(self, script):
        writes, self.writes = self.writes, []
        return self.l1.sh("\n".join([*writes, script]))

    def read(self, page, file="shared"):
        self.sh(f"dd if={DIRECTORY}/{file} of=/lab/bytes bs={PAGE} skip={page} count=1")
        return (self.l1.state / "bytes").read_bytes()

    @staticmethod
    def script(function, first=0, second=0, third=0):
        return f"echo {function} {first:d} {second} {third} >{DIRECTORY}/request"

    def make(self, *words):
        """Returns L0's result."""
        result = int(self.sh(f"{self.script(*words)} || :; cat {DIRECTORY}/result").stdout)
        return result - (result >> 63 << 64)

    def command(self, command, layout="", *fields):
        """Returns the firmware's status."""
        self.write(BUFFER, struct.pack(f"<{layout}", *fields))
        return self.make(COMMAND, command, self.address(BUFFER))

    def start_launch(self):
        """Returns the handle of a guest with ASID 1. Under SNP that is the address of its context."""
        policy = int(POLICIES[self.l1.variant], 16)
        if self.l1.variant == "sev-snp":
            handle = self.address(CONTEXT)
            assert self.command(Command.SNP_GCTX_CREATE, "Q", handle) == Status.SUCCESS
            assert self.command(Command.SNP_LAUNCH_START, "QQ", handle, policy) == Status.SUCCESS
            assert self.command(Command.SNP_ACTIVATE, "QI", handle, 2) == Status.INVALID_ASID
            assert self.command(Command.SNP_ACTIVATE, "QI", handle, 1) == Status.SUCCESS
        else:
            assert self.command(Command.LAUNCH_START, "II", 0, policy) == Status.SUCCESS
            handle, = struct.unpack_from("<I", self.read(BUFFER))
            assert self.command(Command.ACTIVATE, "II", handle, 2) == Status.INVALID_ASID
            assert self.command(Command.ACTIVATE, "II", handle, 1) == Status.SUCCESS
        return handle

    def prepare_loop(self, page=None):
        """Sets up a guest that only spins, by default with L1's key. Returns its VMSA's address, if it has one."""
        snp = self.l1.variant == "sev-snp"
        # Under SNP it must see the page where L1 does. Under ES it starts at 0, as L1's kernel left the pool's first.
        self.code = self.loop if snp else 0
        shifts = range(48 if " la57" in self.l1.read("grep -m 1 ^flags /proc/cpuinfo") else 39, 11, -9)
        targets = [*(self.address(FIRST_TABLE + level) for level in range(1, len(shifts))), page or self.loop]
        for level, (shift, target) in enumerate(zip(shifts, targets)):
            entry = struct.pack("<Q", target | PRESENT_WRITABLE_USER)
            self.write(FIRST_TABLE + level, bytes((self.code >> shift) % 512 * 8) + entry)

        if snp:
            self.write(0, real_mode_state(self.code, snp), "vmsa")
        return self.vmsa if snp else self.make(QUERY, QUERY_VMSA_POOL_GPA)

    def write_vmcb(self, asid, vmsa, number=0):
        """For that guest. Returns its address."""
        vmcb = bytearray(SAVE_AREA) + real_mode_state(self.code)[:PAGE - SAVE_AREA]
        for offset, value in {INTERCEPTS: INTR_NMI_SHUTDOWN_VMRUN, ASID: FLUSH_ASID << 32 | asid,
                              INTERRUPT_CONTROL: V_INTR_MASKING, NESTED_CONTROL: 3 if self.l1.variant == "sev" else 7,
                              NESTED_CR3: self.address(FIRST_TABLE), VMSA_ADDRESS: vmsa}.items():
            struct.pack_into("<Q", vmcb, offset, value)
        self.write(FIRST_VMCB + number, bytes(vmcb))
        return self.address(FIRST_VMCB + number)

    def run(self, asid, vmsa):
        """Returns the guest's exit code, or L0's error."""
        error = self.make(RUN, self.write_vmcb(asid, vmsa))
        return error or struct.unpack_from("<I", self.read(FIRST_VMCB), EXIT_CODE)[0]
