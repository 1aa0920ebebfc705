# SPDX-License-Identifier: LGPL-2.1-or-later
"""The machine keeps a hostile host out. Searches and writes are first shown to work on an unencrypted guest."""

import hashlib
import re

import pytest

from harness import eventually
from lab.guests import Guest
from lab.search import Secret, count_in_memory
from tampering import ASID, DIRECTORY, NESTED_CR3, PAGE, VMSA_ADDRESS, Tamper

RMP_FAULT = 1 << 31

es = pytest.mark.variants("sev-es")
snp = pytest.mark.variants("sev-snp")


def digest_in(guest, secret):
    return guest.sh(f"head -c 32 {secret.file} | sha256sum").split()[0]


def holds(guest, secret, content):
    return digest_in(guest, secret) == hashlib.sha256(content).hexdigest()


def test_a_search_of_the_hosts_memory_finds_only_the_unencrypted_secret(machine, guest, control):
    hidden, plain = Secret(guest, "sought"), Secret(control, "sought")
    in_guest, in_control = count_in_memory(machine, hidden.inverted, plain.inverted)
    assert in_guest == 0 and in_control > 0
    assert holds(guest, hidden, hidden.bytes())


def test_the_cpu_and_dma_see_the_same_ciphertext(machine, guest, control):
    def views(owner):
        secret, tamper = Secret(owner, "read"), Tamper(owner)
        address = tamper.host_address(secret.gpa)
        tamper.command(f"dma-out {address} /lab/by-dma")
        assert (machine.state / "by-dma").read_bytes() == tamper.read(address, PAGE)
        return secret.bytes(), tamper.read(address, PAGE)

    secret, page = views(control)
    assert page == secret.ljust(PAGE, b"\0")

    # The rest of the page is zeros, and the address is mixed into each block.
    secret, page = views(guest)
    assert secret[:16] not in page
    assert len({page[start:start + 16] for start in range(0, PAGE, 16)}) == PAGE // 16


@pytest.mark.variants("sev", "sev-es")
def test_without_snp_a_host_write_garbles_one_block(guest):
    secret, tamper = Secret(guest, "garbled"), Tamper(guest)
    address = tamper.host_address(secret.gpa)
    before = tamper.read(address, 16)

    tamper.write(address, bytes([before[0] ^ 1]))
    seen = bytes.fromhex(guest.sh(f"head -c 32 {secret.file} | xxd -p"))
    assert seen[16:] == secret.bytes()[16:]
    assert sum(a != b for a, b in zip(seen, secret.bytes())) > 8

    tamper.write(address, before)
    assert holds(guest, secret, secret.bytes())


@es
@pytest.mark.parametrize("attack", ["alter", "replay"])
def test_a_tampered_vmsa_is_refused(machine, attack):
    with Guest(machine, "sev-es", kernel=None, memory=128, vcpus=1) as guest:
        guest.create()
        tamper = Tamper(guest)
        vmsa = tamper.control(VMSA_ADDRESS)
        refusal = f"VMSA at {vmsa:#x}: wrong checksum"

        with tamper.paused():
            old = tamper.read(vmsa, PAGE)
            tamper.write(vmsa, old)
        eventually(lambda: tamper.read(vmsa, PAGE) != old)
        assert guest.is_alive() and machine.complaints() == ""

        with tamper.paused():
            # A block of the general registers, which VMRUN has no other reason to refuse.
            tamper.write(*((vmsa, old) if attack == "replay" else (vmsa + 0x340, b"tampered")))
        eventually(lambda: not guest.is_alive())
        assert refusal in machine.complaints()


@snp
@pytest.mark.nested
def test_with_snp_on_a_write_to_the_running_vmsa_of_an_es_guest_faults(machine):
    with Guest(machine, "sev-es", kernel=None, memory=128, vcpus=1) as guest:
        guest.create()
        tamper = Tamper(guest)
        # The checksum does not cover these bytes.
        write = f"dd if=/dev/zero of={DIRECTORY}/memory oflag=seek_bytes bs=16 count=1 conv=notrunc " \
                f"seek={tamper.control(VMSA_ADDRESS) + PAGE - 16}"
        machine.sh(f"virsh vcpupin {guest.name} 0 0")
        with tamper.paused():
            machine.sh(write)
        assert "Bad address" in machine.sh(f"for _ in {{1..200}}; do taskset 2 {write}; done", 1).stderr


