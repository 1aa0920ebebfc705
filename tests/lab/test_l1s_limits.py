# SPDX-License-Identifier: LGPL-2.1-or-later
"""What an L1 can take from its host and that host's other tenants, and a guest from its L1."""

import struct

import pytest

from bare_guests import assert_terminates, bare_qemu, launch_and_quit, run_tiny
from harness import eventually
from lab.guests import STOCK_FIRMWARE
from lab.hosts import L1
from lab.l1 import Resources
from raw_requests import (ASID_SELF, BUFFER, COMMAND, CONTEXT, DATA, DIRECTORY, EXIT_INTR, PAGE, RUN, Command, Requests,
                          Status, real_mode_state, with_checksum_of)
from tampering import poke_cpu

KVM_MAX_VCPUS = 1024
DEBUG_SWAP = 1 << 5
FLUSHES_PER_SECOND = 20
ROUNDS = 4 * FLUSHES_PER_SECOND

es = pytest.mark.variants("sev-es")


@pytest.fixture(scope="module")
def requests(bare_l1):
    return Requests(bare_l1)


@pytest.fixture
def handle(requests):
    yield requests.start_launch()
    for command in Command.SHUTDOWN, Command.DF_FLUSH:
        assert requests.command(command) == Status.SUCCESS


def command_script(requests, command):
    """Prints the status."""
    request = requests.script(COMMAND, command, requests.address(BUFFER))
    return f"{request}; read -r status <{DIRECTORY}/result; echo $status"


def reactivation_script(requests):
    """The buffer has to hold a handle and ASID 1."""
    return "; ".join(command_script(requests, command)
                     for command in (Command.DEACTIVATE, Command.DF_FLUSH, Command.ACTIVATE))


@pytest.mark.variants("sev-snp")
def test_a_host_with_snp_on_gives_no_es_l1_a_pool(stage, l0):
    stage.end_l1()
    with L1(l0, Resources(512, asids=0), bare=True, variant="sev-es") as l1:
        eventually(lambda: "an SEV-ES guest cannot have passthrough" in l1.log("qemu"))


@pytest.mark.variants("sev-snp")
def test_a_passthrough_guest_cannot_rescind_a_page(bare_l1):
    assert_terminates(bare_l1, "rescind")


@es
def test_a_launch_reaches_the_firmware_in_small_parts(l0, bare_l1, requests):
    """L1's CPU takes no interrupt during each."""
    size = int(bare_l1.read(f"stat -Lc %s {STOCK_FIRMWARE}"))
    before = int(l0.read(f"cat {bare_l1.debugfs}/hypercalls"))
    launch_and_quit(bare_l1, bare_qemu(bare_l1, "virtualization"))
    assert int(l0.read(f"cat {bare_l1.debugfs}/hypercalls")) - before >= size // (32 << 10)
    # KVM would flush only once it needed the ASID again.
    assert requests.command(Command.DF_FLUSH) == Status.SUCCESS


@es
def test_a_guests_crash_costs_no_vmsa_if_the_cpu_keeps_it_sound(bare_l1):
    run_tiny(bare_l1, "crash")
    assert bare_l1.read("cat /sys/kernel/nested_sev/vmsa_pool/size") == "2"
    assert_terminates(bare_l1)


@es
def test_debugswap_in_a_vmsa_leaves_the_hosts_breakpoints_alone(l0, requests):
    pool, dr0 = requests.prepare_loop(), f"{poke_cpu(l0)}/dr0"
    requests.write(1, with_checksum_of(requests.read(1, "pool"), real_mode_state(0, DEBUG_SWAP)), "pool")
    l0.sh(f"echo 4096 >{dr0}")
    assert requests.run(ASID_SELF, pool + PAGE) == EXIT_INTR
    assert l0.read(f"cat {dr0}") == "4096"


