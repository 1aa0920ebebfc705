# SPDX-License-Identifier: LGPL-2.1-or-later
"""Mitigations, and processors that differ from the lab's usual one. Each of these machines has one L1."""

import re
from itertools import pairwise

import pytest

from bare_guests import assert_terminates, bare_qemu, run_tiny
from lab.guests import STOCK_FIRMWARE
from lab.hosts import L0
from nesting import TROUBLE, offers_passthrough, reload_kvm, small_l1
from tampering import poke_cpu

POOL_SIZE = "cat /sys/kernel/nested_sev/vmsa_pool/size"
SPEC_CTRL, SSBD = 0x48, 4
NS_PER_BYTE = 4000

pytestmark = pytest.mark.xdist_group("odd-cpus")


@pytest.fixture(scope="module")
def odd_l1(tmp_path_factory):
    with L0(tmp_path_factory.mktemp("odd"), "sev-es", bare=True, traces=["sev_host_pred_cmd"],
            cpu_properties=["sev-soft-events=on", "sev-shutdown-checksum=off"],
            psp_properties=["command-ns=1000000", f"byte-ns={NS_PER_BYTE}"]) as l0:
        l1 = small_l1(l0)
        yield l1
        assert not re.search(TROUBLE, l1.read("dmesg") + l0.read("dmesg"))


def test_a_guests_first_write_to_spec_ctrl_holds(odd_l1):
    msr, block, value = "/dev/cpu/0/msr bs=8 count=1", SPEC_CTRL // 8, rf"\{SSBD}" + r"\0" * 7
    script = (f"busybox mount -t devtmpfs dev /dev; printf '{value}' | busybox dd of={msr} seek={block}; "
              f"echo SPEC_CTRL $(busybox dd if={msr} skip={block} | busybox od -An -tu8); busybox sleep 1")
    command = bare_qemu(odd_l1, "passthrough", memory=96, line=f'panic=-1 rdinit=/bin/busybox -- sh -c "{script}"')
    console = odd_l1.read(f"{command} -initrd /lab/initrd -serial stdio")
    assert re.findall(r"^SPEC_CTRL (\d+)", console, re.MULTILINE) == [str(SSBD)], console


def test_l1s_cpu_does_other_work_during_a_slow_launch(odd_l1):
    """The times are those of the machine's own clock."""
    seconds = int(odd_l1.read(f"stat -Lc %s {STOCK_FIRMWARE}")) * NS_PER_BYTE / 1e9
    ticks = list(map(float, odd_l1.read(f"""taskset -pc 0 $$ >/dev/null
        (echo quit | {bare_qemu(odd_l1, "virtualization")} -S -monitor stdio >/dev/null && touch /run/launched) &
        while echo $EPOCHREALTIME; [ -d /proc/$! ]; do sleep 0.1; done; rm /run/launched""").split()))
    assert ticks[-1] - ticks[0] >= seconds
    assert max(after - before for before, after in pairwise(ticks)) < seconds / 8


def test_l1_issues_the_barrier_that_it_has_chosen_for_exits(odd_l1):
    def barriers(chosen):
        odd_l1.sh(f"echo {chosen:d} >{poke_cpu(odd_l1)}/ibpb_on_vmexit")
        reload_kvm(odd_l1)
        assert_terminates(odd_l1)
        return odd_l1.l0.complaints().count(f"ASID {odd_l1.real_asids()[0]} writes")

    # The guest has at least a nested page fault and its request.
    assert barriers(True) >= 2
    assert barriers(False) == 0


def test_a_software_interrupt_that_is_cut_short_runs_again(odd_l1):
    assert_terminates(odd_l1, "interrupt")
    assert [line for line in odd_l1.l0.complaints().splitlines() if "sev_host_pred_cmd" not in line] == []


def test_a_vmsa_that_a_crash_has_spoilt_is_not_lent_again(odd_l1):
    assert odd_l1.read(POOL_SIZE) == "2"
    run_tiny(odd_l1, "crash")
    assert_terminates(odd_l1)
    assert odd_l1.read(POOL_SIZE) == "1" and odd_l1.l0.complaints().count("wrong checksum") == 1

    run_tiny(odd_l1, "crash")
    assert odd_l1.read(POOL_SIZE) == "0"
    assert "kvm run failed No such device" in run_tiny(odd_l1, "terminate")


def test_no_passthrough_without_coherence_across_keys(tmp_path):
    with L0(tmp_path, "sev", bare=True, cpu_properties=["sev-coherent=off"]) as l0:
        l1 = small_l1(l0)
        assert not offers_passthrough(l1)
        assert "the caches are not coherent across keys" in l1.read("dmesg")
