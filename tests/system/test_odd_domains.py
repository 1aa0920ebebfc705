# SPDX-License-Identifier: LGPL-2.1-or-later
"""A domain that is spoilt, huge or oddly named is a problem of its own, and is shown as one."""

import json

import pytest

from harness import MANAGER, domain, eventually

UUID = "0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"
# libvirt writes each of these as six bytes.
QUOTES = f"<description>{chr(34) * 800_000}</description>"


def events(sandbox, since, kind):
    return [event for event in sandbox.json("events", f"--since={since}")["events"] if event["kind"] == kind]


@pytest.mark.parametrize("spoil, mend, reason", [
    ("setmaxmem guest 1T --config", "setmaxmem guest 128M --config", "pool memory-virtualization"),
    ("attach-device guest DEVICE --config", "detach-device guest DEVICE --config", "<shmem>"),
], ids=["without-an-event", "with-an-event"])
def test_an_edit_that_would_stop_the_next_start_shows_at_once(sandbox, tmp_path, spoil, mend, reason):
    device = tmp_path / "device.xml"
    device.write_text("<shmem name='a'><model type='ivshmem-plain'/><size unit='M'>4</size></shmem>")
    sandbox.nsevctl("create", "-", stdin=domain())
    since = sandbox.settle()["sequence"]

    sandbox.virsh(spoil.replace("DEVICE", str(device)))
    guest = sandbox.guests()["guest"]
    assert guest["state"] == "running"
    assert guest["problems"][0].startswith("it cannot start again: ") and reason in guest["problems"][0]
    sandbox.nsevctl("reconcile")
    event, = events(sandbox, since, "unstartable")
    assert event["name"] == "guest" and reason in event["details"][0]

    sandbox.virsh(mend.replace("DEVICE", str(device)))
    assert sandbox.guests()["guest"]["problems"] == []
    sandbox.virsh("destroy guest; start guest")


@pytest.mark.parametrize("extra", [
    QUOTES, "<metadata><a xmlns='urn:a'>" + "<a>" * 200 + "<b/>" * 100_000 + "</a>" * 201 + "</metadata>"],
    ids=["escapes", "indents"])
def test_xml_that_would_outgrow_libvirts_limit_is_refused(sandbox, extra):
    xml = domain(request=None, extra=extra)
    for command in "plan", "render", "define":
        assert "over the limit of 3 MiB" in sandbox.nsevctl(command, "-", stdin=xml, expect=2).stderr
    assert sandbox.virsh("list", "--all", "--name").stdout.split() == []


def test_the_filter_refuses_it_too_and_carries_what_is_just_below(sandbox):
    assert "over the limit" in sandbox.virsh("define", "/dev/stdin", stdin=domain(extra=QUOTES), expect=1).stderr
    sandbox.virsh("create", "/dev/stdin", stdin=domain(extra=f"<description>{'x' * 3_000_000}</description>"))
    assert sandbox.guests()["guest"]["mechanism"] == "virtualization"


def test_a_domain_that_libvirt_cannot_send_leaves_the_host_in_step(sandbox):
    sandbox.virsh("define", "/dev/stdin", stdin=domain("theirs", None, extra=QUOTES))
    sandbox.virsh("start", "theirs")
    sandbox.virsh("dumpxml", "theirs", expect=1)
    sandbox.terminate_nsevd()
    sandbox.virsh("define", "/dev/stdin", stdin=domain("ours", extra=QUOTES))
    for file in sandbox.state.glob("nsev/ledger.db*"):
        file.unlink()
    sandbox.run("sandboxctl", "start", "nsevd")

    sandbox.nsevctl("create", "-", stdin=domain("other"))
    guests = sandbox.guests()
    assert set(guests) == {"ours", "other"} and "over the 4 MiB" in guests["ours"]["problems"][0]
    assert "over the 4 MiB" in sandbox.nsevctl("start", "ours", expect=3).stderr
    assert "over the 4 MiB" in sandbox.virsh("start", "ours", expect=1).stderr
    sandbox.nsevctl("delete", "ours")
    assert set(sandbox.virsh("list", "--all", "--name").stdout.split()) == {"theirs", "other"}


def test_a_guest_that_outgrows_the_limit_as_it_runs_keeps_its_claim(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain(request="tenant='bank'", uuid=UUID))
    used = sandbox.used()
    sandbox.run("/usr/bin/python3", "-c", """if True:
        import libvirt
        guest = libvirt.open().lookupByName("guest")
        both = libvirt.VIR_DOMAIN_AFFECT_LIVE | libvirt.VIR_DOMAIN_AFFECT_CONFIG
        guest.setMetadata(libvirt.VIR_DOMAIN_METADATA_DESCRIPTION, '"' * 800_000, None, None, both)
        """)
    sandbox.virsh("suspend", "guest")
    guest = eventually(lambda: (guest := sandbox.guests()["guest"])["state"] == "paused" and guest)
    assert "over the 4 MiB" in guest["problems"][0] and sandbox.used() == used

    assert sandbox.json("stop", "--force", "guest")["tenant"] == "bank" and sandbox.used() == {}
    sandbox.nsevctl("define", "-", stdin=domain(uuid=UUID))
    sandbox.nsevctl("start", "guest")


@pytest.mark.parametrize("character, shown", [("\ufdd0", r"\xef\xb7\x90"), ("\U0001fffe", r"\xf0\x9f\xbf\xbe")])
def test_a_name_that_the_bus_cannot_carry_is_refused_or_escaped(sandbox, character, shown):
    xml = domain(f"a{character}", uuid=UUID)
    assert "unprintable" in sandbox.virsh("define", "/dev/stdin", stdin=xml, expect=1).stderr
    sandbox.terminate_nsevd()
    sandbox.virsh("define", "/dev/stdin", stdin=xml)
    sandbox.run("sandboxctl", "start", "nsevd")

    assert "unprintable" in sandbox.guests()[f"a{shown}"]["problems"][0]
    for command in ["list"], ["events"], ["why", UUID], ["doctor"]:
        assert f"a{shown}" in sandbox.nsevctl(*command, expect=None).stdout
    path = sandbox.run("busctl", "call", *MANAGER, "GetGuest", "s", UUID).stdout.split('"')[1]
    name = sandbox.run("busctl", "--json=short", "get-property", MANAGER[0], path, "org.nsev.Guest1", "Name").stdout
    assert json.loads(name)["data"] == f"a{shown}"
    sandbox.nsevctl("delete", UUID)


def test_such_a_character_elsewhere_in_the_xml_is_kept(sandbox):
    sandbox.virsh("define", "/dev/stdin", stdin=domain(extra="<title>a\ufdd0</title>"))
    assert "<title>a\ufdd0</title>" in sandbox.virsh("dumpxml", "guest").stdout
    xml = domain(extra="<title>a&#xFDD0;</title>")
    assert "<title>a&#xFDD0;</title>" in sandbox.nsevctl("render", "-", stdin=xml).stdout
