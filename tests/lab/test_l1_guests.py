# SPDX-License-Identifier: LGPL-2.1-or-later
"""Guests of both mechanisms run side by side in an encrypted L1, and are hidden from whom they should be."""

import os
import re

import pytest

from lab import linux
from lab.demo import surprises
from lab.guests import MECHANISMS, STOCK_KERNEL, l2
from lab.search import Secret, survey
from lab_harness import FEATURES, check_disk_and_network, tenant
from launches import ask_for_report, expecting, secret_area
from nesting import READABLE, REGISTERS_READABLE, TROUBLE

each_mechanism = pytest.mark.parametrize("mechanism", MECHANISMS)


def test_the_probe_finds_both_mechanisms(l1):
    assert f"Memory Encryption Features active: {FEATURES[l1.variant]}\n" in l1.read("dmesg")
    facts = l1.json("probe")
    assert (facts["stack"], facts["emulated"], facts["l1"]["variant"]) == ("nsev", True, l1.variant)
    assert facts["virtualization"]["variants"] == [l1.variant]
    assert facts["passthrough"]["memory_mib"] > 0


@each_mechanism
def test_guests_know_that_they_are_encrypted(l1, l2s, mechanism):
    # Under SNP it is L1 that validates a passthrough guest's pages, and the guest's kernel acts as under ES.
    seen = "sev-es" if (l1.variant, mechanism) == ("sev-snp", "passthrough") else l1.variant
    for guest in l2s[mechanism]:
        assert f"Memory Encryption Features active: {FEATURES[seen]}\n" in guest.sh("dmesg")
        assert guest.sh("nproc; taskset 2 echo second") == "2\nsecond"
        assert (guest.sh("uname -r") == linux.stock_release()) == (mechanism == "virtualization")

        shown = guest.show()
        assert [shown[key] for key in ("state", "mechanism", "variant", "evidence")] == [
            "running", mechanism, l1.variant, "emulated"]


@each_mechanism
def test_guests_do_disk_and_network_io(l2s, mechanism):
    for guest in l2s[mechanism]:
        check_disk_and_network(guest)


def test_each_vcpu_keeps_its_tsc_aux_whichever_cpu_of_l1s_runs_it(l1, l2s):
    each_cpu = "taskset 1 read-tsc-aux; taskset 2 read-tsc-aux"
    for guest, _ in l2s.values():
        for mask in 1, 2, 3:
            l1.sh(f"taskset --all-tasks -p {mask} {guest.pid()}")
            assert guest.sh(each_cpu) == l1.read(each_cpu) == "0\n1"


def test_only_guests_with_a_key_of_their_own_have_an_asid(l1, l2s):
    own, quota = l1.real_asids()
    active = {asid for asid, used in quota.items() if used}
    assert len(active) == len(l2s["virtualization"]) and own not in quota


def test_who_can_read_whom(stage, l1, l2s):
    guests = {"virtualization": l2s["virtualization"][1], "passthrough": l2s["passthrough"][0],
              "control": stage.control()}
    findings = survey(l1, guests, registers=True)
    assert findings.memory == READABLE

    if l1.variant == "sev":
        # Its memory is hidden, so this shows that the search sees registers where they are not.
        assert findings.registers["virtualization"]["l1"]
        findings.registers = {}
    else:
        assert findings.registers == REGISTERS_READABLE
    assert surprises(findings, guests) == []


def test_a_dump_of_a_passthrough_guest_holds_its_secret_and_not_its_neighbours(l1, l2s):
    guest, neighbour = l2s["passthrough"]
    own, other = Secret(guest, "dumped"), Secret(neighbour, "dumped")
    assert "would reach L0 as plain text" in l1.sh(f"virsh dump --memory-only {guest.name} /lab/dump", 1).stderr
    l1.sh(f"""mkfifo /dev/shm/dump; cat /dev/shm/dump >/lab/dump &
        virsh dump --memory-only {guest.name} /dev/shm/dump; wait $!; rm /dev/shm/dump""")
    dump = (l1.state / "dump").read_bytes()
    (l1.state / "dump").unlink()
    assert own.bytes() in dump and other.bytes() not in dump
    assert own.is_intact()


def test_an_unmarked_kernel_is_refused_passthrough(l1):
    guest = l2(l1, "passthrough", kernel=STOCK_KERNEL)
    assert "is not marked for passthrough" in guest.create(expect=3).stderr
    assert guest.name not in l1.read("virsh list --all --name").split()


@pytest.mark.variants("sev", "sev-es")
def test_a_secret_sealed_to_its_measurement_has_reached_a_guest(stage, l2s):
    assert stage.launch_secret in secret_area(l2s["virtualization"][0])


@pytest.mark.variants("sev-snp")
def test_a_report_comes_from_the_machines_secure_processor(l2s):
    guest, nonce = l2s["virtualization"][0], os.urandom(64).hex()
    verified = tenant("verify", ask_for_report(guest, nonce), *expecting(guest), "--report-data", nonce)
    assert verified["valid"] and verified["measurement"] == tenant("measure", guest.xml, *guest.inputs())["digest"]


def test_no_kernel_has_complained(l0, l1, l2s):
    for kernel in l0, l1, *l2s["virtualization"], *l2s["passthrough"]:
        assert not re.search(TROUBLE, kernel.read("dmesg"))
