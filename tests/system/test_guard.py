# SPDX-License-Identifier: LGPL-2.1-or-later
"""A guest that asks for protection cannot start without it, and nsev is never in anybody else's way."""

import re

import pytest

from harness import Sandbox, domain, eventually, host, write_json

SNP = "<launchSecurity type='sev-snp'><policy>0x30000</policy></launchSecurity>"
EXTRA_ARGUMENT = "<qemu:arg value='-machine'/><qemu:arg value='confidential-guest-support='/>"


@pytest.fixture(scope="module")
def unfiltered_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("unfiltered")) as sandbox, sandbox.without_filter():
        yield sandbox


@pytest.fixture
def unfiltered(unfiltered_sandbox):
    """Kept between tests, as so many here need it."""
    yield unfiltered_sandbox
    unfiltered_sandbox.reset()


@pytest.mark.parametrize("signal, cause", [("KILL", "is not running"), ("STOP", "did not answer in time")])
def test_without_nsevd_only_its_own_guests_are_vetoed(sandbox, signal, cause):
    sandbox.nsevctl("create", "-", stdin=domain("running"))
    sandbox.nsevctl("define", "-", stdin=domain("ours"))
    sandbox.signal(signal, "nsevd")

    assert cause in sandbox.virsh("start", "ours", expect=1).stderr
    assert not sandbox.reached_qemu("ours")
    sandbox.virsh("create", "/dev/stdin", stdin=domain("theirs", None, extra="""
        <description>&lt;nsev:guest xmlns:nsev="urn:nsev:guest:1"/></description>
        <metadata><a:b xmlns:a='urn:a' xmlns:nsev='urn:nsev:guest:1'>urn:nsev:guest:1</a:b></metadata>"""))
    assert sandbox.running() == {"running", "theirs"}
    sandbox.nsevctl("start", "ours", expect=6)

    sandbox.signal("CONT", "nsevd")
    sandbox.run("sandboxctl", "start", "nsevd")
    assert {name: guest["state"] for name, guest in sandbox.guests().items()} == \
        {"running": "running", "ours": "defined"}
    assert sandbox.used()["asid-es-snp"] == 1


def test_restarting_libvirtd_while_nsevd_is_down_kills_no_guest(sandbox, kernel):
    for name, request in ("own", ""), ("shared", "l1='trusted'"), ("leaving", ""):
        sandbox.nsevctl("create", "-", stdin=domain(name, request, kernel=kernel))
    before, processes = sandbox.guests(), sandbox.qemu_processes()

    for daemon in "nsevd", "libvirtd":
        sandbox.run("sandboxctl", "kill", daemon)
    sandbox.run("sandboxctl", "start", "libvirtd")
    for name in before:  # this waits for libvirt to take the guest back, hook and all
        assert "running" in sandbox.virsh("qemu-monitor-command", "--hmp", name, "info status").stdout
    assert sandbox.qemu_processes() == processes and len(processes) == 3

    sandbox.virsh("destroy", "leaving")
    sandbox.virsh("define", "/dev/stdin", stdin=domain("new"))
    sandbox.run("sandboxctl", "start", "nsevd")
    after = sandbox.guests()
    assert (after["own"], after["shared"]) == (before["own"], before["shared"])
    assert after["leaving"]["state"] == "defined" and sandbox.used()["asid-es-snp"] == 1
    sandbox.virsh("start", "new")


def test_nsevd_follows_a_libvirtd_that_restarts(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain())
    sandbox.run("sandboxctl", "kill", "libvirtd")
    eventually(lambda: sandbox.json("show", "guest")["stale"])
    assert sandbox.json("show", "guest")["state"] == "running"
    assert "cannot reach libvirt" in sandbox.nsevctl("stop", "--force", "guest", expect=6).stderr

    sandbox.run("sandboxctl", "start", "libvirtd")
    sandbox.nsevctl("stop", "--force", "guest")
    assert sandbox.used() == {}


