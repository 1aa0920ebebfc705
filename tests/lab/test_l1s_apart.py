# SPDX-License-Identifier: LGPL-2.1-or-later
"""Two L1s on one machine make requests that KVM never would. L0 grants each only what is its own."""

import os
import re
import struct

import pytest

from lab.hosts import L1
from lab.l1 import Resources
from nesting import TROUBLE, offers_passthrough, reload_kvm
from raw_requests import (ASID_SELF, BAD_ADDRESS, BUFFER, DATA, EXIT_INTR, EXIT_SHUTDOWN, NOT_PERMITTED, PAGE,
                          RMP_UPDATE, RUN, Command, Requests, Status, real_mode_state, with_checksum_of)
from tampering import VMSA_ADDRESS, HostileHost

MEMORY_MIB = 512
TRIES = 200

legacy = pytest.mark.variants("sev", "sev-es")
snp = pytest.mark.variants("sev-snp")
with_vmsas = pytest.mark.variants("sev-es", "sev-snp")


@pytest.fixture(scope="module")
def pair(stage):
    """Between them they have all of the machine's ASIDs. Only the second has memory above 4 GiB."""
    stage.end_l1()
    with (L1(stage.l0, Resources(MEMORY_MIB, asids=1), bare=True) as first,
          L1(stage.l0, Resources(MEMORY_MIB, MEMORY_MIB // 2, asids=1), bare=True) as second):
        yield Requests(first), Requests(second)
        assert not re.search(TROUBLE, "".join(host.read("dmesg") for host in (stage.l0, first, second)))
    assert stage.holdings() == stage.at_first


@pytest.fixture(scope="module")
def vmsa(pair):
    """That of a guest which the first L1 can run under its own key."""
    return pair[0].prepare_loop()


@pytest.fixture(scope="module")
def handles(pair):
    """A guest in each L1 that has its ASID. Both are left in mid-launch, for L0 to clear up."""
    return [requests.start_launch() for requests in pair]


def test_they_have_different_asids(pair):
    (first, first_quota), (second, second_quota) = (requests.l1.real_asids() for requests in pair)
    assert len({first, *first_quota, second, *second_quota}) == 4


def test_only_listed_commands_are_forwarded(pair):
    assert pair[0].command(Command.PLATFORM_STATUS) == Status.SUCCESS
    for command in (Command.FACTORY_RESET, Command.PEK_GEN, Command.PDH_GEN, Command.DOWNLOAD_FIRMWARE,
                    Command.DBG_DECRYPT, Command.SNP_DBG_DECRYPT, Command.SNP_CONFIG, Command.SNP_COMMIT):
        assert pair[0].command(command) == Status.INVALID_COMMAND, command


@legacy
def test_the_others_handle_is_refused(pair, handles):
    (intruder, owner), (own, theirs) = pair, handles
    assert own != theirs and intruder.command(Command.GUEST_STATUS, "I", own) == Status.SUCCESS

    for command in Command.GUEST_STATUS, Command.LAUNCH_FINISH, Command.DEACTIVATE, Command.DECOMMISSION:
        assert intruder.command(command, "I", theirs) == Status.INVALID_GUEST, command
    assert intruder.command(Command.ACTIVATE, "II", theirs, 1) == Status.INVALID_GUEST
    update = "I4xQI", theirs, intruder.address(DATA), PAGE
    assert intruder.command(Command.LAUNCH_UPDATE_DATA, *update) == Status.INVALID_GUEST

    assert owner.command(Command.GUEST_STATUS, "I", theirs) == Status.SUCCESS
    launching = 1
    assert struct.unpack_from("<8xIB", owner.read(BUFFER)) == (1, launching)


@legacy
def test_the_others_address_is_refused(pair, handles):
    (intruder, owner), data = pair, os.urandom(PAGE)
    address = owner.address(DATA)
    assert address >= 1 << 32
    owner.write(DATA, data)

    assert intruder.command(Command.LAUNCH_UPDATE_DATA, "I4xQI", handles[0], address, PAGE) == Status.INVALID_ADDRESS
    assert owner.read(DATA) == data
    assert owner.command(Command.LAUNCH_UPDATE_DATA, "I4xQI", handles[1], address, PAGE) == Status.SUCCESS
    assert owner.read(DATA) != data


@snp
def test_the_others_context_is_refused(pair, handles):
    (intruder, owner), theirs = pair, handles[1]
    for command in Command.SNP_ACTIVATE, Command.SNP_LAUNCH_FINISH, Command.SNP_DECOMMISSION:
        assert intruder.command(command, "QI", theirs, 1) == Status.INVALID_GUEST, command
    assert list(owner.l1.real_asids()[1].values()) == [True]


@snp
def test_the_others_page_can_be_neither_assigned_nor_launched_nor_taken_back(l0, pair, handles):
    intruder, owner = pair
    address, (real,) = owner.address(DATA), owner.l1.real_asids()[1]
    assert address >= 1 << 32

    def assign(requests, page, asid=1):
        immutable = 1
        return requests.make(RMP_UPDATE, page, asid << 32 | 1, immutable)

    def launch(requests, handle):
        normal_page = 1 << 1
        return requests.command(Command.SNP_LAUNCH_UPDATE, "QI4xQ", handle, normal_page, address)

    assert assign(intruder, address) == BAD_ADDRESS
    assert assign(intruder, intruder.address(DATA), asid=2) == NOT_PERMITTED
    assert assign(owner, address) == 0 and l0.rmp_owners()[real] == 1
    assert assign(owner, address) == NOT_PERMITTED

    assign(intruder, address, asid=0)
    assert l0.rmp_owners()[real] == 1
    assert launch(intruder, handles[0]) == Status.INVALID_ADDRESS
    assert launch(owner, handles[1]) == Status.SUCCESS


def test_an_asid_outside_the_quota_is_refused(pair, vmsa):
    intruder, owner = pair
    own, quota = owner.l1.real_asids()
    assert intruder.run(ASID_SELF, vmsa) == EXIT_INTR
    # To the intruder, 1 is its own whatever it is to the machine.
    for asid in {2, own, *quota} - {1}:
        assert intruder.run(asid, vmsa) == NOT_PERMITTED


@with_vmsas
def test_a_vmsa_that_is_an_l1s_own_is_refused(l0, pair, vmsa):
    host = HostileHost(l0)
    addresses = [host.word(vmcb + VMSA_ADDRESS) for requests in pair for vmcb in host.vmcbs_of(requests.l1.pid)]
    if l0.variant == "sev-snp":
        # There L1 starts its second CPU from a page of its own, which it could name.
        pages = map(str.split, l0.read(f"read-rmp vmsas {pair[0].l1.real_asids()[0]}").splitlines())
        addresses = [int(gpa, 16) for address, gpa in pages if int(address, 16) in addresses]

    assert len(addresses) >= 2 and pair[0].run(ASID_SELF, vmsa) == EXIT_INTR
    for address in addresses:
        assert pair[0].run(ASID_SELF, address) == NOT_PERMITTED


@pytest.mark.variants("sev-es")
def test_a_pooled_vmsa_is_refused_to_a_guest_with_its_own_key(pair, handles, vmsa):
    assert pair[0].run(1, vmsa) == NOT_PERMITTED


@with_vmsas
def test_a_running_vmsa_is_refused(pair, vmsa):
    requests = pair[0]

    def refusals(cpus):
        """Each request lasts until its CPU's next interrupt."""
        loops = [f"taskset -c {cpu} bash -c 'for _ in {{1..{TRIES}}}; do "
                 f"{requests.script(RUN, requests.write_vmcb(ASID_SELF, vmsa, cpu))}; done' &" for cpu in cpus]
        return requests.sh(" ".join([*loops, "wait"])).stderr.splitlines()

    assert refusals([0]) == refusals([1]) == []
    together = refusals([0, 1])
    assert 0 < len(together) < 2 * TRIES and all(line.endswith("Operation not permitted") for line in together)


@pytest.mark.variants("sev-es")
def test_an_l1_with_a_pool_can_spoil_the_others_vmsa(l0, pair, vmsa):
    """Nothing in L0 can prevent this, which is why a pool needs the policy's allow_vmsa_pool."""
    intruder, victim = pair
    theirs = victim.prepare_loop()
    # The intruder could work this out: it is all zeros, but for the next address after those of its own checksums.
    unused = victim.read(1, "pool")

    intruder.write(1, with_checksum_of(unused, real_mode_state(0)), "pool")
    assert intruder.run(ASID_SELF, vmsa + PAGE) == EXIT_INTR

    for page in 0, 1:
        victim.write(page, with_checksum_of(victim.read(page, "pool"), real_mode_state(0)), "pool")
    assert [victim.run(ASID_SELF, theirs + page * PAGE) for page in (0, 1)] == [EXIT_INTR, EXIT_SHUTDOWN]
    assert "wrong checksum" in l0.complaints()


@pytest.mark.variants("sev-es")
def test_without_the_repair_the_machine_refuses_the_vmsa(l0, pair):
    l1 = pair[1].l1
    reload_kvm(l1, "sev_vmsa_repair=0")
    assert not offers_passthrough(l1)
    assert "wrong checksum" in l0.complaints()
    assert "this CPU refuses a repaired VMSA" in l1.read("dmesg")
    reload_kvm(l1, "sev_vmsa_repair=1")
    assert offers_passthrough(l1)