@snp
def test_a_host_write_faults(machine, guest, control):
    forged = b"forged!!" * 4
    (machine.state / "forged").write_bytes(forged.ljust(PAGE, b"\0"))

    plain, tamper = Secret(control, "written"), Tamper(control)
    tamper.write(tamper.host_address(plain.gpa), forged[::-1])
    assert holds(control, plain, forged[::-1])
    tamper.command(f"dma-in {tamper.host_address(plain.gpa)} /lab/forged")
    assert holds(control, plain, forged)

    secret, tamper = Secret(guest, "written"), Tamper(guest)
    assert "Bad address" in tamper.write(tamper.host_address(secret.gpa), forged, expect=1).stderr
    tamper.command(f"dma-in {tamper.host_address(secret.gpa)} /lab/forged")
    assert holds(guest, secret, secret.bytes())


@snp
def test_an_alias_faults(machine, guest):
    first, second, tamper = Secret(guest, "first"), Secret(guest, "second"), Tamper(guest)
    own_page = tamper.host_address(second.gpa)
    tracing = "/sys/kernel/debug/tracing"
    machine.sh(f"cd {tracing}/events/kvm/kvm_page_fault; echo 'error_code & {RMP_FAULT}' >filter; echo 1 >enable")

    tamper.point(second.gpa, tamper.host_address(first.gpa))
    guest.sh(f"(sleep 1; printf %032d 0 | dd of={second.file} conv=notrunc) >/dev/null 2>&1 &")
    eventually(lambda: f"address {second.gpa:#018x}" in machine.read(f"head -n 20 {tracing}/trace"))
    machine.sh(f"echo 0 >{tracing}/events/enable")

    # With its own page back the write goes through, and the other page never saw it.
    tamper.point(second.gpa, own_page)
    eventually(lambda: holds(guest, second, b"0" * 32))
    assert holds(guest, first, first.bytes())


@snp
def test_a_remap_faults(machine, guest):
    secret, tamper = Secret(guest, "remapped"), Tamper(guest)
    own_page, spare = tamper.host_address(secret.gpa), tamper.command("spare")
    tamper.command(f"assign {spare} {secret.gpa} {tamper.control(ASID, 4)}")
    try:
        tamper.point(secret.gpa, spare)
        guest.sh(f"(sleep 1; sha256sum {secret.file} && echo 'read it' >/dev/console) >/dev/null 2>&1 &")
        # Linux cannot recover from that #VC, and asks to be stopped.
        eventually(lambda: "guest requested termination" in machine.read("dmesg"))
        assert "read it" not in guest.console()
    finally:
        tamper.point(secret.gpa, own_page)
        guest.destroy()
        tamper.command(f"release {spare}")
    assert f"GPA {secret.gpa:#018x}, which it has not validated" in machine.complaints()


@pytest.mark.variants("sev")
def test_an_asid_reused_without_a_flush_is_reported(machine, control):
    # A vCPU that moves to another CPU gets a new ASID.
    machine.sh(f"virsh vcpupin {control.name} 0 0")
    tamper = Tamper(control)
    root, copy = tamper.control(NESTED_CR3), tamper.command("spare")
    tamper.write(copy, tamper.read(root, PAGE))
    control.sh("taskset 1 true")
    assert machine.complaints() == ""

    tamper.write(tamper.vmcbs[0] + NESTED_CR3, copy.to_bytes(8, "little"))
    control.sh("taskset 1 true")
    tamper.write(tamper.vmcbs[0] + NESTED_CR3, root.to_bytes(8, "little"))
    machine.sh(f"virsh destroy {control.name}")
    assert re.search(r"CPU 0 reuses ASID \d+ for another nested page table", machine.complaints())