def test_a_start_that_overtakes_rendering_is_vetoed(unfiltered, tmp_path):
    sandbox = unfiltered
    vetoes = 0
    for i in range(10):
        (tmp_path / "guest.xml").write_text(domain(f"g{i}"))
        result = sandbox.virsh(f"define {tmp_path}/guest.xml; start --paused g{i}", expect=None)
        if result.returncode != 0:
            vetoes += 1
            assert "start again" in result.stderr and not sandbox.reached_qemu(f"g{i}")
            sandbox.settle()
            sandbox.virsh("start", "--paused", f"g{i}")

    processes = sandbox.qemu_processes()
    assert len(processes) == sandbox.used()["asid-es-snp"] == 10
    assert all("identity=rehearsal:virtualization:sev-snp" in process for process in processes)
    assert vetoes > 0, "nsevd won every race, so this proved nothing"


def without(element):
    return lambda xml: re.sub(rf"<{element}\b.*?</{element}>", "", xml, flags=re.S)


def replacing(old, new):
    return lambda xml: xml.replace(old, new)


def recorded_extra_argument(xml):
    return xml.replace("</qemu:commandline>", EXTRA_ARGUMENT + "</qemu:commandline>") \
        .replace('value="-object ', 'value="-machine confidential-guest-support= -object ')


@pytest.mark.parametrize("trust, edit, reason", [
    ("untrusted", without("qemu:commandline"), "does not set up the protection"),
    ("untrusted", without("nsev:rendered"), "is not nsev's"),
    ("untrusted", replacing("virtualization", "passthrough"), 'l1="untrusted" does not allow'),
    ("untrusted", replacing("sev-snp", "sev"), "does not set up the protection"),
    ("untrusted", replacing("</qemu:commandline>", EXTRA_ARGUMENT + "</qemu:commandline>"), "is not nsev's"),
    ("untrusted", recorded_extra_argument, "does not set up the protection"),
    ("untrusted", replacing("</qemu:commandline>", "<qemu:env name='A'/></qemu:commandline>"), "<qemu:env>"),
    ("untrusted", replacing("guest:1", "guest:2"), "unknown to this release"),
    ("untrusted", replacing('unit="MiB">128', 'unit="GiB">128'), "pool memory-virtualization"),
    ("trusted", replacing('l1="trusted"', 'l1="untrusted"'), 'l1="untrusted" does not allow'),
    ("trusted", replacing("/run/nsev/guests/", "/tmp/"), "does not set up the protection"),
    ("trusted", lambda xml: re.sub("<uuid>.{8}", "<uuid>00000000", xml), "does not set up the protection"),
])
def test_edited_or_forged_xml_is_vetoed_or_mended(sandbox, unfiltered, kernel, trust, edit, reason):
    rendered = sandbox.nsevctl("render", "-", "--l1", trust, stdin=domain(kernel=kernel)).stdout
    forged = edit(rendered)
    assert forged != rendered
    assert reason in unfiltered.virsh("create", "/dev/stdin", stdin=forged, expect=1).stderr
    assert not unfiltered.reached_qemu("guest")

    # The filter renders it anew, for what its request says.
    if reason in ("does not set up the protection", 'l1="untrusted" does not allow'):
        sandbox.virsh("create", "--paused", "/dev/stdin", stdin=forged)
        mechanism = "passthrough" if 'l1="trusted"' in forged else "virtualization"
        process, = sandbox.qemu_processes()
        assert f"identity=rehearsal:{mechanism}:sev-snp" in process
        assert "confidential-guest-support=" not in process and "-readconfig /tmp" not in process
    else:
        assert reason in sandbox.virsh("create", "/dev/stdin", stdin=forged, expect=1).stderr
        assert not sandbox.reached_qemu("guest")


def test_an_extra_argument_cannot_be_defined_into_a_guest(unfiltered):
    sandbox = unfiltered
    sandbox.nsevctl("define", "-", stdin=domain())
    stored = sandbox.virsh("dumpxml", "guest").stdout
    sandbox.define_with_virsh(stored.replace("</qemu:commandline>", EXTRA_ARGUMENT + "</qemu:commandline>"))
    sandbox.virsh("start", "guest", expect=1)
    sandbox.nsevctl("start", "guest", expect=3)
    assert not sandbox.reached_qemu("guest")


