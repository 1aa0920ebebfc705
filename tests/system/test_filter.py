# SPDX-License-Identifier: LGPL-2.1-or-later
"""XML with a request is rendered, or refused, in the very call that brings it to libvirt."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import TOP, Sandbox, domain, eventually, run, write_json

URI = "urn:nsev:guest:1"
UNFIT = "<qemu:commandline><qemu:arg value='-no-such-option'/></qemu:commandline>"

# Takes the XML, and prints what each launch's QEMU says that it is.
LAUNCH_MANY = """
import json, sys, libvirt, libvirt_qemu
connection, xml = libvirt.open(), sys.stdin.read()
question = json.dumps({"execute": "qom-get", "arguments": {"path": "/objects/nsev0", "property": "identity"}})
for _ in range(int(sys.argv[2])):
    if sys.argv[1] == "createXML":
        guest = connection.createXML(xml, libvirt.VIR_DOMAIN_START_PAUSED)
    else:
        guest = connection.defineXML(xml)
        guest.createWithFlags(libvirt.VIR_DOMAIN_START_PAUSED)
        guest.undefine()
    print(json.loads(libvirt_qemu.qemuMonitorCommand(guest, question, 0))["return"])
    guest.destroy()
"""


def python(sandbox, script, *arguments, **options):
    return sandbox.run("/usr/bin/python3", "-c", script, *arguments, **options)


def domains(sandbox):
    return sandbox.virsh("list", "--all", "--name").stdout.split()


def with_metadata(element):
    return domain(request=None, extra=f"<metadata>{element}</metadata>")


def set_request(sandbox, element, *flags, uri=URI, **options):
    return sandbox.virsh("metadata", "guest", uri, "--key", "nsev", "--set", element, *flags, **options)


@pytest.mark.parametrize("way", ["defineXML", "createXML"])
def test_a_program_launches_a_hundred_guests_in_a_hundred_tries(sandbox, way):
    result = python(sandbox, LAUNCH_MANY, way, 100, stdin=domain(), timeout=900)
    assert result.stdout.split() == ["rehearsal:virtualization:sev-snp"] * 100


def test_every_call_that_takes_xml_is_filtered(sandbox, kernel):
    python(sandbox, """if True:
        import sys, libvirt
        connection, xml = libvirt.open(), sys.stdin.read()
        connection.defineXML(xml.replace("NAME", "a")).create()
        connection.defineXMLFlags(xml.replace("NAME", "b"), libvirt.VIR_DOMAIN_DEFINE_VALIDATE).create()
        connection.createXML(xml.replace("NAME", "c"), libvirt.VIR_DOMAIN_START_VALIDATE)
        """, stdin=domain("NAME", "l1='trusted'", kernel=kernel))
    assert {name: (guest["state"], guest["mechanism"]) for name, guest in sandbox.guests().items()} == \
        dict.fromkeys("abc", ("running", "passthrough"))


@pytest.mark.parametrize("xml, reason", [
    (domain(request="l1='trustd'"), 'did you mean "trusted"?'),
    (domain(request="tennant='bank'"), 'did you mean "tenant"?'),
    (domain(request="l1='untrusted' introspection='yes'"), "introspection"),
    (domain(extra=UNFIT), "is not nsev's"),
    (domain(memory="<memory unit='TiB'>1</memory>"), "pool memory-virtualization"),
    (domain().replace("</metadata>", ""), "xml:"),
    (with_metadata("<guest l1='untrusted'/>"), URI),
    (with_metadata("<nsev:guest l1='untrusted'/>"), "nsev"),
    (with_metadata("<nsev:guest xmlns:nsev='urn:nsev:guest'/>"), URI),
    (with_metadata("<nsev:guest xmlns:nsev='urn:nesv:guest:1'/>"), URI),
    (with_metadata("<guest xmlns='URN:NSEV:GUEST:1'/>"), URI),
    (with_metadata("<nsev:guest xmlns:nsev='http://nsev.example/guest/1'/>"), URI),
    (with_metadata(f"<nsev:gest xmlns:nsev='{URI}'/>"), "guest"),
    (with_metadata(f"<guest xmlns='{URI}' l1='trusted'/><guest xmlns='{URI}'/>"), "drop this second"),
    (domain(request=None, extra=f"<nsev:guest xmlns:nsev='{URI}'/>"), "<metadata>"),
    (domain(request=None, extra=f"<metadata/><metadata><guest xmlns='{URI}'/></metadata>"), "<metadata>"),
    (domain(request=None, extra="<metdata><guest l1='untrusted'/></metdata>"), URI),
    (domain(request=None, extra="<metadata><guest l1='untrusted'/></metadata><undeclared:a/>"), "undeclared"),
], ids=itertools.count())
def test_a_bad_request_fails_its_own_call(sandbox, xml, reason):
    for command in "define", "create":
        error = sandbox.virsh(command, "/dev/stdin", stdin=xml, expect=1).stderr
        assert reason in error.partition("nsev refuses this guest:")[2], error
    assert domains(sandbox) == []


@pytest.mark.parametrize("element", [
    "<n:instance xmlns:n='http://openstack.org/xmlns/libvirt/nova/1.1'><n:name>nsev</n:name></n:instance>",
    "<app:guest xmlns:app='urn:example:app' tenant='bank'/>",
    f"<app:note xmlns:app='urn:example:app'>{URI}</app:note>",
    "<o:guest xmlns:o='https://opensev.example/v1' id='1'/>",
    "<app:guest xmlns:app='urn:example:app' id='1'><undeclared:a/></app:guest>"], ids=itertools.count())
def test_other_peoples_metadata_is_left_alone(sandbox, element):
    sandbox.define_with_virsh(with_metadata(element))
    assert "rendered" not in sandbox.virsh("dumpxml", "guest").stdout and sandbox.guests() == {}


def test_a_file_as_windows_saves_it_is_rendered_alike(sandbox):
    xml = '\ufeff<?xml version="1.0" encoding="UTF-8"?>\n' + domain(request="tenant='café'")
    sandbox.virsh("create", "/dev/stdin", stdin=xml.replace("\n", "\r\n"))
    assert sandbox.guests()["guest"]["tenant"] == "café"


def test_a_full_pool_fails_create_but_not_define(sandbox):
    total = {pool["name"]: pool["total"] for pool in sandbox.json("capacity")["pools"]}["memory-virtualization"]
    sandbox.nsevctl("reserve", "-", stdin=domain("big", memory=f"<memory unit='MiB'>{total - 256}</memory>"))
    try:
        assert "pool memory-virtualization" in sandbox.virsh("create", "/dev/stdin", stdin=domain(), expect=1).stderr
        sandbox.virsh("define", "/dev/stdin", stdin=domain())
    finally:
        sandbox.nsevctl("delete", "big")
    sandbox.virsh("start", "guest")


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_without_nsevd_a_request_is_kept_and_guarded(sandbox, signal):
    sandbox.signal(signal, "nsevd")
    sandbox.virsh("define", "/dev/stdin", stdin=domain("ours"))
    assert "without nsevd" in sandbox.virsh("start", "ours", expect=1).stderr
    assert "without nsevd" in sandbox.virsh("create", "/dev/stdin", stdin=domain("brief"), expect=1).stderr
    assert "did you mean" in sandbox.virsh("define", "/dev/stdin", stdin=domain(request="l1='trustd'"), expect=1).stderr

    sandbox.signal("CONT", "nsevd")
    sandbox.run("sandboxctl", "start", "nsevd")
    sandbox.virsh("start", "ours")
    assert sandbox.guests()["ours"]["mechanism"] == "virtualization"


# Takes nsevd's place at its socket, runs a command, and prints how many connections that made.
COUNT_CONNECTIONS = """
import os, socket, subprocess, sys
path = "/run/nsev/hook.sock"
os.rename(path, path + ".real")
with socket.socket(socket.AF_UNIX) as listener:
    listener.bind(path)
    listener.listen()
    listener.setblocking(False)
    subprocess.run(sys.argv[1], shell=True, stdout=subprocess.DEVNULL)
    os.rename(path + ".real", path)
    count = 0
    try:
        while listener.accept():
            count += 1
    except BlockingIOError:
        print(count)
