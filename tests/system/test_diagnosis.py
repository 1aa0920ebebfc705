# SPDX-License-Identifier: LGPL-2.1-or-later
"""why, reconcile, support-bundle and --host, and selftest on hosts where it cannot pass."""

import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BIN, Sandbox, domain, eventually, host
from test_passthrough_evidence import marked_kernel

UUID = "6b1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"
MECHANISMS = "virtualization", "passthrough"


def kinds(result):
    return [event["kind"] for event in result["events"]]


def unbootable(tmp_path, name="guest"):
    """libvirt finds nothing wrong with it, and QEMU refuses its kernel. One of its arguments spans two lines."""
    (tmp_path / "kernel").write_text("not a kernel")
    return domain(name, "tenant='acme'", uuid=UUID, kernel=tmp_path / "kernel",
                  os=f"<initrd>{tmp_path}/kernel</initrd><cmdline>one\ntwo</cmdline>")


def test_why_gives_a_refusal_of_a_guest_that_never_was(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain("vast", memory="<memory unit='TiB'>1</memory>"), expect=4)
    result = sandbox.json("why", "vast")
    assert kinds(result) == ["job-begun", "refused", "job-failed"] and not {"guest", "qemu_error"} & result.keys()
    assert sandbox.json("why", result["uuid"].upper())["events"] == result["events"]

    text = sandbox.nsevctl("why", "vast").stdout
    assert "pool memory-virtualization has 32768 MiB in all" in text and text.endswith("nsev has no guest vast now.\n")
    assert "no event about one" in sandbox.nsevctl("why", "../stranger", expect=7).stderr


def test_why_gives_qemus_first_error_until_a_launch_succeeds(sandbox, tmp_path):
    sandbox.define_with_virsh(unbootable(tmp_path))
    sandbox.virsh("start", "guest", expect=1)
    result = sandbox.json("why", "guest")
    assert kinds(result)[-2:] == ["starting", "released"] and result["guest"]["state"] == "defined"
    assert result["qemu_error"] == "qemu: linux kernel too old to load a ram disk"
    assert f"QEMU's first error in the last launch: {result['qemu_error']}\n" in sandbox.nsevctl("why", UUID).stdout

    sandbox.nsevctl("create", "-", stdin=domain(uuid=UUID))
    sandbox.nsevctl("stop", "--force", "guest")
    assert "qemu_error" not in sandbox.json("why", "guest")


def test_why_outlives_a_failed_create_but_lends_its_error_to_no_namesake(sandbox, tmp_path):
    sandbox.nsevctl("create", "-", stdin=unbootable(tmp_path), expect=1)
    result = sandbox.json("why", "guest")
    assert "guest" not in result and kinds(result)[-1] == "job-failed" and "kernel" in result["qemu_error"]

    sandbox.nsevctl("define", "-", stdin=domain())
    assert "qemu_error" not in sandbox.json("why", "guest")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_another_user_learns_no_details_and_may_not_examine_the_host(sandbox, tmp_path):
    sandbox.nsevctl("create", "-", stdin=unbootable(tmp_path, "private"), expect=1)
    sandbox.nsevctl("define", "-", stdin=domain())
    sandbox.run("install", "-m", "755", BIN / "nsevctl", "/run/nsevctl")
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "/run/nsevctl", "--json"]

    result = json.loads(sandbox.run(*nobody, "why", "private").stdout)
    assert "qemu_error" not in result and {len(event["details"]) for event in result["events"]} == {0}
    sandbox.run(*nobody, "reconcile", expect=9)
    sandbox.run(*nobody, "policy", "check", "--against-running", "-", expect=9,
                stdin='{"format": 1, "rules": []}')
    report = json.loads(sandbox.run(*nobody, "doctor", expect=None).stdout)
    assert [check["status"] for check in report["checks"] if check["name"] == "next-launch"] == ["skip"]


def test_reconcile_frees_a_claim_that_no_event_will(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain("running"))
    assert sandbox.nsevctl("reconcile").stdout == "nsevd is in sync with libvirt, and nothing had to change.\n"
    before = sandbox.used()

    # As if libvirt had died between two hooks, and nsevd had not noticed.
    xml = sandbox.nsevctl("render", "-", stdin=domain("ghost", uuid=UUID)).stdout
    sandbox.run(BIN / "nsev-hook", "ghost", "prepare", "begin", "-", stdin=xml)
    assert sandbox.used() != before

    result = sandbox.json("reconcile")
    assert [(event["kind"], event["name"]) for event in result["events"]] == [("released", "ghost")]
    assert sandbox.used() == before and sandbox.running() == {"running"}


