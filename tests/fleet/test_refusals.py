# SPDX-License-Identifier: LGPL-2.1-or-later
"""A server that asks for protection gets it or fails, and its user learns why."""

import pytest

from fleet_harness import PREFIX
from lab.common import LabError

OWN_KEY = f"trait:{PREFIX}OWN_KEY_SNP"


def fault(server):
    """As the server's own user reads it."""
    return server.expect("ERROR").user.get(server.path)["server"]["fault"]["message"]


def denying(fleet):
    return [{"name": "no-banks", "match": {"tenant": fleet.users["bank"].project_id}, "mechanisms": []}, {}]


@pytest.mark.essential
def test_a_refusal_sends_a_server_to_another_host(fleet):
    with fleet.policy(["small", "large"], rules=denying(fleet)):
        server = fleet.create("own-key-snp").expect("ERROR")
    assert "no-banks" in server.refusal()

    # The scheduler may prefer either, so each refuses in turn.
    hosts, before = [], fleet.nova_log("small").count("no-banks") + fleet.nova_log("large").count("no-banks")
    for refusing in "small", "large":
        with fleet.policy([refusing], rules=denying(fleet)):
            server = fleet.start("own-key-snp")
        hosts.append(server.host)
        assert server.refusal() == ""
        fleet.empty()
    assert hosts == ["large", "small"]
    assert fleet.nova_log("small").count("no-banks") + fleet.nova_log("large").count("no-banks") > before


@pytest.mark.essential
@pytest.mark.parametrize("change, reason", [
    (lambda specs: {"nsev:variant": "sev-snp"}, "must require one trait"),
    (lambda specs: {key: value for key, value in specs.items() if key != OWN_KEY}, "must require one trait"),
    (lambda specs: specs | {f"trait:{PREFIX}SHARED_KEY_SNP": "required"}, "require 2"),
], ids=["a spec of its own", "only resources", "two protections"])
def test_a_flavor_that_is_a_near_miss_starts_nothing(fleet, change, reason):
    assert reason in fault(fleet.create(change(fleet.specs["own-key-snp"]), host="large"))


def test_a_flavor_must_ask_placement_for_all_that_nsevd_charges(fleet):
    server = fleet.create({OWN_KEY: "required"}).expect("ERROR")
    assert f"resources:{PREFIX}ASID_ES_SNP=1" in server.refusal()


def test_an_image_that_asks_for_protection_never_runs_without_it(fleet):
    image = fleet.cloud.add_image("secret", "raw", bytes(1 << 20), **{OWN_KEY: "required"})
    assert "the flavor needs" in fleet.create({}, imageRef=image).expect("ERROR").refusal()
    assert fleet.start("own-key-snp", imageRef=image).guest()["mechanism"] == "virtualization"

    plain = fleet.start({}, host="large")
    plain.act("rebuild", {"imageRef": image}).expect("ERROR")
    assert "the flavor needs" in plain.refusal()


def test_an_image_that_is_unfit_for_the_flavor_is_refused(fleet):
    image = fleet.cloud.add_image("no-kernel", "raw", bytes(1 << 20))
    assert "kernel" in fleet.create("shared-key-snp", imageRef=image).expect("ERROR").refusal()


@pytest.mark.parametrize("host", ["stock", "es"])
def test_a_host_without_the_protection_gets_no_such_server(fleet, host):
    assert "No valid host" in fault(fleet.create("own-key-snp", host=host))
    forced = fleet.create("own-key-snp", availability_zone=f"nova:{host}", admin=True)
    assert "No valid host" in fault(forced)


@pytest.mark.essential
def test_what_cannot_work_is_refused_and_the_server_runs_on(fleet):
    server = fleet.start("own-key-snp", host="small")
    launch = server.virsh("domid")
    for action, arguments, reason in [
            ("suspend", None, "pause or stop it"),
            ("os-migrateLive", {"host": None, "block_migration": "auto"}, "cold migration"),
            ("resize", {"flavorRef": fleet.flavor({})}, "another protection"),
            ("resize", {"flavorRef": fleet.flavor("shared-key-snp")}, "another protection")]:
        server.act(action, arguments).expect("ACTIVE")
        assert reason in server.refusal()
        assert (server.host, server.virsh("domid")) == ("small", launch)
        server.user.call("DELETE", f"{server.path}/metadata/nsev_refusal")


def test_a_reboot_that_would_be_refused_does_not_end_the_server(fleet):
    server = fleet.start("own-key-snp")
    launch = server.virsh("domid")
    with fleet.policy([server.host], rules=denying(fleet)):
        server.act("reboot", {"type": "HARD"}).expect("ACTIVE")
    assert "no-banks" in server.refusal() and server.virsh("domid") == launch


def test_a_migration_that_its_destination_refuses_loses_nothing(fleet):
    server = fleet.start("own-key-snp")
    other, = {"small", "large"} - {server.host}
    with fleet.policy([other], rules=denying(fleet)):
        server.act("migrate", admin=True).wait()
    assert "no-banks" in server.refusal()
    print(server.status, server.host)
    server.act("reboot", {"type": "HARD"}).expect("ACTIVE")


@pytest.mark.parametrize("arguments, message", [
    (["--ram=0"], "whole number above 0"), (["--ram=99999999"], "no protected server of that size")])
def test_no_flavor_is_printed_for_a_bad_size(fleet, arguments, message):
    with pytest.raises(LabError, match=message):
        fleet.hosts["small"].flavors("bad", "--disk=1", *arguments)