@es
def test_an_l1_gets_no_more_checksum_slots_than_any_one_vm(requests, handle):
    def escaped(address):
        return "".join(f"\\x{byte:02x}" for byte in struct.pack("<I4xQI", handle, address, PAGE))

    statuses = requests.l1.read("\n".join([f"add() {{ printf $1 >{DIRECTORY}/shared; "
                                           f"{command_script(requests, Command.LAUNCH_UPDATE_VMSA)}; }}",
                                           *(f"add '{escaped(requests.spare + number * PAGE)}'"
                                             for number in range(KVM_MAX_VCPUS))])).split()
    pool = int(requests.l1.read("cat /sys/kernel/nested_sev/vmsa_pool/size"))
    assert list(map(int, statuses)) == [Status.SUCCESS] * (KVM_MAX_VCPUS - pool) + [Status.RESOURCE_LIMIT] * pool


@pytest.fixture
def vmsa(requests, handle):
    """The address of the VMSA of a guest with its own key, which loops."""
    code, vmsa = requests.address(DATA), requests.address(CONTEXT)
    requests.write(DATA, b"\xeb\xfe")
    requests.write(CONTEXT, real_mode_state(0))
    assert requests.command(Command.LAUNCH_UPDATE_DATA, "I4xQI", handle, code, PAGE) == Status.SUCCESS
    assert requests.command(Command.LAUNCH_UPDATE_VMSA, "I4xQI", handle, vmsa, PAGE) == Status.SUCCESS
    requests.prepare_loop(code)
    assert requests.run(1, vmsa) == EXIT_INTR
    return vmsa


@es
def test_the_vmsa_of_a_guest_with_its_own_key_is_in_no_page_of_l1s(requests, vmsa):
    """Or L1 could map it into a guest of its own making, which could then do what a pool allows."""
    requests.write(CONTEXT, bytes(PAGE))
    assert requests.run(1, vmsa) == EXIT_INTR


@es
def test_a_guest_keeps_its_key_while_it_runs(l0, requests, handle, vmsa):
    # A request lasts until its CPU's next interrupt, so the guest is running nearly all the time.
    requests.write(BUFFER, struct.pack("<II", handle, 1))
    statuses = requests.sh(f"""taskset -c 0 bash -c 'until [ -e /run/enough ]; do
            {requests.script(RUN, requests.write_vmcb(1, vmsa))}; done' 2>/dev/null &
        sleep 1
        taskset -c 1 bash -c 'for _ in {{1..10}}; do {reactivation_script(requests)}; sleep 0.1; done'
        touch /run/enough; wait""").stdout.split()
    assert Status.ACTIVE in map(int, statuses[::3])
    assert l0.complaints() == ""


@es
def test_an_l1_has_to_wait_for_more_flushes_of_the_hosts_caches(requests, handle):
    requests.write(BUFFER, struct.pack("<II", handle, 1))
    start, *statuses, end = requests.sh(f"""echo $EPOCHREALTIME
        for _ in {{1..{ROUNDS}}}; do {reactivation_script(requests)}; done
        echo $EPOCHREALTIME""").stdout.split()
    assert statuses == ["0"] * 3 * ROUNDS
    # The first and the last second's worth may each come at once.
    assert float(end) - float(start) >= ROUNDS / FLUSHES_PER_SECOND - 2


@es
def test_shared_pages_are_charged_to_their_cgroup_and_given_back(bare_l1, requests):
    def figure(file):
        return int(bare_l1.read(f"cat {file}"))

    size, charge, pool = 16 << 20, "/sys/fs/cgroup/hoarder/memory.current", "/sys/kernel/nested_sev/shared_pool"
    bare_l1.sh(f"""cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control; mkdir hoarder
        echo $$ >hoarder/cgroup.procs; echo {size // PAGE} >{DIRECTORY}/hoard""")
    assert figure(charge) >= size and figure(pool) >= size
    bare_l1.sh(f"echo 0 >{DIRECTORY}/hoard")
    eventually(lambda: figure(charge) < size // 2 and figure(pool) < size // 2, 60)
