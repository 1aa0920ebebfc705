# SPDX-License-Identifier: LGPL-2.1-or-later
"""The life of guests, through nsevctl and through plain virsh."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Sandbox, domain, eventually, guest_image, write_json

UUID = "0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"
OWN_KEY = {"asid-es-snp": 1, "memory-virtualization": 384, "rmp": 128}
SHARED_KEY = {"memory-passthrough": 128, "rmp": 128, "gpa": 1024}


def test_nsevctl_life_cycle(sandbox):
    assert sandbox.json("define", "-", "--tenant", "acme", stdin=domain(request=None))["state"] == "defined"
    assert sandbox.used() == {}

    guest = sandbox.json("start", "guest")
    assert (guest["state"], guest["mechanism"], guest["variant"], guest["tenant"]) == \
        ("running", "virtualization", "sev-snp", "acme")
    assert sandbox.virsh("domstate", "guest").stdout.strip() == "running"
    sandbox.nsevctl("start", guest["uuid"].upper())
    assert sandbox.used() == OWN_KEY

    sandbox.nsevctl("delete", "guest", expect=8)
    assert sandbox.json("stop", "--force", "guest")["state"] == "defined"
    assert sandbox.used() == {}
    sandbox.nsevctl("delete", "guest")
    assert sandbox.virsh("list", "--all", "--name").stdout.strip() == ""
    for command in "show", "start", "stop", "delete":
        assert sandbox.json(command, "guest", expect=7)["error"] == "org.nsev.Error.NotFound"


@pytest.mark.parametrize("request_, used", [("", OWN_KEY), ("l1='trusted'", SHARED_KEY)])
def test_virsh_life_cycle(sandbox, kernel, request_, used):
    sandbox.define_with_virsh(domain(request=request_, kernel=kernel))
    assert sandbox.guests()["guest"]["state"] == "defined"

    for action, state in ("start", "running"), ("suspend", "paused"), ("resume", "running"):
        sandbox.virsh(action, "guest")
        eventually(lambda: sandbox.guests()["guest"]["state"] == state)
        assert sandbox.used() == used
    assert sandbox.guests()["guest"]["confirmed"]

    sandbox.virsh("destroy", "guest")
    assert sandbox.used() == {}
    sandbox.virsh("undefine", "guest")
    assert sandbox.guests() == {}


def test_without_the_filter_virsh_create_takes_rendered_xml(unfiltered, kernel):
    sandbox = unfiltered
    xml = domain(request="l1='trusted'", kernel=kernel)
    veto = sandbox.virsh("create", "/dev/stdin", stdin=xml, expect=1).stderr
    assert "\nnsev refuses to start this guest:\n" in veto
    assert "libvirtd lacks nsev's filter" in veto

    sandbox.run("sh", "-c", "nsevctl render - | virsh create /dev/stdin", stdin=xml)
    assert sandbox.used() == SHARED_KEY
    sandbox.virsh("destroy", "guest")
    assert sandbox.guests() == {}


def test_a_rehearsed_guest_is_shown_as_unprotected(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain())
    guest = sandbox.json("show", "guest")
    assert guest["evidence"] == "rehearsed"
    assert {holds for parties in guest["protection"].values() for holds in parties.values()} == {False}
    assert guest["planned_protection"]["memory"] == {"l0": True, "l1": True, "other_tenants": True}
    assert "UNPROTECTED" in sandbox.nsevctl("list").stdout


def test_rehearsal_takes_any_domain_type_and_the_owners_launch_security(sandbox):
    xml = domain(request=None, type="kvm", extra="""<cpu mode='host-passthrough'/>
        <launchSecurity type='sev-snp' vcek='no'><policy>0x30000</policy></launchSecurity>""")
    assert sandbox.json("create", "-", "--l1", "trusted", stdin=xml)["mechanism"] == "virtualization"
    sandbox.nsevctl("stop", "--force", "guest")
    assert sandbox.json("start", "guest")["changes"] == []


@pytest.mark.parametrize("tool", ["nsevctl", "virsh"])
def test_exactly_14_of_20_simultaneous_guests_start(sandbox, kernel, tool):
    names = [f"g{i}" for i in range(20)]
    # Each could boot under passthrough, which has room for all.
    xml = {name: domain(name, "l1='untrusted'", kernel=kernel) for name in names}

    def start(name):
        if tool == "nsevctl":
            return sandbox.nsevctl("create", "-", stdin=xml[name], expect=None)
        return sandbox.virsh("start", "--paused", name, expect=None)

    if tool == "virsh":
        for name in names:
            sandbox.define_with_virsh(xml[name])
    with ThreadPoolExecutor(len(names)) as pool:
        results = dict(zip(names, pool.map(start, names)))

    started = {name for name in names if results[name].returncode == 0}
    assert len(started) == 14
    assert sandbox.running() == started == {name for name in names if sandbox.reached_qemu(name)}
    for name in set(names) - started:
        assert results[name].returncode == (4 if tool == "nsevctl" else 1)
        assert "pool asid-es-snp is full: 14 of 14 slots" in results[name].stderr
    guests = sandbox.guests()
    assert set(guests) == (started if tool == "nsevctl" else set(names))
    assert {guest["mechanism"] for guest in guests.values()} == {"virtualization"}
    assert sandbox.used() == {pool: 14 * amount for pool, amount in OWN_KEY.items()}


def test_address_ranges_reach_qemu_and_are_reused(sandbox, kernel):
    def create(name, gib):
        memory = f"<memory unit='MiB'>{gib * 1024 - 6}</memory>"
        xml = domain(name, "l1='trusted'", kernel=kernel, memory=memory)
        ranges = sandbox.json("create", "-", stdin=xml)["gpa"]
        return [(int(item["base"], 16) >> 30, item["size_mib"] >> 10) for item in ranges]

    assert create("a", 7) == [(64, 7)]
    assert create("b", 8) == [(4, 8)]
    assert create("c", 15) == [(12, 15)]
    assert create("d", 2) == [(27, 1), (71, 1)]
    told = sandbox.virsh("qemu-monitor-command", "--hmp", "d", "qom-get /objects/nsev-range1 identity").stdout
    assert "0x11c0000000+0x40000000" in told

    capacity = sandbox.nsevctl("capacity").stdout
    assert re.search(r"0x100000000 +24 GiB +\[A{16}B{30}C{2}\]", capacity)
    assert re.search(r"0x1000000000 +8 GiB +\[D{42}C{6}\]", capacity)
    sandbox.nsevctl("delete", "--force", "b")
    assert create("e", 3) == [(4, 3)]


def test_a_full_mechanism_moves_on_to_the_next_allowed(sandbox, kernel):
    sandbox.define_with_virsh(domain("late", "l1='trusted' tenant='b'", kernel=kernel))
    assert sandbox.guests()["late"]["mechanism"] == "passthrough"
    sandbox.nsevctl("create", "-", stdin=domain("early", "l1='trusted' tenant='a'", kernel=kernel))

    refusal = sandbox.json("create", "-", expect=3,
                           stdin=domain("peek", "l1='trusted' tenant='b' introspection='yes'", kernel=kernel))
    assert "another tenant is using passthrough" in refusal["reasons"][0]

    sandbox.virsh("start", "late")
    assert sandbox.guests()["late"]["mechanism"] == "virtualization"

    for name in "early", "late":
        sandbox.nsevctl("stop", "--force", name)
    assert sandbox.json("start", "late")["mechanism"] == "passthrough"

    with sandbox.without_filter():
        sandbox.settle()
        assert "start again" in sandbox.virsh("start", "early", expect=1).stderr
        eventually(lambda: sandbox.guests()["early"]["mechanism"] == "virtualization")
        sandbox.virsh("start", "early")


def test_a_balloon_frees_nothing(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain(
        devices="<memballoon model='virtio'/>", extra="<currentMemory unit='MiB'>64</currentMemory>"))
    assert "balloon" in sandbox.virsh("setmem", "guest", "32M", "--live", expect=1).stderr
    assert sandbox.used() == OWN_KEY


def test_a_failed_launch_leaves_nothing(sandbox):
    xml = domain(devices="<disk type='file'><source file='/no/such/disk'/><target dev='vda'/></disk>")
    assert "/no/such/disk" in sandbox.nsevctl("create", "-", stdin=xml, expect=1).stderr
    assert (sandbox.guests(), sandbox.used()) == ({}, {})

    sandbox.define_with_virsh(xml)
    sandbox.virsh("start", "guest", expect=1)
    sandbox.nsevctl("start", "guest", expect=1)
    assert (sandbox.guests()["guest"]["state"], sandbox.used()) == ("defined", {})


def test_a_clash_of_names_changes_nothing(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain(uuid=UUID))
    before = sandbox.virsh("dumpxml", "guest").stdout
    for xml in domain(), domain(uuid=UUID, vcpu="<vcpu>2</vcpu>"), domain("other", uuid=UUID):
        sandbox.nsevctl("create", "-", stdin=xml, expect=8)
    assert sandbox.json("create", "-", stdin=domain(uuid=UUID))["launches"] == 1  # a repeat is no clash
    assert sandbox.virsh("dumpxml", "guest").stdout == before
    assert sandbox.used() == OWN_KEY


def test_a_guest_that_dies_or_loses_its_metadata_is_released(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain())
    sandbox.virsh("metadata", "guest", "urn:nsev:guest:1", "--remove", "--live")
    assert sandbox.used() == OWN_KEY
    sandbox.run("pkill", "-KILL", "--full", "[-]name guest=")
    eventually(lambda: sandbox.used() == {})


def test_a_guest_undefined_while_it_runs_keeps_its_claim(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain())
    sandbox.virsh("undefine", "guest")
    assert (sandbox.guests()["guest"]["state"], sandbox.used()) == ("running", OWN_KEY)
    sandbox.nsevctl("stop", "--force", "guest")
    assert sandbox.guests() == {}


def test_stop_waits_for_the_guest_and_never_kills_it(sandbox, kernel, tmp_path):
    sandbox.nsevctl("create", "-", stdin=domain("deaf"))
    assert "--force" in sandbox.nsevctl("stop", "--timeout", "1", "deaf", expect=8).stderr
    with ThreadPoolExecutor(1) as pool:
        patient = pool.submit(sandbox.nsevctl, "stop", "--timeout", "200", "deaf")
        eventually(lambda: sandbox.guests()["deaf"]["state"] == "stopping")
        sandbox.nsevctl("start", "deaf", expect=8)
        assert sandbox.running() == {"deaf"}
        sandbox.nsevctl("stop", "--force", "deaf")
        patient.result()

    console = tmp_path / "console"
    sandbox.nsevctl("create", "-", stdin=domain(
        "linux", "l1='trusted'", kernel=kernel, memory="<memory unit='MiB'>256</memory>",
        os=f"<initrd>{guest_image()}/initrd</initrd><cmdline>console=ttyS0 quiet</cmdline>",
        devices=f"<serial type='file'><source path='{console}'/></serial>",
        extra="<features><acpi/></features>"))
    eventually(lambda: b"Hello from the shell" in console.read_bytes(), seconds=200)
    assert sandbox.json("stop", "linux")["state"] == "defined"
    assert b"Power down" in console.read_bytes()


def test_rendering_a_definition_keeps_its_passwords_and_happens_once(sandbox):
    sandbox.define_with_virsh(domain(devices="<graphics type='vnc' passwd='hunter2'/>"))
    stored = sandbox.virsh("dumpxml", "--security-info", "guest").stdout
    assert "nsev:rendered" in stored and "passwd='hunter2'" in stored
    assert sandbox.json("render", "-", stdin=stored)["changes"] == []


def test_a_refused_definition_says_why(unfiltered):
    sandbox = unfiltered
    sandbox.define_with_virsh(domain(request="l1='trustd'"))
    assert 'did you mean "trusted"?' in sandbox.guests()["guest"]["problems"][0]
    assert 'did you mean "trusted"?' in sandbox.virsh("start", "guest", expect=1).stderr
    sandbox.nsevctl("start", "guest", expect=2)


def test_names_and_tenants_stay_text(sandbox, kernel):
    name, tenant = "a'; DROP TABLE claim;-- \"%s%n\" <b>&, $(id) 日本", "[machine] ../x','y=\"%n\" <&> ü"
    guest = sandbox.json("create", "-", "--l1", "trusted", "--tenant", tenant,
                         stdin=domain(name, None, kernel=kernel))
    assert (guest["name"], guest["tenant"]) == (name, tenant)
    assert sandbox.json("show", name)["state"] == "running"
    assert sandbox.running() == {name}
    assert f"guest {name}: admitted" in sandbox.log()

    assert sandbox.run("ls", "/run/nsev/guests").stdout == f"{guest['uuid']}.cfg\n"
    assert "machine" not in sandbox.run("cat", f"/run/nsev/guests/{guest['uuid']}.cfg").stdout
    heading, row = sandbox.run("env", "LC_ALL=C.UTF-8", "nsevctl", "list").stdout.splitlines()
    assert row.index("running") + 2 == heading.index("STATE")  # two of its characters are twice as wide


def test_quotas_count_running_guests_of_one_tenant(tmp_path):
    policy = write_json(tmp_path / "policy.json", rules=[
        {"name": "banks", "match": {"tenant": "bank-*"}, "quota": {"guests": 1}}])
    with Sandbox(tmp_path / "state", options=["--policy", policy]) as sandbox:
        assert sandbox.json("create", "-", stdin=domain("a", "tenant='bank-a'"))["rule"] == "banks"
        sandbox.nsevctl("create", "-", stdin=domain("b", "tenant='bank-b'"))
        again = domain("c", "tenant=' BANK-A '")
        assert sandbox.json("create", "-", stdin=again, expect=4)["error"] == "org.nsev.Error.Quota"
        assert "cannot start now" in sandbox.json("define", "-", stdin=again)["warnings"][0]
        assert "quota of 1 guests" in sandbox.virsh("start", "c", expect=1).stderr
        sandbox.nsevctl("create", "-", stdin=domain("d", "tenant='shop'"), expect=3)
