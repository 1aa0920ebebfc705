# SPDX-License-Identifier: LGPL-2.1-or-later
"""A server that asks for protection gets it or fails, and its user learns why."""

import pytest

from fleet_harness import PREFIX, SECONDS, settles
from harness import eventually
from lab.common import LabError

OWN_KEY = f"trait:{PREFIX}OWN_KEY_SNP"


def fault(server):
    """As the server's own user reads it."""
    return server.expect("ERROR").user.get(server.path)["server"]["fault"]["message"]


def denying(fleet):
    return [{"name": "no-banks", "match": {"tenant": fleet.users["bank"].project_id}, "mechanisms": []}, {}]


def check_rebuild_is_refused(server, image, reason):
    launch = server.virsh("domid")
    assert reason in fault(server.act("rebuild", {"imageRef": image}))
    assert server.virsh("domid") == launch
    server.act("rebuild", {"imageRef": server.fleet.image}).expect("ACTIVE")
    # Nova has dropped its allocations, as after any rebuild that fails.
    server.delete()
    eventually(lambda: server.uuid not in (other["id"] for other in server.fleet.servers()), SECONDS)


@pytest.mark.essential
def test_a_refusal_sends_a_server_to_another_host(fleet):
    # The scheduler tries the emptier host first.
    fleet.start({}, host="large")
    with fleet.policy(["small"], rules=denying(fleet)):
        server = fleet.start("own-key-snp")
    assert (server.host, server.refusal()) == ("large", "")
    assert any(server.uuid in line and "no-banks" in line for line in fleet.nova_log("small").splitlines())

    with fleet.policy(["small", "large"], rules=denying(fleet)):
        server = fleet.create("own-key-snp").expect("ERROR")
    assert "no-banks" in server.refusal()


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

    check_rebuild_is_refused(fleet.start({}, host="large"), image, "the flavor needs")


def test_an_image_that_is_unfit_for_the_flavor_is_refused(fleet):
    image = fleet.cloud.add_image("no-kernel", "raw", bytes(1 << 20))
    assert "kernel" in fleet.create("shared-key-snp", imageRef=image).expect("ERROR").refusal()
    check_rebuild_is_refused(fleet.start("shared-key-snp"), image, "kernel")


@pytest.mark.parametrize("host", ["stock", "es"])
def test_a_host_without_the_protection_gets_no_such_server(fleet, host):
    assert "No valid host" in fault(fleet.create("own-key-snp", host=host))
    forced = fleet.create("own-key-snp", availability_zone=f"nova:{host}", admin=True)
    assert "No valid host" in fault(forced)


@pytest.mark.parametrize("action, arguments, reason", [
    pytest.param("suspend", lambda fleet: None, "pause or stop it", marks=pytest.mark.essential),
    ("os-migrateLive", lambda fleet: {"host": None, "block_migration": "auto"}, "cold migration"),
    ("resize", lambda fleet: {"flavorRef": fleet.flavor({})}, "another protection"),
    ("resize", lambda fleet: {"flavorRef": fleet.flavor("shared-key-snp")}, "another protection"),
], ids=["suspend", "live migration", "resize to no protection", "resize to a shared key"])
def test_what_cannot_work_is_refused_and_the_server_runs_on(fleet, action, arguments, reason):
    server = fleet.start("own-key-snp", host="small")
    launch = server.virsh("domid")
    assert reason in server.act(action, arguments(fleet)).expect("ACTIVE").refusal()
    assert (server.host, server.virsh("domid")) == ("small", launch)


def test_a_reboot_that_would_be_refused_does_not_end_the_server(fleet):
    server = fleet.start("own-key-snp")
    launch = server.virsh("domid")
    with fleet.policy([server.host], rules=denying(fleet)):
        server.act("reboot", {"type": "HARD"}).expect("ACTIVE")
    assert "no-banks" in server.refusal() and server.virsh("domid") == launch


def test_a_migration_that_its_destination_refuses_loses_nothing(fleet):
    server = fleet.start("own-key-snp")
    source = server.host
    other, = {"small", "large"} - {source}
    with fleet.policy([other], rules=denying(fleet)):
        server.act("migrate", admin=True).expect("ERROR")
    assert "no-banks" in server.refusal()
    assert server.act("reboot", {"type": "HARD"}).expect("ACTIVE").host == other
    eventually(lambda: "vda begins with: the disk of linux" in server.console(), SECONDS)
    settles(lambda: fleet.pools(source, "used"), dict)
    # Nova leaves the definition behind, as after any migration that fails so late.
    fleet.hosts[source].run("virsh", "undefine", "--nvram", server.uuid)


@pytest.mark.parametrize("arguments, message", [
    (["--ram=0"], "whole number above 0"), (["--ram=99999999"], "no protected server of that size")])
def test_no_flavor_is_printed_for_a_bad_size(fleet, arguments, message):
    with pytest.raises(LabError, match=message):
        fleet.hosts["small"].flavors("bad", "--disk=1", *arguments)