def test_reconcile_fails_without_libvirt_and_finds_it_again(sandbox):
    sandbox.run("sandboxctl", "kill", "libvirtd")
    assert "could not compare" in sandbox.nsevctl("reconcile", expect=6).stderr
    sandbox.run("sandboxctl", "start", "libvirtd")
    sandbox.nsevctl("reconcile")


def test_a_support_bundle_has_the_hosts_state_and_none_of_its_secrets(sandbox, tmp_path):
    """Each secret is first seen where nsevd does tell it, or keeps it."""
    session = base64.b64encode(b"a launch session " * 3).decode()
    (tmp_path / "secret-kernel").write_bytes(marked_kernel())
    sandbox.nsevctl("create", "-", stdin=domain(
        "running", kernel=tmp_path / "secret-kernel", os="<cmdline>key=secret-cmdline</cmdline>",
        devices="<graphics type='vnc' passwd='secret-v'><listen type='none'/></graphics>",
        extra="<title>secret-title</title>"))
    (tmp_path / "secret-kernel").unlink()
    sandbox.nsevctl("create", "-", stdin=domain("failed", kernel="/secret-path"), expect=1)
    sandbox.nsevctl("reserve", "-", stdin=domain("held", extra="<description>secret-reservation</description>"))
    sandbox.nsevctl("create", "-", expect=3, stdin=domain("session", extra=f"""<launchSecurity type='sev'>
        <policy>0x7</policy><dhCert>{session}</dhCert><session>{session}</session></launchSecurity>"""))
    unfit = domain("unfit", devices="<emulator>/usr/bin/qemu-system-x86_64</emulator>", extra="""
        <qemu:commandline><qemu:arg value='-readconfig'/><qemu:arg value='/secret-argument'/></qemu:commandline>""")
    sandbox.virsh("define", "/dev/stdin", stdin=unfit, expect=1)
    with sandbox.without_filter():
        sandbox.define_with_virsh(unfit)
        sandbox.define_with_virsh(domain("invalid", "l1='secret-word'"))
    sandbox.virsh("start", "unfit", expect=1)
    sandbox.nsevctl("cordon", "--reason", "secret-reason")
    sandbox.nsevctl("create", "-", stdin=domain("late"), expect=4)

    told = "".join(sandbox.nsevctl("--json", *command, expect=None).stdout for command in (
        ["list"], ["events"], ["doctor"], ["capacity"], ["launch", "show", "running"]))
    kept = b"".join(path.read_bytes() for path in (sandbox.state / "nsev").glob("ledger.db*"))
    sandbox.nsevctl("support-bundle", "--output", tmp_path / "bundle.json")
    sandbox.nsevctl("uncordon")
    sandbox.nsevctl("delete", "held")
    assert all(f"secret-{word}" in told for word in ("kernel", "cmdline", "path", "word", "reason"))
    assert all(f"secret-{word}".encode() in kept for word in ("v", "title", "reservation"))

    text = (tmp_path / "bundle.json").read_text()
    assert "secret-" not in text and session not in text
    bundle = json.loads(text)
    assert {guest["name"]: guest["state"] for guest in bundle["guests"]["guests"]} == \
        {"running": "running", "held": "reserved", "unfit": "defined", "invalid": "defined"}
    assert {(event["name"], event["error"].split(".")[-1]) for event in bundle["events"]["events"]
            if event["kind"] == "refused"} >= {("unfit", "Unfit"), ("late", "Cordoned")}
    assert bundle["capacity"]["cordoned"] and bundle["probe"]["stack"] and bundle["policy"]["rules"]
    assert {check["name"]: check["status"] for check in bundle["doctor"]["checks"]}["next-launch"] == "warn"


def test_a_support_bundle_needs_no_nsevd(sandbox, tmp_path):
    sandbox.terminate_nsevd()
    result = sandbox.run("env", "--chdir", tmp_path, "nsevctl", "support-bundle")
    bundle = json.loads((tmp_path / "nsev-support.json").read_text())
    assert "nsev-support.json" in result.stdout and bundle["doctor"]["checks"] and bundle["settings"]["settings"]
    assert [bundle[part] for part in ("capacity", "guests", "events")] == \
        [{"unavailable": "org.nsev.Error.Unreachable"}] * 3


@pytest.fixture(scope="module")
def own_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("selftest")) as sandbox:
        yield sandbox


