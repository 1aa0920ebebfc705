# SPDX-License-Identifier: LGPL-2.1-or-later
"""What users do with a protected server."""

import pytest

from fleet_harness import PROTECTIONS, SECONDS, printed_flavors, settles
from harness import eventually

both_mechanisms = pytest.mark.parametrize("kind", ["own-key-snp", "shared-key-snp"])


def booted(server):
    assert "Hello from the shell" in server.expect("ACTIVE").hello()
    server.fleet.check_books()
    return server.virsh("domid")


@pytest.mark.parametrize("kind", [pytest.param("own-key-snp", marks=pytest.mark.essential), "shared-key-snp",
                                  "shared-key-es"])
def test_a_server_answers_on_its_network_after_each_start_and_reboot(fleet, kind):
    server = fleet.create(kind, network=True)
    launches = [booted(server)]
    guest = server.guest()
    assert (guest["mechanism"], guest["variant"], guest["tenant"]) == (*PROTECTIONS[kind], server.user.project_id)
    assert "vda begins with: the disk of linux" in server.console()

    used = fleet.pools(server.host, "used")
    server.act("os-stop").expect("SHUTOFF")
    assert server.virsh("domstate") == "shut off"
    assert fleet.pools(server.host, "used") == used == fleet.placement(server.host, "usages")

    for action in ["os-start"], ["reboot", {"type": "SOFT"}], ["reboot", {"type": "HARD"}]:
        launches.append(booted(server.act(*action)))
    assert len(set(launches)) == 4


def test_nobody_else_gets_a_stopped_servers_asid(fleet):
    server = fleet.start("own-key-snp", host="small").act("os-stop").expect("SHUTOFF")
    assert fleet.create("own-key-snp", host="small").expect("ERROR").host is None
    assert fleet.pools("small", "used")["ASID_ES_SNP"] == 1
    server.act("os-start").expect("ACTIVE")


@both_mechanisms
def test_a_cold_migration_can_be_reverted_or_confirmed(fleet, kind):
    server = fleet.start(kind, host="small", network=True)
    used = fleet.pools("small", "used")
    assert server.act("migrate").expect("VERIFY_RESIZE").host == "large"
    assert fleet.pools("small", "used") == used == fleet.pools("large", "used")

    server.act("revertResize")
    eventually(lambda: server.wait().status != "VERIFY_RESIZE", SECONDS)
    booted(server)
    assert (server.host, fleet.pools("large", "used")) == ("small", {})

    server.act("migrate").expect("VERIFY_RESIZE").act("confirmResize")
    eventually(lambda: server.wait().status != "VERIFY_RESIZE", SECONDS)
    booted(server)
    assert (server.host, fleet.pools("small", "used")) == ("large", {})
    assert "vda begins with: the disk of linux" in server.console()


@both_mechanisms
def test_a_server_keeps_its_protection_through_other_operations(fleet, kind):
    server = fleet.start(kind)
    for action, arguments, status in [
            ("pause", None, "PAUSED"), ("unpause", None, "ACTIVE"), ("rebuild", {"imageRef": fleet.image}, "ACTIVE"),
            ("rescue", {}, "RESCUE"), ("unrescue", None, "ACTIVE")]:
        guest = server.act(action, arguments).expect(status).guest()
        assert (guest["mechanism"], guest["variant"]) == PROTECTIONS[kind], action
        assert guest["state"] == ("paused" if status == "PAUSED" else "running"), action

    image = server.user.post(f"{server.path}/action", createImage={"name": "snapshot"})["image_id"]
    assert server.expect("ACTIVE").user.get(f"image/images/{image}")["status"] == "active"
    fleet.check_books()

    host = server.host
    server.act("shelve")
    settles(lambda: server.wait().status, lambda: "SHELVED_OFFLOADED")
    assert fleet.pools(host, "used") == {}
    server.act("unshelve").expect("ACTIVE")


def test_a_resize_changes_what_is_charged(fleet):
    server = fleet.start("own-key-snp", host="small")
    used = fleet.pools("small", "used")
    specs = printed_flavors(fleet.hosts["large"].flavors("big", "--ram=384", "--disk=1"))["own-key-snp"]
    server.act("resize", {"flavorRef": fleet.flavor(specs, ram=384)}).expect("VERIFY_RESIZE").act("confirmResize")
    settles(lambda: server.wait().status, lambda: "ACTIVE")
    assert fleet.pools("large", "used")["MEMORY_VIRTUALIZATION_MIB"] == used["MEMORY_VIRTUALIZATION_MIB"] + 128


def test_a_plain_server_is_left_as_nova_makes_it(fleet):
    server = fleet.start({}, host="small")
    assert "nsev" not in server.virsh("dumpxml")
    server.act("suspend").expect("SUSPENDED").act("resume").expect("ACTIVE")
