# SPDX-License-Identifier: LGPL-2.1-or-later
"""What Placement knows of each host."""

import pytest

from fleet_harness import PREFIX, settles
from harness import domain


def free(fleet, host):
    return {name: pool["total"] - pool["reserved"] for name, pool in fleet.placement(host, "inventories").items()}


@pytest.mark.essential
def test_a_host_publishes_its_offers_and_pools(fleet):
    assert {"OWN_KEY_SNP", "SHARED_KEY_SNP", "ATTESTED"} <= fleet.placement("small", "traits")
    assert {"OWN_KEY_ES", "SHARED_KEY_ES"} <= fleet.placement("es", "traits")
    assert not {"OWN_KEY_SNP", "SHARED_KEY_SNP", "ATTESTED"} & fleet.placement("es", "traits")
    assert [free(fleet, host)["ASID_ES_SNP"] for host in ("small", "large")] == [1, 2]
    for host in "small", "large", "es":
        assert free(fleet, host) == fleet.pools(host, "total")
    assert not fleet.placement("stock", "traits") and not free(fleet, "stock")


def test_the_fleet_takes_as_many_servers_as_it_has_asids(fleet):
    servers = [fleet.start("own-key-snp") for _ in range(3)]
    assert sorted(server.host for server in servers) == ["large", "large", "small"]
    assert "No valid host" in fleet.create("own-key-snp").expect("ERROR").shown["fault"]["message"]


def test_a_rehearsed_host_gets_no_server_that_asks_for_hardware(fleet):
    real = {key.replace(PREFIX, "CUSTOM_NSEV_"): value for key, value in fleet.specs["own-key-snp"].items()}
    assert fleet.create(real).expect("ERROR").host is None


@pytest.mark.essential
def test_a_cordon_keeps_new_servers_away_and_leaves_the_others(fleet):
    earlier = fleet.start("shared-key-snp", host="large")
    fleet.hosts["large"].run("nsevctl", "cordon")
    try:
        settles(lambda: set(free(fleet, "large").values()), lambda: {0})
        settles(lambda: "CORDONED" in fleet.placement("large", "traits"), lambda: True)
        assert fleet.start("own-key-snp").host == "small"
        assert "No valid host" in fleet.create("own-key-snp").expect("ERROR").shown["fault"]["message"]
        assert earlier.expect("ACTIVE").guest()["state"] == "running"
    finally:
        fleet.hosts["large"].run("nsevctl", "uncordon")
    settles(lambda: free(fleet, "large"), lambda: fleet.pools("large", "total"))
    settles(lambda: "CORDONED" in fleet.placement("large", "traits"), lambda: False)
    assert fleet.start("own-key-snp").host == "large"


def test_offers_and_pools_go_with_nsevd_and_come_back(fleet):
    traits, host = fleet.placement("large", "traits"), fleet.hosts["large"]
    fleet.start("own-key-snp", host="large")
    host.run("sandboxctl", "kill", "nsevd")
    try:
        settles(lambda: fleet.placement("large", "traits"), set)
        assert free(fleet, "large") == dict.fromkeys(fleet.placement("large", "usages"), 0)
        fleet.start({}, host="large")
    finally:
        host.run("sandboxctl", "start", "nsevd")
    settles(lambda: fleet.placement("large", "traits"), lambda: traits)
    assert free(fleet, "large") == fleet.pools("large", "total")


def test_a_guest_that_is_not_novas_is_set_aside(fleet):
    host = fleet.hosts["large"]
    (host.state / "other.xml").write_text(domain("other", "variant='sev-snp' l1='untrusted'"))
    host.run("nsevctl", "create", host.state / "other.xml")
    try:
        settles(lambda: free(fleet, "large")["ASID_ES_SNP"], lambda: 1)
    finally:
        host.run("nsevctl", "delete", "--force", "other")
    settles(lambda: free(fleet, "large")["ASID_ES_SNP"], lambda: 2)
