# SPDX-License-Identifier: LGPL-2.1-or-later
"""The machine notices when L0's KVM lacks a guard whose loss only real hardware would otherwise punish."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from bare_guests import MONITOR, ask_monitor, assemble, assert_terminates, bare_qemu, start_in_background
from lab import cache, linux
from lab.hosts import L0
from nesting import kill, small_l1

pytestmark = pytest.mark.xdist_group("guards")


def await_exits(host, pid, count):
    """More of them than there have been so far."""
    host.sh(f"""exits=$(echo /sys/kernel/debug/kvm/{pid}-*/exits); enough=$(($(<$exits) + {count}))
        while [ $(<$exits) -lt $enough ]; do sleep 0.1; done""")


def share_a_cpu(l0):
    """L1's vCPUs take turns on it, with one ASID."""
    with small_l1(l0) as l1:
        l0.sh(f"taskset --all-tasks --pid 1 {l1.pid}")
        assert_terminates(l1)


def move_between_cpus(l0):
    """L1's vCPU often arrives while L1 runs, and goes on to its guest only later."""
    with small_l1(l0) as l1:
        start_in_background(l1, f"taskset 1 {bare_qemu(l1, 'virtualization')}")
        l0.sh(f"for n in {{0..59}}; do taskset --all-tasks --pid $((1 + n % 2)) {l1.pid}; sleep 0.05; done")


def protect_a_guests_pages(l0):
    """To measure their dirty rate, KVM takes away a guest's right to write to them.

    The machine checks only samples, and only at exits. A real firmware may be idle by then, or write each page again.
    """
    assemble("exiting-firmware.S", l0.state / "exiting.bin")
    pid = start_in_background(l0, "taskset 1 qemu-system-x86_64 -nodefaults -display none -accel kvm -m 64 "
                                  f"-bios /lab/exiting.bin {MONITOR}")
    await_exits(l0, pid, 2000)
    ask_monitor(l0, "calc_dirty_rate -b 2")
    l0.sh("sleep 2")
    kill(l0, pid)


def reuse_a_guests_pages(l0):
    """With the next guest, which has an ASID of its own: to reuse the first's, L0 would flush anyway."""
    with small_l1(l0, asids=2) as l1:
        l1.sh("true")
        # Linux shares the 2 MiB of its .bss..decrypted without a flush.
        assert len(l0.complaints().splitlines()) <= 512
        for _ in range(2):
            pid = start_in_background(l1, bare_qemu(l1, "virtualization"))
            await_exits(l1, pid, 50)
            kill(l1, pid)
            l1.sh("sleep 2")


@dataclass
class Guard:
    """A statement in a function of the series, what shows its loss, and what the machine should then log."""
    file: str
    function: str
    statement: str
    workload: Callable[[L0], None]
    complaint: str


GUARDS = {
    "clean-bit": Guard("nested.c", "void recalc_intercepts(", "vmcb_mark_dirty(svm->vmcb01.ptr, VMCB_INTERCEPTS);",
                       share_a_cpu, "clean bit 0 is set"),
    "tlb-of-another-vcpu": Guard("sev.c", "void pre_sev_run(", "svm->vmcb->control.tlb_ctl = TLB_CONTROL_FLUSH_ASID;",
                                 share_a_cpu, "for another nested page table or vCPU without a TLB flush"),
    "tlb-of-another-cpu": Guard("nested_sev.c", "unsigned int nested_sev_pre_run(", "nested_sev_flush_tlbs(svm);",
                                move_between_cpus, "has run on another CPU without a TLB flush"),
    "tlb-of-an-old-table": Guard("svm.c", "static void svm_flush_tlb_asid(",
                                 "svm->vmcb->control.tlb_ctl = TLB_CONTROL_FLUSH_ASID;",
                                 protect_a_guests_pages, "has changed in its nested page table"),
    "cache-flush": Guard("vsp.c", "static void vsp_clean_cpu(", "wbinvd();",
                         reuse_a_guests_pages, "a cache has dirty lines"),
}


def kvm_without(guard):
    checked = linux.hosts_are_checked()

    def make(build):
        with cache.locked(linux.lab_name(checked)):
            tree = linux.configure_lab_tree(build, checked)
            source = tree / "source/arch/x86/kvm/svm" / guard.file
            text = source.read_text()
            start = text.index(guard.function)
            at = text.index(guard.statement, start, text.index("\n}\n", start))
            # The next build applies the series again, and that puts the statement back.
            source.write_text(text[:at] + "{}" + text[at + len(guard.statement):])
            linux.kbuild(build, tree, "modules")
            shutil.copy(tree / "build/arch/x86/kvm/kvm-amd.ko", build.out)

    return cache.artifact("unguarded-kvm", f"a KVM without {guard.statement}",
                          [linux.host_kernel(), guard.file, guard.function, guard.statement], make) / "kvm-amd.ko"


def complaints_under(l0, module, workload):
    l0.sh(f"rmmod kvm_amd; insmod {module}")
    workload(l0)
    return l0.complaints()


@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_the_machine_complains_only_without_the_guard(guard, tmp_path):
    """A CPU whose caches are not coherent across keys cannot have passthrough guests."""
    properties = ["sev-coherent=off"] if guard.workload is reuse_a_guests_pages else []
    unguarded = kvm_without(guard)
    with L0(tmp_path, "sev-es", bare=True, model="genoa", cpu_properties=properties) as l0:
        assert complaints_under(l0, linux.host_kernel() / "modules/kvm-amd.ko", guard.workload) == ""
        assert guard.complaint in complaints_under(l0, unguarded, guard.workload)
