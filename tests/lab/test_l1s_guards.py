# SPDX-License-Identifier: LGPL-2.1-or-later
"""The machine notices when L0's KVM lacks a guard whose loss only real hardware would otherwise punish."""

import shutil
from contextlib import contextmanager

import pytest

from bare_guests import assert_terminates
from lab import cache, linux
from lab.hosts import L0
from nesting import small_l1

# A file of the series, the function in it, the statement that is removed, and what the machine should then log.
GUARDS = {
    "clean-bit": ("arch/x86/kvm/svm/nested.c", "void recalc_intercepts(",
                  "vmcb_mark_dirty(svm->vmcb01.ptr, VMCB_INTERCEPTS);", "clean bit 0 is set"),
    "tlb-flush": ("arch/x86/kvm/svm/sev.c", "void pre_sev_run(",
                  "svm->vmcb->control.tlb_ctl = TLB_CONTROL_FLUSH_ASID;", "without a TLB flush"),
}

pytestmark = pytest.mark.xdist_group("guards")


def kvm_without(file, function, statement):
    def make(build):
        with cache.locked("lab-kernel"):
            tree = linux.configure_lab_tree(build)
            source = tree / "source" / file
            text = source.read_text()
            start = text.index(function)
            at = text.index(statement, start, text.index("\n}\n", start))
            # The next build applies the series again, and that puts the statement back.
            source.write_text(text[:at] + text[at + len(statement):])
            linux.kbuild(build, tree, "modules")
            shutil.copy(tree / "build/arch/x86/kvm/kvm-amd.ko", build.out)

    return cache.artifact("unguarded-kvm", f"a KVM without {statement}",
                          [linux.lab_kernel(), file, function, statement], make) / "kvm-amd.ko"


@pytest.fixture(scope="module")
def genoa(tmp_path_factory):
    with L0(tmp_path_factory.mktemp("guards"), "sev-es", bare=True, model="genoa") as l0:
        yield l0


@contextmanager
def l1_under(l0, module):
    """Both of its vCPUs are on one CPU, where they take turns with one ASID."""
    l0.sh(f"rmmod kvm_amd; insmod {module}")
    l0.complaints()
    with small_l1(l0) as l1:
        l0.sh(f"taskset --all-tasks --pid 1 {l1.pid}")
        yield l1


def test_with_every_guard_the_machine_has_nothing_to_say(genoa):
    with l1_under(genoa, linux.lab_kernel() / "modules/kvm-amd.ko") as l1:
        assert_terminates(l1)
    assert genoa.complaints() == ""


@pytest.mark.parametrize("guard", GUARDS)
def test_the_machine_names_the_guard_that_is_missing(genoa, guard):
    *place, complaint = GUARDS[guard]
    with l1_under(genoa, kvm_without(*place)) as l1:
        assert_terminates(l1)
    lines = genoa.complaints().splitlines()
    assert lines and all(complaint in line for line in lines), lines[:10]