"""


def test_other_guests_and_read_only_clients_never_wait_for_nsevd(sandbox):
    def connections(command, xml):
        return int(python(sandbox, COUNT_CONNECTIONS, command, stdin=xml).stdout)

    # Rendered already, or nsevd would define it again, and that call would be counted too.
    sandbox.virsh("define", "/dev/stdin", stdin=domain())
    assert connections("virsh define /dev/stdin; sleep 1", sandbox.virsh("dumpxml", "guest").stdout) == 1
    assert connections("virsh define /dev/stdin && virsh start theirs", domain("theirs", None)) == 0
    assert connections("virsh create /dev/stdin", domain("brief", None)) == 0
    assert sandbox.running() == {"theirs", "brief"}
    for command in ("define /dev/stdin", "create /dev/stdin", "start guest",
                    f"metadata guest {URI} --key nsev --set '<guest/>'"):
        assert connections(f"virsh --readonly {command}", domain("other")) == 0
    assert sandbox.running() == {"theirs", "brief"} and "other" not in domains(sandbox)


def test_qemu_does_not_inherit_the_filter(sandbox):
    sandbox.virsh("create", "/dev/stdin", stdin=domain())
    qemu, libvirtd = sandbox.qemu_processes()[0].split()[0], sandbox.run("pgrep", "-x", "libvirtd").stdout.strip()
    assert "libnsev-filter" in sandbox.run("cat", f"/proc/{libvirtd}/maps").stdout
    assert "libnsev-filter" not in sandbox.run("cat", f"/proc/{qemu}/maps", f"/proc/{qemu}/environ").stdout


@pytest.mark.parametrize("trust, mechanism", [("untrusted", "virtualization"), ("trusted", "passthrough")])
def test_setting_the_request_keeps_the_record(sandbox, kernel, trust, mechanism):
    other = "trusted" if trust == "untrusted" else "untrusted"
    sandbox.virsh("define", "/dev/stdin", stdin=domain(request=f"l1='{other}'", kernel=kernel))
    set_request(sandbox, f"<guest tenant='bank' l1='{trust}' mechanism='{mechanism}'/>")
    sandbox.virsh("start", "guest")
    guest = sandbox.guests()["guest"]
    assert (guest["tenant"], guest["mechanism"], guest["problems"]) == ("bank", mechanism, [])

    # What libvirt hands out can be set again, as 'virsh metadata --edit' does.
    set_request(sandbox, sandbox.virsh("metadata", "guest", URI).stdout, "--live", "--config")
    sandbox.virsh("destroy", "guest")
    sandbox.virsh("start", "guest")
    sandbox.virsh("destroy", "guest")
    sandbox.nsevctl("disown", "guest")
    assert "nsev" not in sandbox.virsh("dumpxml", "guest").stdout.replace(str(kernel), "")


def test_setting_a_request_makes_a_guest_nsevs(sandbox):
    sandbox.virsh("define", "/dev/stdin", stdin=domain(request=None))
    set_request(sandbox, "<guest tenant='bank'/>")
    sandbox.virsh("start", "guest")
    assert sandbox.guests()["guest"]["mechanism"] == "virtualization"


@pytest.mark.parametrize("element, uri, reason", [
    ("<guest l1='trustd'/>", URI, 'did you mean "trusted"?'),
    ("<guest introspection='yes'/>", URI, "introspection"),
    ("<guest", URI, "metadata:1"),
    ("<gest/>", URI, "guest"),
    ("<guest l1='untrusted'/>", "urn:nsev:guest", URI),
    ("<guest xmlns='https://example.org/guest' tenant='bank'/>", URI, "leave its xmlns out"),
])
def test_setting_a_bad_request_changes_nothing(sandbox, element, uri, reason):
    sandbox.virsh("define", "/dev/stdin", stdin=domain())
    before = sandbox.virsh("dumpxml", "guest").stdout
    assert reason in set_request(sandbox, element, uri=uri, expect=1).stderr
    assert sandbox.virsh("dumpxml", "guest").stdout == before


def test_a_prefixed_attribute_survives_the_edit_until_nsevd_can_refuse_it(sandbox):
    sandbox.virsh("define", "/dev/stdin", stdin=domain())
    sandbox.terminate_nsevd()
    set_request(sandbox, f"<nsev:guest xmlns:nsev='{URI}'><nsev:nested nsev:asids='4'/></nsev:guest>")
    assert '<nested asids="4"/>' in sandbox.virsh("metadata", "guest", URI).stdout


@pytest.mark.parametrize("meanwhile", ["desc guest --title kept", "undefine guest"])
def test_setting_the_request_undoes_nothing_that_happened_meanwhile(sandbox, meanwhile):
    def is_waiting():
        return sandbox.run("cat", "/proc/net/unix").stdout.count("hook.sock") > 1

    sandbox.define_with_virsh(domain())
    sandbox.signal("STOP", "nsevd")
    with ThreadPoolExecutor() as pool:
        setting = pool.submit(set_request, sandbox, "<guest tenant='bank'/>", expect=None)
        eventually(lambda: is_waiting() or setting.done())
        sandbox.virsh(meanwhile, expect=None)
        sandbox.signal("CONT", "nsevd")
    if meanwhile.startswith("undefine"):
        assert domains(sandbox) == []
    else:
        assert sandbox.guests()["guest"]["tenant"] == "bank" and "kept" in sandbox.virsh("desc guest --title").stdout


def test_a_state_that_was_saved_before_the_request_is_kept_but_not_restored(sandbox):
    sandbox.virsh("define /dev/stdin; start guest; managedsave guest", stdin=domain(request=None))
    set_request(sandbox, "<guest l1='untrusted'/>")
    assert "managedsave-remove" in sandbox.virsh("start", "guest", expect=1).stderr
    assert "managedsave-remove" in sandbox.nsevctl("start", "guest", expect=8).stderr
    assert sandbox.virsh("list", "--all", "--with-managed-save", "--name").stdout.split() == ["guest"]

    sandbox.virsh("managedsave-remove guest; start guest")
    assert sandbox.guests()["guest"]["mechanism"] == "virtualization"


@pytest.mark.parametrize("earlier", [None, "l1='trusted'"], ids=["none", "weaker"])
def test_a_snapshot_takes_the_request_back_only_by_force(sandbox, kernel, tmp_path, earlier):
    run("qemu-img", "create", "-f", "qcow2", tmp_path / "disk", "1M")
    sandbox.virsh("define /dev/stdin; snapshot-create-as guest before", stdin=domain(
        request=earlier, kernel=kernel, devices=f"""<disk type='file'><driver type='qcow2'/>
        <source file='{tmp_path}/disk'/><target dev='vda'/></disk>"""))
    try:
        set_request(sandbox, "<guest l1='untrusted'/>")
        sandbox.virsh("snapshot-create-as guest after; snapshot-revert guest after")
        assert "--force" in sandbox.virsh("snapshot-revert guest before", expect=1).stderr
        assert sandbox.guests()["guest"]["mechanism"] == "virtualization"
        sandbox.virsh("snapshot-revert guest before --force")
        assert 'l1="untrusted"' not in sandbox.virsh("dumpxml", "guest").stdout
    finally:
        sandbox.virsh("undefine", "--snapshots-metadata", "guest")


@pytest.mark.parametrize("metadata, vetoed", [
    (f'<metadata><nsev:guest xmlns:nsev="{URI}"/></metadata>', True),
    (f'<metadata><guest xmlns="{URI}"/></metadata>', True),
    (f'<metadata xmlns:n="{URI}">\n<n:guest/></metadata>', True),
    (f'<metadata xmlns:nsev="{URI}"><a:b xmlns:a="urn:a"/></metadata>', False),
    (f'<metadata><a:b xmlns:a="urn:a"> xmlns="{URI}"</a:b></metadata>', False)], ids=itertools.count())
def test_the_hook_that_outlives_nsev_knows_a_request(metadata, vetoed):
    run(TOP / "libvirt-hooks/nsev-removed", "guest", "prepare", stdin=f"<domain>{metadata}</domain>", expect=vetoed)


@pytest.mark.parametrize("request_", [None, "l1='trusted'"], ids=["plain", "passthrough"])
def test_a_running_guest_never_seems_to_get_more_protection(sandbox, kernel, request_):
    sandbox.define_with_virsh(domain(request=request_, kernel=kernel))
    sandbox.virsh("start", "guest")
    before = sandbox.virsh("dumpxml guest; dumpxml --inactive guest").stdout
    for flags in [], ["--live", "--config"]:
        assert "--config" in set_request(sandbox, "<guest l1='untrusted'/>", *flags, expect=1).stderr
    assert sandbox.virsh("dumpxml guest; dumpxml --inactive guest").stdout == before

    set_request(sandbox, "<guest l1='untrusted'/>", "--config")
    sandbox.virsh("destroy guest; start guest")
    assert sandbox.guests()["guest"]["mechanism"] == "virtualization"


def test_a_passthrough_guest_is_not_left_without_its_request(sandbox, kernel):
    sandbox.virsh("define", "/dev/stdin", stdin=domain(request="l1='trusted'", kernel=kernel))
    stored = sandbox.virsh("dumpxml", "guest").stdout
    bare = stored[:stored.index("<metadata>")] + stored.partition("</metadata>")[2]
    assert "nsevctl disown" in sandbox.virsh("metadata", "guest", URI, "--remove", expect=1).stderr
    assert "nsevctl disown" in sandbox.virsh("define", "/dev/stdin", stdin=bare, expect=1).stderr
    sandbox.virsh("start", "guest")
    assert "nsevctl disown" in sandbox.virsh("metadata", "guest", URI, "--remove", "--live", expect=1).stderr


@pytest.fixture(scope="module")
def sandbox_with_defaults(tmp_path_factory):
    directory = tmp_path_factory.mktemp("defaults")
    write_json(directory / "policy.json", rules=[{}])
    with Sandbox(directory / "state", options=["--policy", directory / "policy.json"]) as sandbox:
        yield sandbox


def set_defaults(sandbox, defaults, **options):
    write_json(sandbox.state.parent / "policy.json", rules=[{}], defaults=defaults)
    return sandbox.nsevctl("policy", "reload", **options)


@pytest.fixture
def defaulting(sandbox_with_defaults):
    set_defaults(sandbox_with_defaults, [
        {"match": {"name": "ci-*"}, "request": {"tenant": "ci", "l1": "trusted"}},
        {"match": {"name": "[bc]*"}, "request": {"tenant": "bank"}}])
    yield sandbox_with_defaults
    sandbox_with_defaults.reset()


def test_the_first_default_that_matches_is_given_to_a_guest_without_a_request(defaulting, kernel):
    for name, request in ("ci-1", None), ("cash", None), ("ci-own", "tenant='own'"), ("other", None):
        defaulting.virsh("create", "--paused", "/dev/stdin", stdin=domain(name, request, kernel=kernel))
    assert {name: (guest["tenant"], guest["mechanism"]) for name, guest in defaulting.guests().items()} == {
        "ci-1": ("ci", "passthrough"), "cash": ("bank", "virtualization"), "ci-own": ("own", "virtualization")}
    shown = defaulting.nsevctl("policy", "check", defaulting.state.parent / "policy.json").stdout
    assert 'A guest named ci-* that has no <nsev:guest> gets tenant="ci"' in shown


def test_a_guest_with_a_default_request_never_starts_without_it(defaulting):
    defaulting.virsh("define", "/dev/stdin", stdin=domain("earlier", None))
    defaulting.virsh("domrename", "earlier", "bank")
    assert "default request" in defaulting.virsh("start", "bank", expect=1).stderr
    defaulting.run("sh", "-c", "virsh dumpxml --inactive --security-info bank | virsh define /dev/stdin")
    assert "default request" in defaulting.nsevctl("disown", "bank", expect=3).stderr
    assert "default request" in defaulting.virsh("metadata", "bank", URI, "--remove", expect=1).stderr
    defaulting.virsh("start", "bank")

    defaulting.terminate_nsevd()
    for command in "define", "create":
        assert "default request" in defaulting.virsh(command, "/dev/stdin", stdin=domain("b2", None), expect=1).stderr
    defaulting.virsh("create", "/dev/stdin", stdin=domain("other", None))
    assert defaulting.running() == {"bank", "other"}


def test_a_default_ends_with_its_policy(defaulting):
    set_defaults(defaulting, [])
    defaulting.virsh("create", "/dev/stdin", stdin=domain("bank", None))
    assert defaulting.guests() == {}


@pytest.mark.parametrize("default, reason", [
    ({"request": {"l1": "trustd"}}, 'did you mean "trusted"?'),
    ({"request": {"tennant": "a"}}, 'did you mean "tenant"?'),
    ({"match": {"nmae": "a"}, "request": {}}, 'did you mean "name"?'),
    ({"match": {"name": "a"}}, '"request"'),
])
def test_a_bad_default_is_named(defaulting, default, reason):
    assert reason in set_defaults(defaulting, [default], expect=2).stderr
