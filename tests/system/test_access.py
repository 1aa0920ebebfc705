# SPDX-License-Identifier: LGPL-2.1-or-later
"""What users other than root may see and do, with a real polkitd."""

import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from harness import BIN, MANAGER, TOP, Sandbox, domain, eventually, write_json
from test_daily_work import await_job

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")

UUID = "6b1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"
# Accounts that every Debian system has.
TENANT, OTHER_TENANT, OPERATOR, STRANGER = "games", "man", "backup", "nobody"
RULES = f"""polkit.addRule(function (action, subject) {{
    if (action.id == "org.nsev.manage-guests" && ["{TENANT}", "{OTHER_TENANT}"].indexOf(subject.user) >= 0)
        return polkit.Result.YES;
    if (action.id == "org.nsev.manage-host" && subject.user == "{OPERATOR}")
        return polkit.Result.YES;
}});"""


@pytest.fixture(scope="module")
def sandbox_with_polkit(tmp_path_factory):
    state = tmp_path_factory.mktemp("polkit")
    settings = write_json(state / "settings.json", tenant_images=f"{state}/images",
                          limits={"guests_per_user": 2, "reservations": 3, "storage_mib_per_user": 1})
    policy = write_json(state / "policy.json", rules=[{}])
    with Sandbox(state, options=["--settings", settings, "--policy", policy]) as sandbox:
        sandbox.run("sh", "-ec", f"""
            mount -t tmpfs tmpfs /etc/polkit-1/rules.d
            mount -t tmpfs tmpfs /usr/share/polkit-1/actions
            cat >/etc/polkit-1/rules.d/00-test.rules
            cp {TOP}/units/org.nsev.policy /usr/share/polkit-1/actions/
            sed -i 's|</busconfig>|<include>/usr/share/dbus-1/system.d/org.freedesktop.PolicyKit1.conf</include>&|' \\
                /run/nsev-sandbox/bus.conf
            busctl call org.freedesktop.DBus / org.freedesktop.DBus ReloadConfig
            mkdir -p /run/systemd/seats /run/systemd/sessions /run/systemd/users /run/systemd/machines
            install -m 755 {BIN}/nsevctl /run/nsevctl
            setsid /usr/lib/polkit-1/polkitd --no-debug </dev/null >/dev/null 2>&1 &
            """, stdin=RULES)
        eventually(lambda: "org.freedesktop.PolicyKit1" in sandbox.run("busctl", "list", "--acquired").stdout)
        yield sandbox


@pytest.fixture
def host(sandbox_with_polkit):
    yield sandbox_with_polkit
    sandbox_with_polkit.reset()


def become(user):
    return "setpriv", "--reuid", user, "--regid", "nogroup", "--clear-groups"


def as_user(host, user, *arguments, **options):
    return json.loads(host.run(*become(user), "/run/nsevctl", "--json", *arguments, **options).stdout)


def test_polkit_decides_who_may_change_what(host):
    for command in "define", "create", "reserve":
        for user in STRANGER, OPERATOR:
            as_user(host, user, command, "-", stdin=domain(), expect=9)
    for command in ["cordon"], ["uncordon"], ["drain"], ["drain", "--force"], ["undrain"], \
                   ["policy", "reload"], ["adopt", "--all"]:
        as_user(host, TENANT, *command, expect=9)
    as_user(host, OPERATOR, "adopt", "--all", expect=9)
    assert host.guests() == {} and not host.json("capacity")["cordoned"]

    assert as_user(host, OPERATOR, "cordon")["cordoned"]
    as_user(host, OPERATOR, "uncordon")
    guest = as_user(host, TENANT, "create", "-", stdin=domain())
    assert (guest["state"], guest["tenant"]) == ("running", TENANT)
    as_user(host, TENANT, "stop", "--force", "guest")
    as_user(host, TENANT, "start", "guest")
    as_user(host, TENANT, "delete", "--force", "guest")


def test_a_user_acts_only_for_its_own_tenant(host):
    as_user(host, TENANT, "define", "-", "--tenant", OTHER_TENANT, stdin=domain(), expect=9)
    as_user(host, OTHER_TENANT, "create", "-", stdin=domain(uuid=UUID))
    before = host.virsh("dumpxml", "--inactive", "guest").stdout

    for command in ["start"], ["stop", "--force"], ["delete", "--force"], ["renew"], ["stop", "--no-wait"], \
                   ["reboot"], ["reboot", "--force"], ["set", "--min-variant=sev-snp"]:
        as_user(host, TENANT, *command, "guest", expect=9)
    host.run(*become(TENANT), "/run/nsevctl", "console", "guest", expect=9)
    as_user(host, OTHER_TENANT, "set", "guest", "--tenant", TENANT, expect=9)
    for command in "define", "create", "reserve":
        as_user(host, TENANT, command, "-", stdin=domain(uuid=UUID), expect=9)
    assert host.running() == {"guest"} and host.virsh("dumpxml", "--inactive", "guest").stdout == before


