# SPDX-License-Identifier: LGPL-2.1-or-later
"""The kernel series' own selftests, whose guest plays L1 and holds L0 to docs/l0-l1-interface.md."""

import re

import pytest

from lab import linux
from lab.common import VARIANTS
from lab.hosts import L0
from nesting import TROUBLE

# By the real clock. The selftests' own limit goes by the machine's slow clock, and so is far longer.
SECONDS = 600
# Some cases have two L1s, each with a quota.
ASIDS = 8

# How many cases each program has under SEV, SEV-ES and SEV-SNP, so that none can go missing.
CASES = {"nested_sev_request_test": (13, 12, 12), "nested_sev_run_test": (46, 49, 49),
         "nested_sev_npt_test": (24, 24, 24), "nested_sev_command_test": (29, 30, 30),
         "nested_sev_rmp_test": (1, 1, 19), "nested_sev_passthrough_test": (1, 6, 8)}

# What the emulator says of the bad VMSAs that some cases give it on purpose.
PROVOKED = "sev: VMSA at .*: (wrong checksum|not a VMSA of this ASID)"


@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=pytest.mark.xdist_group(f"interface-{name}")) for name in VARIANTS])
def host(request, tmp_path_factory):
    linux.interface_selftests()
    with L0(tmp_path_factory.mktemp(f"interface-{request.param}"), request.param, bare=True, seconds=SECONDS,
            memory_mib=1024, asids=ASIDS) as l0:
        yield l0


def pages_of_guests(host):
    return {owner: pages for owner, pages in host.rmp_owners().items() if isinstance(owner, int)}


@pytest.mark.parametrize("program", linux.INTERFACE_SELFTESTS)
def test_every_case_passes(host, program):
    count = CASES[program][VARIANTS.index(host.variant)]
    # Only Genoa has five-level paging.
    count += program == "nested_sev_npt_test" and host.description.model == "genoa"

    report = host.sh(f"{linux.interface_selftests() / program} {host.variant}. 2>&1").stdout
    # A skipped case is also "ok", but has a directive.
    passed = set(re.findall(r"^ok \d+ (\S+)$", report, re.MULTILINE))
    assert f"\n1..{count}\n" in report and len(passed) == count, report

    assert not re.search(TROUBLE, host.read("dmesg"))
    assert [line for line in host.complaints().splitlines() if not re.search(PROVOKED, line)] == []
    assert pages_of_guests(host) == {}
