# SPDX-License-Identifier: LGPL-2.1-or-later
"""The emulated CPU's SVM, mostly without Linux in between. svm-probe.c says what each name stands for."""

import re

import pytest

import efi
from harness import run
from lab import machine
from lab.guests import SMALL_FIRMWARE, STOCK_FIRMWARE
from lab.hosts import L0

VMMCALL, SELECTIVE_CR0, ALIGNMENT_CHECK, NESTED_FAULT, INVALID = 0x81, 0x65, 0x51, 0x400, 2**64 - 1
INVALID_OPCODE = 0x46
USER_ACCESS, FETCH, LAST_STAGE = 4, 0x10, 1 << 32
NMI = 0x80000202

EVERY_MODEL = {
    "32-bit": VMMCALL, "32-bit with a reserved bit in CR3": INVALID, "LMSW that changes nothing": SELECTIVE_CR0,
    "aligned load": VMMCALL, "unaligned load": ALIGNMENT_CHECK, "unaligned load without CR0.AM": VMMCALL,
    "nested fetch fault": LAST_STAGE | USER_ACCESS, "nested fetch fault with SMEP": LAST_STAGE | USER_ACCESS | FETCH,
    "global PML4E": NESTED_FAULT, "unrecorded branch": 0, "branch from": 0, "branch to": 4,
    "filled": 6000, "copied over itself": 9001, "copied": 12001, "left to copy at a fault": 2900,
    "blocked NMI": VMMCALL, "the APIC's timer runs": 1, "SKINIT, which the CPU lacks": INVALID_OPCODE,
}
BY_MODEL = {
    "milan": {"event with a pending NMI": 0, "virtual NMIs without the intercept": VMMCALL, "TSC ratio": 1},
    "genoa": {"event with a pending NMI": NMI, "virtual NMIs without the intercept": INVALID, "TSC ratio": 100,
              "STAR at the nested address": 0x5a5a},
}
COMPLAINTS = {"milan": [], "genoa": ["svm: control.tsc_offset has changed, but the VMCB's clean bit 0 is set"]}


@pytest.mark.parametrize("model", machine.MODELS)
def test_the_cpu_does_as_the_architecture_says(model, tmp_path):
    efi.build_kernel("svm-probe.c", tmp_path / "probe.efi")
    result = run(*machine.platform_arguments(machine.Machine("sev", False, tmp_path, model=model)),
                 "-nodefaults", "-no-reboot", "-display", "none", "-machine", "q35,sata=off,smm=off",
                 "-accel", "tcg,thread=single", "-icount", "shift=1", "-bios", STOCK_FIRMWARE, "-serial", "stdio",
                 "-device", "isa-debug-exit,iobase=0xf4", "-d", "guest_errors", "-kernel", tmp_path / "probe.efi",
                 stdin="", expect=1, timeout=120)

    found = {name: int(value, 16) for name, value in re.findall(r"<([^<=]+)=(\w+)>", result.stdout)}
    assert found == EVERY_MODEL | BY_MODEL[model]
    assert re.findall("^svm: .*", result.stderr, re.MULTILINE) == COMPLAINTS[model]


def test_one_cpu_runs_guests_while_the_other_restores_its_fpu(tmp_path):
    """Each restore clears a pin of the first CPU, which QEMU keeps in one word with GIF and the nested paging flag."""
    run("gcc", "-static", "-x", "c", "-o", tmp_path / "restore", "-", stdin="""int main(void) {
        static _Alignas(16) char area[512];
        for (__builtin_ia32_fxsave(area);;) __builtin_ia32_fxrstor(area);
    }""")
    with L0(tmp_path, "sev", bare=True, seconds=300) as l0:
        l0.sh("taskset 2 /lab/restore &")
        assert "Unable to mount root fs" in l0.read(f"""taskset 1 qemu-system-x86_64 -nodefaults -display none \\
            -accel kvm -cpu host -machine q35 -no-reboot -serial stdio -bios {SMALL_FIRMWARE} \\
            -kernel /lab/vmlinuz -append 'console=ttyS0 panic=-1'""")
        assert l0.complaints() == ""
