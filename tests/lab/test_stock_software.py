# SPDX-License-Identifier: LGPL-2.1-or-later
"""Software that we did not write accepts the machine, and nsevd runs it with nothing rehearsed."""

import re

import pytest

from lab import linux
from lab.common import VARIANTS
from lab.guests import Guest
from lab.machine import TSC_KHZ
from lab_harness import FEATURES, check_disk_and_network


def test_kvm_enables_the_variant(machine):
    assert machine.read("uname -r") == linux.stock_release()
    for variant in VARIANTS:
        enabled = machine.read(f"cat /sys/module/kvm_amd/parameters/{variant.replace('-', '_')}") == "Y"
        assert enabled == (VARIANTS.index(variant) <= VARIANTS.index(machine.variant))
    assert f"kvm_amd: {machine.variant.upper()} enabled" in machine.read("dmesg")


def test_linux_is_told_the_rate_of_the_tsc(machine):
    assert f"tsc: Detected {TSC_KHZ / 1000:.3f} MHz" in machine.read("dmesg")


def test_the_probe_finds_it_and_says_that_it_is_emulated(machine):
    facts = machine.json("probe")
    assert (facts["stack"], facts["emulated"]) == ("upstream", True)
    assert facts["virtualization"]["variants"] == list(VARIANTS[:VARIANTS.index(machine.variant) + 1])


@pytest.mark.parametrize("name", linux.SELFTESTS)
def test_kvm_selftest(machine, name):
    result = machine.sh(f"timeout 600 {linux.selftests() / name}")
    assert "SKIP" not in result.stdout + result.stderr


def test_a_guest_knows_that_it_is_encrypted(machine, guest):
    assert f"Memory Encryption Features active: {FEATURES[machine.variant]}\n" in guest.sh("dmesg")
    assert guest.sh("nproc; taskset 2 echo second") == "2\nsecond"

    shown = machine.json(f"show {guest.name}")
    assert (shown["state"], shown["variant"], shown["evidence"]) == ("running", machine.variant, "emulated")


def test_a_guest_does_disk_and_network_io(guest):
    check_disk_and_network(guest)


def test_asids_agree_with_the_kernel_up_to_exhaustion_and_back(machine):
    pool, resource = ("asid-sev", "sev") if machine.variant == "sev" else ("asid-es-snp", "sev_es")

    def kernel_says(file):
        return int(re.search(rf"^{resource} (\d+)", machine.read(f"cat /sys/fs/cgroup/{file}"), re.MULTILINE)[1])

    def counts():
        ours = next(entry for entry in machine.json("capacity")["pools"] if entry["name"] == pool)
        assert (ours["used"], ours["total"]) == (kernel_says("misc.current"), kernel_says("misc.capacity"))
        return ours["used"], ours["total"]

    def small_guest():
        return Guest(machine, machine.variant, kernel=None, memory=64, vcpus=1)

    before, total = counts()
    guests = [small_guest() for _ in range(total - before)]
    for used, guest in enumerate(guests, before + 1):
        guest.create("--paused")
        assert counts() == (used, total)
    assert pool in small_guest().create("--paused", expect=4).stderr

    for guest in guests:
        guest.destroy()
    assert counts() == (before, total)

    # Every free ASID has been used, so this one takes the firmware's flush.
    with small_guest() as again:
        again.create("--paused")
        assert counts() == (before + 1, total)


def test_no_kernel_has_complained(machine, guest):
    assert not re.search("WARNING:|BUG:|Oops", machine.read("dmesg") + guest.sh("dmesg"))