def test_a_missing_hook_is_noticed(tmp_path):
    with Sandbox(tmp_path) as sandbox, sandbox.without_filter():
        (tmp_path / "libvirt/etc/hooks/qemu.d/nsev").unlink()
        assert "did not run nsev-hook" in sandbox.nsevctl("create", "-", stdin=domain(), expect=3).stderr
        assert sandbox.running() == set()

        sandbox.virsh("create", "/dev/stdin", stdin=domain())
        guest = eventually(lambda: sandbox.guests().get("guest"))
        assert guest["mechanism"] == "none" and "runs without any" in guest["problems"][0]
        assert sandbox.running() == {"guest"}


@pytest.fixture(scope="module")
def real_sandbox(tmp_path_factory, plain_qemu):
    """An nsevd that is not rehearsing, over a libvirt that believes in SEV and KVM, and has only the hook."""
    state = tmp_path_factory.mktemp("real")
    with Sandbox(state) as sandbox, sandbox.without_filter():
        sandbox.pretend_libvirt_has_sev(plain_qemu)
        sandbox.restart_nsevd("--host-facts", host("bare-metal"), "--state-dir", state / "real", "--settings",
                              write_json(state / "settings.json", emulators=[str(plain_qemu)]))
        yield sandbox


@pytest.fixture
def real(real_sandbox):
    yield real_sandbox
    real_sandbox.reset()


def test_a_guest_that_qemu_does_not_confirm_never_runs(real, plain_qemu):
    xml = domain(devices=f"<emulator>{plain_qemu}</emulator>")
    defined = real.json("define", "-", stdin=xml)
    assert defined["evidence"] == "planned" and defined["protection"]["memory"]["l0"]

    assert "the hypervisor does not confirm sev-snp" in real.nsevctl("start", "guest", expect=3).stderr
    assert real.reached_qemu("guest") and real.running() == set() and real.used() == {}

    # virsh resumes a guest before anybody can ask. nsev kills no guest that has run, but keeps it paused.
    for command in "start", "resume":
        real.virsh(command, "guest")
        eventually(lambda: "paused" in real.virsh("domstate", "guest").stdout)
    guest = real.guests()["guest"]
    assert guest["evidence"] == "reported" and not guest["protection"]["memory"]["l0"] and guest["problems"]
    assert "the hypervisor does not confirm sev-snp" in real.nsevctl("start", "guest", expect=3).stderr
    assert real.guests()["guest"]["state"] == "paused"

    sequence = real.settle()["sequence"]
    try:
        real.nsevctl("drain", "--timeout=0", expect=8)
        eventually(lambda: "may not run even to shut down" in real.nsevctl("events", "--since", sequence).stdout)
        assert real.guests()["guest"]["state"] == "paused"
    finally:
        real.nsevctl("uncordon")


def test_a_qemu_that_can_reset_an_snp_guest_in_place_launches_none_unseen(real, plain_qemu):
    """This one can, as it encrypts nothing. QEMU 11 can too, by launching the guest again."""
    def launches():
        guest = real.guests()["guest"]
        return guest["evidence"] == "reported" and guest["launches"]

    real.nsevctl("define", "-", stdin=domain(devices=f"<emulator>{plain_qemu}</emulator>"))
    real.virsh("start", "guest")
    assert eventually(launches) == 1
    process = real.qemu_processes()

    # As if the reset had come before nsevd could tell QEMU to exit instead.
    real.virsh("qemu-monitor-command", "guest", '{"execute": "set-action", "arguments": {"reboot": "reset"}}')
    real.virsh("reset", "guest")
    eventually(lambda: launches() == 2)
    assert real.qemu_processes() == process and real.json("launch", "show", "guest")["launch"] == 2

    sequence = real.settle()["sequence"]
    real.virsh("reset", "guest", expect=None)  # QEMU may be gone before it has answered
    eventually(lambda: "relaunch, by nsevd" in real.nsevctl("events", f"--since={sequence}").stdout)
    eventually(lambda: real.guests()["guest"]["launches"] == 3)
    assert real.qemu_processes() != process


