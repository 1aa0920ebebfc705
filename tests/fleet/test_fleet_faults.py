# SPDX-License-Identifier: LGPL-2.1-or-later
"""Daemons and hosts that die, and a relaunch that Nova might take for a shutdown."""

import time
from contextlib import suppress

import pytest

from fleet_harness import SECONDS, settles
from harness import eventually
from lab.common import LabError

# Three of the hosts' periodic tasks.
SYNC_SECONDS = 15


def is_up(fleet, host):
    service, = fleet.admin.get(f"compute/os-services?binary=nova-compute&host={host}")["services"]
    return service["state"] == "up"


def restore_power(fleet, name):
    fleet.hosts[name].power_on()
    fleet.hosts[name].join()
    fleet.cloud.await_host(name)


@pytest.mark.parametrize("kind", ["own-key-snp", "shared-key-es"])
def test_nova_leaves_a_server_alone_while_nsevd_launches_it_again(fleet, kind):
    server = fleet.start(kind)
    launch = server.virsh("domid")
    with fleet.gate(server.host, "prepare") as reached:
        # What an encrypted guest's reboot comes to.
        server.virsh("qemu-monitor-command", '{"execute": "set-action", "arguments": {"reboot": "shutdown"}}')
        # QEMU may end before libvirt has read its answer.
        with suppress(LabError):
            server.virsh("qemu-monitor-command", '{"execute": "system_reset"}')
        reached()
        time.sleep(SYNC_SECONDS)
    eventually(lambda: server.virsh("domid") not in (launch, "-"))
    time.sleep(SYNC_SECONDS)
    server.expect("ACTIVE")
    assert [action["action"] for action in server.user.get(f"{server.path}/os-instance-actions")["instanceActions"]] \
        == ["create"]


def test_a_server_that_powers_itself_off_stays_off(fleet):
    server = fleet.start("own-key-snp")
    eventually(lambda: "Hello" in server.console(), SECONDS)
    server.virsh("shutdown")
    settles(lambda: server.wait().status, lambda: "SHUTOFF")
    assert server.guest()["state"] == "reserved"


@pytest.mark.parametrize("operation", [pytest.param("prepare", marks=pytest.mark.essential), "start", "started"])
def test_nsevd_is_killed_in_mid_launch(fleet, operation):
    host = fleet.hosts["es"]
    with fleet.gate("es", operation) as reached:
        server = fleet.create("shared-key-es")
        reached()
        host.run("sandboxctl", "kill", "nsevd")
    try:
        server.wait()
    finally:
        host.run("sandboxctl", "start", "nsevd")
    fleet.check_books()
    settles(lambda: "SHARED_KEY_ES" in fleet.placement("es", "traits"), lambda: True)
    fleet.start("shared-key-es")


def test_a_server_is_deleted_while_nsevd_is_down(fleet):
    server = fleet.start("own-key-snp", host="small")
    fleet.hosts["small"].run("sandboxctl", "kill", "nsevd")
    try:
        server.delete()
        settles(fleet.servers, list)
    finally:
        fleet.hosts["small"].run("sandboxctl", "start", "nsevd")
    settles(lambda: fleet.pools("small", "used"), dict)


def test_a_host_is_lost_and_comes_back(fleet):
    moved, left = fleet.start("own-key-snp", host="small"), fleet.start("shared-key-snp", host="small")
    fleet.hosts["small"].cut_power()
    try:
        eventually(lambda: not is_up(fleet, "small"), SECONDS)
        # Old versions of the API let an administrator go past the scheduler.
        for host in "stock", "es":
            fleet.admin.call("POST", f"{moved.path}/action", {"evacuate": {"host": host, "force": True}},
                             version="compute 2.67")
            assert moved.wait().host == "small"
        moved.act("evacuate", {})
        # Nova ends its task, then stops the server, and only then records the new host.
        settles(lambda: (moved.wait().host, moved.status), lambda: ("large", "SHUTOFF"))
        moved.act("os-start").expect("ACTIVE")
    finally:
        restore_power(fleet, "small")

    settles(lambda: left.wait().status, lambda: "SHUTOFF")
    fleet.check_books()
    assert [guest["uuid"] for guest in fleet.hosts["small"].json("list")["guests"]] == [left.uuid]
    left.act("os-start").expect("ACTIVE")
