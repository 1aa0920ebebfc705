# SPDX-License-Identifier: LGPL-2.1-or-later
import pytest

from fleet_harness import STOCK_DRIVER, Fleet, printed_flavors
from harness import guest_image
from lab.fleet import cloud
from lab.fleet.cloud import example_host


@pytest.fixture(scope="session")
def shared_fleet(tmp_path_factory):
    guest = guest_image()
    hosts = {"small": example_host("nested-snp", asid_max=1, asid_min_sev=2),
             "large": example_host("nested-snp", asid_max=2, asid_min_sev=3), "es": example_host("nested-es"),
             "stock": example_host("nested-snp")}
    with cloud.running(tmp_path_factory.mktemp("fleet"), hosts, {"stock": [STOCK_DRIVER]}) as running:
        flavors = {}
        for name in "es", "small":
            flavors |= printed_flavors(running.hosts[name].flavors("small", "--ram=256", "--disk=1"))
        fleet = Fleet(running, flavors)
        fleet.network = running.add_network()
        fleet.image = running.add_kernel_image("linux", guest / "vmlinuz", guest / "initrd", "console=ttyS0 quiet")
        yield fleet


@pytest.fixture
def fleet(shared_fleet):
    """Rehearsed L1s: two with SNP and one or two ASIDs, one with ES, and one that runs Nova's own driver."""
    yield shared_fleet
    try:
        shared_fleet.check_books()
    finally:
        shared_fleet.empty()