def test_a_tenant_does_its_daily_work_without_libvirts_socket(host):
    as_user(host, TENANT, "create", "-", stdin=domain(devices="<serial type='pty'/>"))
    assert as_user(host, TENANT, "set", "guest", "--min-variant=sev-snp")["changes"]
    with ThreadPoolExecutor() as pool:
        console = pool.submit(host.run, *become(TENANT), "/run/nsevctl", "console", "guest")
        eventually(lambda: ["console"] in [event["details"] for event in host.json("events")["events"]])
        as_user(host, TENANT, "reboot", "--force", "guest")
        as_user(host, TENANT, "stop", "--force", "guest")
        console.result()

    own, others = (as_user(host, user, "list", "--tenant", TENANT)["usage"] for user in (TENANT, STRANGER))
    assert (own["used"]["storage_mib"], own["quota"]) == (0, {"storage_mib": 1})
    assert "storage_mib" not in others["used"] and others["quota"] == {}


def test_an_operator_drains_every_tenants_guests_and_starts_them_again(host):
    as_user(host, TENANT, "create", "--paused", "-", stdin=domain())
    try:
        assert as_user(host, OPERATOR, "drain", "--timeout=60")["remaining"] == []
        with host.policy(rules=[{"name": "secret", "mechanisms": []}]):
            assert "secret" not in json.dumps(as_user(host, OPERATOR, "undrain", expect=3))
    finally:
        as_user(host, OPERATOR, "undrain")
    assert host.running() == {"guest"}


def test_a_tenant_cannot_keep_its_guest_too_busy_for_a_forced_drain(host):
    as_user(host, TENANT, "create", "-", stdin=domain())
    host.signal("STOP", "qemu-system-x86")
    with ThreadPoolExecutor() as pool:
        try:
            drain = pool.submit(as_user, host, OPERATOR, "drain", "--force", "--timeout=0")
            await_job(host, "stop --force")
            assert "drain" in as_user(host, TENANT, "define", "-", stdin=domain("other"), expect=8)["reasons"][0]
        finally:
            host.signal("CONT", "qemu-system-x86")
        assert drain.result()["remaining"] == []
    as_user(host, OPERATOR, "uncordon")
    as_user(host, TENANT, "define", "-", stdin=domain("other"))


def test_a_tenant_joins_only_the_networks_that_it_is_given(host):
    xml = domain(devices="<interface type='network'><source network='default'/><model type='virtio'/></interface>")
    for command in "plan", "render", "define", "create", "reserve":
        assert "gives it none" in as_user(host, TENANT, command, "-", stdin=xml, expect=3)["reasons"][0]
    assert host.guests() == {}

    with host.policy(rules=[{"match": {"tenant": TENANT}, "networks": ["default"]}, {"networks": ["other"]}]):
        assert "only other" in as_user(host, OTHER_TENANT, "create", "-", stdin=xml, expect=3)["reasons"][0]
        assert as_user(host, TENANT, "create", "-", stdin=xml)["state"] == "running"


def test_a_launch_is_only_for_its_tenant_to_attest(host):
    packet = json.dumps({"format": 1, "header": "A" * 70, "payload": "A" * 22})
    as_user(host, TENANT, "create", "--paused", "-", stdin=domain())
    for user in STRANGER, OTHER_TENANT:
        for command in ["launch", "show"], ["launch", "resume"], ["launch", "inject", "--packet", "-"], \
                       ["launch", "evidence", "--nonce", "00" * 16], ["start", "--paused"]:
            as_user(host, user, *command, "guest", stdin=packet, expect=9)
    as_user(host, STRANGER, "platform", "show", expect=9)
    as_user(host, STRANGER, "create", "--paused", "-", stdin=domain("other"), expect=9)

    assert as_user(host, TENANT, "launch", "show", "guest")["launch"] == 1
    for command in ["platform", "show"], ["launch", "inject", "guest", "--packet", "-"]:
        assert "rehearsal" in as_user(host, TENANT, *command, stdin=packet, expect=3)["reasons"][0]
    assert as_user(host, TENANT, "launch", "resume", "guest")["state"] == "running"