@pytest.mark.parametrize("edit", [
    without("launchSecurity"),
    replacing("0x00030000", "0x000b0000"),
    lambda xml: re.sub("0x0*30000", "0xb0000", xml),
    lambda xml: xml.replace('type="sev-snp"', 'type="sev"').replace("0x00030000", "0x0001"),
    lambda xml: re.sub("0x0*30000", "0x1", xml).replace("sev-snp", "sev"),
    replacing('type="kvm"', 'type="qemu"'),
    replacing("</devices>", f"</devices><qemu:commandline>{EXTRA_ARGUMENT}</qemu:commandline>"),
])
def test_weakened_launch_security_is_vetoed(real, plain_qemu, edit):
    rendered = real.nsevctl("render", "-", stdin=domain(devices=f"<emulator>{plain_qemu}</emulator>")).stdout
    assert edit(rendered) != rendered
    assert "nsev refuses" in real.virsh("create", "/dev/stdin", stdin=edit(rendered), expect=1).stderr
    assert not real.reached_qemu("guest")


def test_a_real_nsevd_takes_nothing_from_a_rehearsal(real):
    xml = real.nsevctl("render", "-", "--rehearse", "--host-facts", host("bare-metal"), stdin=domain()).stdout
    assert "made for a rehearsal" in real.nsevctl("create", "-", stdin=xml, expect=3).stderr
    assert "made for a rehearsal" in real.virsh("create", "/dev/stdin", stdin=xml, expect=1).stderr
    real.virsh("create", "/dev/stdin", stdin=xml.replace('stack="rehearsal"', 'stack="upstream"'), expect=1)
    assert not real.reached_qemu("guest")
    real.terminate_nsevd()
    assert "rehearsal's ledger" in real.run("nsevd", "--state-dir", real.state / "nsev", expect=8).stderr


def test_other_sev_guests_are_counted_and_left_alone(real, plain_qemu):
    xml = domain("theirs", None, devices=f"<emulator>{plain_qemu}</emulator>", extra=SNP,
                 memory="<memory unit='MiB'>256</memory>")
    real.run("sandboxctl", "kill", "nsevd")
    real.virsh("create", "/dev/stdin", stdin=xml)
    real.run("sandboxctl", "start", "nsevd")
    real.virsh("create", "/dev/stdin", stdin=xml.replace("theirs", "also"))
    assert real.used() == {"asid-es-snp": 2, "memory-virtualization": 1024, "rmp": 512}
    assert real.guests() == {}


def test_a_reservation_that_other_sev_guests_have_crowded_out_fails(real, plain_qemu):
    total = {pool["name"]: pool["total"] for pool in real.json("capacity")["pools"]}["memory-virtualization"]
    emulator = f"<emulator>{plain_qemu}</emulator>"
    real.nsevctl("reserve", "-", stdin=domain(devices=emulator, memory=f"<memory unit='MiB'>{total - 256}</memory>"))
    real.virsh("create", "/dev/stdin", stdin=domain("theirs", None, devices=emulator, extra=SNP))
    assert "pool memory-virtualization" in real.nsevctl("start", "guest", expect=4).stderr
    real.nsevctl("delete", "guest")


def test_other_sev_guests_may_overdraw_a_pool_unless_policy_refuses_them(tmp_path, plain_qemu):
    facts = write_json(tmp_path / "facts.json", stack="upstream", rmp_mib=4096, virtualization={
        "variants": ["sev-snp"], "asid_max": 1, "asid_min_sev": 2, "memory_mib": 4096})
    xml = domain("theirs", None, devices=f"<emulator>{plain_qemu}</emulator>", extra=SNP)
    with Sandbox(tmp_path / "state", facts) as sandbox:
        sandbox.pretend_libvirt_has_sev(plain_qemu)
        sandbox.nsevctl("create", "-", stdin=domain("ours"))
        sandbox.virsh("create", "/dev/stdin", stdin=xml)
        assert re.search("asid-es-snp +2 +1 .*OVERDRAWN", sandbox.nsevctl("capacity").stdout)

        policy = write_json(tmp_path / "policy.json", unmanaged="refuse", rules=[{}])
        sandbox.restart_nsevd("--rehearse", "--host-facts", facts, "--policy", policy)
        veto = sandbox.virsh("create", "/dev/stdin", stdin=xml.replace("theirs", "next"), expect=1).stderr
        assert "refuses SEV guests that are not nsev's" in veto
        assert sandbox.running() == {"ours", "theirs"}
