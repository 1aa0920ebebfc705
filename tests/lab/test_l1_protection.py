# SPDX-License-Identifier: LGPL-2.1-or-later
"""Under SNP, passthrough guests have one key, and still no page of one can pass for another's. These tests end them."""

import pytest

from bare_guests import bare_qemu, launch_and_quit
from harness import eventually
from lab.search import Secret
from nesting import kill_guests, ranges
from tampering import PAGE, RMP_FAULT, HostileHost

pytestmark = pytest.mark.variants("sev-snp")


@pytest.fixture(scope="module")
def secrets(stage):
    """One in each passthrough guest, and one in L1."""
    return [Secret(owner, "guarded") for owner in (*stage.guests()["passthrough"], stage.l1())]


def swapped(l1, *secrets):
    asid, _ = l1.real_asids()
    pages = [int(l1.l0.read(f"read-rmp find {asid} {secret.gpa}").split()[0], 16) for secret in secrets]
    return HostileHost(l1.l0).swapped(*pages)


def assert_reading_stops_its_guest(l1, secret):
    guest = secret.owner
    guest.sh(f"(sleep 1; sha256sum {secret.file} && echo 'read it' >/dev/console) >/dev/null 2>&1 &")
    eventually(lambda: not guest.is_alive(), 300)
    assert f"RMP fault at {secret.gpa:#x} in a passthrough guest" in l1.read("dmesg")
    assert "read it" not in guest.console()


def test_a_swap_between_two_guests_faults(l1, secrets):
    first, second, _ = secrets
    assert first.is_intact()
    with swapped(l1, first, second) as entries:
        assert entries >= 2
        assert_reading_stops_its_guest(l1, first)
    assert second.is_intact()


def test_a_swap_between_a_guest_and_l1_faults_in_both(l0, l1, secrets):
    _, guests, l1s = secrets
    before = l1.read(f"sha256sum {l1s.file}")

    with swapped(l1, guests, l1s) as entries:
        assert entries >= 2
        assert_reading_stops_its_guest(l1, guests)

        # L1's own read gets no further until L0 puts the right page back.
        host = HostileHost(l0)
        assert host.command(f"unswap-at {l1s.gpa}") == 0
        assert l1.read(f"sha256sum {l1s.file}") == before
        assert host.result() & RMP_FAULT


def test_a_range_is_wiped_before_its_next_guest(l1, secrets):
    secret, page = secrets[0], l1.state / "page"
    guest = secret.owner
    (base, _), = ranges(guest)
    save = f'pmemsave {secret.gpa} {PAGE} "/lab/{page.name}"'
    l1.sh(f"virsh qemu-monitor-command --hmp {guest.name} '{save}'")
    assert page.read_bytes().startswith(secret.bytes())

    kill_guests(l1, guest)
    launch_and_quit(l1, bare_qemu(l1, "passthrough", base=base, memory=guest.memory), monitor=save)
    assert page.read_bytes() == bytes(PAGE)