@pytest.mark.parametrize("request_", [None, f"tenant='{OTHER_TENANT}'"], ids=["not-nsevs", "another-tenants"])
def test_reserving_the_uuid_of_a_domain_gives_no_hold_on_it(host, request_):
    # nsevd does not ask libvirt about a reservation, so it has to when the reservation is used.
    def reserve():
        as_user(host, TENANT, "reserve", "-", stdin=domain(uuid=UUID))

    def refused(*command):
        number = as_user(host, TENANT, *command, "--no-wait", UUID)["job"]
        job = eventually(lambda: (job := host.json("job", number))["state"] != "running" and job)
        return job.get("error") == "org.nsev.Error.NotAuthorized"

    reserve()
    host.define_with_virsh(domain(request=request_, uuid=UUID))
    before = host.virsh("dumpxml", "guest").stdout
    for command in "define", "create":
        as_user(host, TENANT, command, "-", stdin=domain(uuid=UUID), expect=9)
    assert refused("start") and not host.reached_qemu("guest")

    if request_ is None:
        host.virsh("start", "guest")
        for stop in ["stop", "--force"], ["stop"]:
            assert not refused(*stop) and host.guests() == {} and host.running() == {"guest"}
            reserve()
        as_user(host, TENANT, "delete", "--force", UUID)
        assert host.guests() == {} and host.running() == {"guest"}
        host.virsh("destroy", "guest")
    else:
        as_user(host, TENANT, "delete", "--force", UUID, expect=9)
    assert host.virsh("dumpxml", "guest").stdout == before


def with_disk(path, **parts):
    return domain(devices=f"<disk type='file'><driver name='qemu' type='raw'/><source file='{path}'/>"
                          "<target dev='vda'/></disk>", **parts)


def image(host, tenant):
    path = host.state / "images" / tenant / "disk"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(4096))
    return path


def test_a_users_xml_reaches_only_its_own_files(host):
    own, other = image(host, TENANT), image(host, OTHER_TENANT)
    for path in host.state / "settings.json", other, own.parent / f"../{OTHER_TENANT}/disk":
        for command in "define", "create", "reserve":
            as_user(host, TENANT, command, "-", stdin=with_disk(path), expect=9)
    assert host.guests() == {}
    as_user(host, TENANT, "create", "-", stdin=with_disk(own))


def test_a_stored_definition_is_no_way_round_that(host):
    own, other = image(host, TENANT), image(host, OTHER_TENANT)
    as_user(host, TENANT, "create", "-", stdin=with_disk(own))
    as_user(host, TENANT, "stop", "--force", "guest")
    stored = host.virsh("dumpxml", "guest").stdout
    as_user(host, TENANT, "define", "-", stdin=stored)  # nothing that nsev or libvirt added is out of bounds
    for command in "define", "create", "reserve":
        as_user(host, TENANT, command, "-", stdin=stored.replace(str(own), str(other)), expect=9)
    assert host.virsh("dumpxml", "guest").stdout == stored

    # Root may give a tenant's guest any file. The tenant can then start that guest, but not build on it.
    host.define_with_virsh(stored.replace(str(own), str(other)))
    as_user(host, TENANT, "define", "-", stdin=host.virsh("dumpxml", "guest").stdout, expect=9)
    as_user(host, TENANT, "start", "guest")


def test_reading_is_open_but_quotes_no_other_tenants_xml(host):
    sequence = host.settle()["sequence"]
    xml = domain(request=f"tenant='{TENANT}'", extra="<qemu:commandline><qemu:arg value='hunter2'/></qemu:commandline>")
    host.virsh("define", "/dev/stdin", stdin=xml, expect=1)
    with host.without_filter():
        host.define_with_virsh(xml)
    host.virsh("start", "guest", expect=1)
    for user, may_read in (TENANT, True), (STRANGER, False):
        for command in ["list"], ["show", "guest"], ["events", f"--since={sequence}"]:
            text = json.dumps(as_user(host, user, *command))
            assert '"guest"' in text and ("hunter2" in text) == may_read


def test_no_answer_holds_a_launch_secret(host):
    secret = base64.b64encode(b"a secret of thirty-two bytes ...").decode()
    sequence = host.settle()["sequence"]
    xml = domain(uuid=UUID, devices="<graphics type='vnc' passwd='hunter2'><listen type='none'/></graphics>",
                 extra=f"<launchSecurity type='sev-snp'><policy>0x30000</policy>"
                       f"<hostData>{secret}</hostData></launchSecurity>")
    for command in "reserve", "create":
        host.nsevctl(command, "-", stdin=xml)
    stored = host.virsh("dumpxml", "--security-info", "guest").stdout
    assert secret in stored and "hunter2" in stored

    text = "".join(json.dumps(as_user(host, STRANGER, *command))
                   for command in (["list"], ["show", UUID], ["capacity"], ["events", f"--since={sequence}"]))
    text += json.dumps(as_user(host, STRANGER, "render", "-", stdin=domain(uuid=UUID)))
    path, = json.loads(host.run("busctl", "--json=short", "call", *MANAGER, "GetGuest", "s", UUID).stdout)["data"]
    text += host.run(*become(STRANGER), "busctl", "--full", "introspect", MANAGER[0], path).stdout
    assert secret not in text and "hunter2" not in text