def offering(sandbox, tmp_path, *sections, rehearse):
    """Restarts nsevd on an SNP L1 with only these mechanisms."""
    facts = json.loads(host("nested-snp").read_text())
    (tmp_path / "facts.json").write_text(json.dumps(
        {key: value for key, value in facts.items() if key in sections or key not in MECHANISMS}))
    sandbox.restart_nsevd("--host-facts", tmp_path / "facts.json", "--state-dir", tmp_path / "nsev",
                          *["--rehearse"] * rehearse)


def test_selftest_reports_a_host_that_offers_nothing(own_sandbox, tmp_path):
    offering(own_sandbox, tmp_path, rehearse=False)
    result = own_sandbox.nsevctl("selftest", "--output", tmp_path / "report.json", expect=3)
    assert "offers nothing to test" in result.stderr and "report.json" in result.stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["passed"], report["guests"]) == (False, []) and report["doctor"]["checks"] and report["probe"]


def test_selftest_boots_a_guest_in_a_rehearsal_and_does_not_pass(own_sandbox, tmp_path, kernel):
    offering(own_sandbox, tmp_path, "virtualization", rehearse=True)
    result = own_sandbox.nsevctl("selftest", "--kernel", kernel, "--output", tmp_path / "report.json", expect=3)
    assert result.stdout.startswith("FAIL  sev-snp virtualization")
    assert "nsevd is rehearsing and encrypts nothing" in result.stderr

    report = json.loads((tmp_path / "report.json").read_text())
    guest, = report["guests"]
    assert report["rehearsal"] and not report["passed"] and any("Waiting for root" in line for line in guest["console"])
    assert guest["failures"] == ["its kernel does not say that exactly SEV SEV-ES SEV-SNP is active",
                                 "nsevd is rehearsing, so no protection is in effect"]
    assert own_sandbox.guests() == {} and own_sandbox.used() == {}
    assert own_sandbox.run("find", "/var/lib/libvirt/boot", "-type", "f").stdout == ""


def test_selftest_does_not_wait_for_a_guest_that_has_stopped(own_sandbox, tmp_path, kernel):
    offering(own_sandbox, tmp_path, "virtualization", rehearse=True)
    name = "nsev-selftest-sev-snp-virtualization"
    with ThreadPoolExecutor() as pool:
        result = pool.submit(own_sandbox.json, "selftest", "--kernel", kernel, "--output", tmp_path / "report.json",
                             expect=3)
        eventually(lambda: any(guest["state"] == "running" for guest in own_sandbox.json("list")["guests"]))
        own_sandbox.virsh("destroy", name)
        guest, = result.result()["guests"]
    assert guest["failures"] == [
        f"it stopped before its kernel had booted; see /var/log/libvirt/qemu/{name}.log, and dmesg"]
    assert own_sandbox.guests() == {}


def test_selftest_touches_no_guest_of_the_same_name(own_sandbox, tmp_path, kernel):
    offering(own_sandbox, tmp_path, "virtualization", rehearse=True)
    name = "nsev-selftest-sev-snp-virtualization"
    own_sandbox.define_with_virsh(domain(name, None))
    result = own_sandbox.json("selftest", "--kernel", kernel, "--output", tmp_path / "report.json", expect=3)
    assert "exists" in result["guests"][0]["failures"][0]
    own_sandbox.virsh("undefine", name)


@pytest.mark.parametrize("option, value, cause", [
    ("--kernel", "/absent", "name a Linux kernel with --kernel"), ("--kernel", "/dev/zero", "not a file"),
    ("--output", "/absent/report.json", "name another file"), ("--timeout", "0", "at least 1")])
def test_selftest_refuses_bad_options_before_it_starts_anything(sandbox, tmp_path, option, value, cause):
    before = sandbox.settle()["sequence"]
    result = sandbox.run("env", "--chdir", tmp_path, "nsevctl", "selftest", option, value, expect=2)
    assert cause in result.stderr and sandbox.settle()["sequence"] == before and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("bad", ["", ":1", "127.0.0.1/container", "127.0.0.1:ssh", "127.0.0.1:", "127.0.0.1:65536",
                                 "::1", "[::1]:0", "127.0.0.1 -v"])
def test_a_host_that_sd_bus_would_misread_is_refused(sandbox, bad):
    assert "--host takes [USER@]HOST[:PORT]" in sandbox.nsevctl("list", "--host", bad, expect=2).stderr


@pytest.mark.parametrize("command", ["doctor", "support-bundle", "selftest", "exits"])
def test_what_looks_at_this_machine_takes_no_host(sandbox, command):
    assert "takes no --host" in sandbox.nsevctl(command, "--host", "127.0.0.1:1", expect=2).stderr
