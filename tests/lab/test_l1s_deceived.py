# SPDX-License-Identifier: LGPL-2.1-or-later
"""L0 tells L1 lies that an honest CPU could have told."""

import struct
from contextlib import contextmanager
from pathlib import Path

import pytest

from bare_guests import TERMINATED, WatchedGuest, assert_terminates, bare_qemu, launch_and_quit, run_tiny
from harness import eventually
from lab import linux
from tampering import scribbling

SEALS = "/sys/module/kvm_amd/parameters/sev_ghcb_seals"
EXIT_IOIO = 0x7b
HPET = 0xfed00000
SERIAL_PORT, ONE_BYTE = 0x3f8, 0x10

with_ghcbs = pytest.mark.variants("sev-es", "sev-snp")
with_and_without_seals = pytest.mark.parametrize("checked", [False, True], ids=["control", "sealed"])


def request_to_print(byte):
    """A GHCB as L0 could send it to the guest in a network packet. Others could have a device send out any page."""
    ghcb = bytearray(4096)
    fields = {0x1f8: ord(byte), 0x390: EXIT_IOIO, 0x398: SERIAL_PORT << 16 | ONE_BYTE, 0x3a0: 0}
    for offset, value in fields.items():
        struct.pack_into("<Q", ghcb, offset, value)
        ghcb[0x3f0 + offset // 64] |= 1 << offset // 8 % 8
    return bytes(ghcb)


@contextmanager
def seals(l1, checked):
    l1.sh(f"echo {checked:d} >{SEALS}")
    try:
        yield
    finally:
        l1.sh(f"echo 1 >{SEALS}")


def forge_vmgexit(guest, address, checked):
    with seals(guest.l1, checked), scribbling(guest.l1, "ghcb", ghcb=address) as count:
        eventually(count)
        guest.l1.sh("sleep 1")
    assert ("internal-error" in guest.monitor("info status")) == checked
    assert not checked or f"GHCB [{address:#x}] is not sealed" in guest.l1.read("dmesg")


@with_ghcbs
@with_and_without_seals
def test_l0_cannot_have_l1_write_to_a_passthrough_guests_page(bare_l1, checked):
    with WatchedGuest(bare_l1, "spin") as guest:
        assert guest.has_its_secret()
        forge_vmgexit(guest, guest.secret_address, checked)
        assert guest.has_its_secret() == checked


@with_ghcbs
@with_and_without_seals
def test_l0_cannot_have_l1_carry_out_a_request_that_it_has_planted(bare_l1, checked):
    with WatchedGuest(bare_l1, "spin", request_to_print("!")) as guest:
        forge_vmgexit(guest, guest.planted_address, checked)
        assert guest.serial_output() == (b"" if checked else b"!")


@with_ghcbs
def test_a_request_is_served_only_for_the_vcpu_that_made_it(bare_l1):
    """L0 could report the request of one vCPU as another's exit, and so have it write to the wrong APIC."""
    assert_terminates(bare_l1, "request_of_vcpu_0")
    errors = run_tiny(bare_l1, "request_of_vcpu_1")
    assert "kvm run failed Invalid argument" in errors and TERMINATED not in errors


@pytest.mark.variants("sev-snp")
def test_l1_asks_again_for_pages_that_l0_has_not_given_back(l0, bare_l1):
    bare_l1.sh("true")
    asid, = bare_l1.real_asids()[1]
    with scribbling(bare_l1, "rmp"):
        launch_and_quit(bare_l1, bare_qemu(bare_l1, "virtualization"), monitor="cont")
        assert asid in l0.rmp_owners()
    eventually(lambda: asid not in l0.rmp_owners(), 120)
    launch_and_quit(bare_l1, bare_qemu(bare_l1, "virtualization"))


@pytest.mark.variants("sev-snp")
def test_l0_cannot_pass_off_the_firmwares_memory_as_a_device(bare_l1):
    module = linux.host_module(Path(__file__).parent / "module/map-device.c") / "map-device.ko"
    storage = bare_l1.read("grep -m 1 'ACPI Non-volatile Storage' /proc/iomem").partition("-")[0]
    bare_l1.sh(f"insmod {module} address={HPET:#x} && rmmod map_device")
    assert "Bad address" in bare_l1.sh(f"insmod {module} address=0x{storage}", 1).stderr


@with_ghcbs
def test_an_msr_that_l0_refuses_lets_no_interrupt_into_the_vc_handler(bare_l1):
    bare_l1.sh(f"insmod {linux.host_module(Path(__file__).parent / 'module/refused-msr.c')}/refused-msr.ko")