def test_what_a_user_can_allocate_is_limited(host):
    as_user(host, TENANT, "define", "-", stdin=domain("a"))
    as_user(host, TENANT, "reserve", "-", stdin=domain("b"))
    for command in "define", "reserve":
        as_user(host, TENANT, command, "-", stdin=domain("c"), expect=4)
    as_user(host, TENANT, "delete", "b")

    large = domain(extra=f"<description>{'x' * (128 << 10)}</description>")
    assert "128 KiB" in as_user(host, STRANGER, "plan", "-", stdin=large, expect=2)["reasons"][0]


def test_a_user_has_only_so_many_jobs_under_way(host):
    names = [f"g{i}" for i in range(33)]
    for name in names:
        host.nsevctl("define", "-", stdin=domain(name, f"tenant='{TENANT}'"))
    host.settle()
    host.signal("STOP", "libvirtd")
    for name in names[:-1]:
        as_user(host, TENANT, "stop", "--no-wait", name)
    assert "as many jobs" in as_user(host, TENANT, "stop", "--no-wait", names[-1], expect=8)["reasons"][0]
    host.nsevctl("stop", "--no-wait", names[-1])


def test_a_user_has_only_so_many_calls_waiting_for_polkit(host):
    with ThreadPoolExecutor(9) as pool:
        host.signal("STOP", "polkitd")
        try:
            calls = [pool.submit(as_user, host, STRANGER, "cordon", expect=None) for _ in range(9)]
            assert next(as_completed(calls, 60)).result()["error"] == "org.nsev.Error.Busy"
            host.nsevctl("define", "-", stdin=domain())
        finally:
            host.signal("CONT", "polkitd")
    assert [call.result()["error"] for call in calls].count("org.nsev.Error.NotAuthorized") == 8


def test_the_hosts_reservations_are_limited(host):
    for user, name, code in (TENANT, "a", 0), (TENANT, "b", 0), (OTHER_TENANT, "c", 0), (OTHER_TENANT, "d", 4):
        answer = as_user(host, user, "reserve", "-", stdin=domain(name), expect=code)
    assert "3 reservations" in answer["reasons"][0]
    for name in "abc":
        host.nsevctl("delete", name)


def test_the_hook_socket_checks_its_peer(host):
    xml = host.nsevctl("render", "-", stdin=domain(uuid=UUID)).stdout
    host.run("install", "-m", "755", BIN / "nsev-hook", "/run/nsev-hook")
    host.run("chmod", "777", "/run/nsev/hook.sock")  # so that only nsevd's own check is left
    host.run(*become(STRANGER), "/run/nsev-hook", "guest", "prepare", stdin=xml, expect=1)
    assert host.used() == {}

    host.run("/run/nsev-hook", "guest", "prepare", stdin=xml)
    assert host.used() != {}
    host.run("/run/nsev-hook", "guest", "release", stdin=xml)


def test_a_user_keeps_files_only_as_its_own_tenant_and_within_the_default_quota(host):
    def call(user, method, signature, *arguments, expect=0):
        result = host.run(*become(user), "busctl", "call", *MANAGER, method, signature, *arguments, expect=expect)
        return result.stdout + result.stderr

    assert "polkit" in call(STRANGER, "CreateFile", "sst", "", "disk", 1, expect=1)
    call(TENANT, "CreateFile", "sst", TENANT.upper(), "disk", 1 << 20)
    assert "quota of 1 MiB" in call(TENANT, "CreateFile", "sst", "", "more", 1, expect=1)
    for method, signature, *arguments in (("ListFiles", "s"), ("RemoveFile", "ss", "disk"),
                                          ("CreateFile", "sst", "x", 1)):
        assert "may act only for" in call(OTHER_TENANT, method, signature, TENANT, *arguments, expect=1)
    assert [path.name for path in host.state.glob(f"images/{TENANT}/upload.*")] == ["upload.disk"]
    call(TENANT, "RemoveFile", "ss", "", "disk")

    as_user(host, TENANT, "create", "--paused", "-", stdin=domain())
    assert "may act only for" in call(OTHER_TENANT, "AskGuest", "stss", "guest", 0, "hello", "", expect=1)
    assert "may act only for" in call(OTHER_TENANT, "SetAutostart", "sb", "guest", "true", expect=1)
