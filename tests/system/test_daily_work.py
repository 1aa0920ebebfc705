# SPDX-License-Identifier: LGPL-2.1-or-later
"""Consoles, reboots, changes of a request, and draining a host."""

import json
import os
import pty
import select
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import domain, eventually, guest_image
from test_control_plane import events_since
from test_upgrade import sql

CONSOLE = "<serial type='pty'/>"


@pytest.fixture
def host(sandbox):
    yield sandbox
    sandbox.nsevctl("uncordon")


def states(sandbox):
    return {name: guest["state"] for name, guest in sandbox.guests().items()}


def names(result):
    return [guest["name"] for guest in result["guests"]]


def ask_to_drain(sandbox):
    """Returns what remained at once, when each of those guests has been asked."""
    sequence = sandbox.settle()["sequence"]
    remaining = sandbox.json("drain", "--timeout=0", expect=8)["remaining"]
    eventually(lambda: remaining == sorted(
        event["name"] for event in events_since(sandbox, sequence) if event["kind"] == "job-done"))
    return remaining


def await_job(sandbox, description):
    """Waits until that is the latest job to have begun. Other events may follow its own."""
    def latest():
        begun = [event["details"][0] for event in sandbox.json("events")["events"] if event["kind"] == "job-begun"]
        return begun[-1] if begun else ""

    eventually(lambda: latest().startswith(description))


@contextmanager
def console(sandbox, name):
    """Yields the process, the user's end of its terminal, and a function that waits for text there."""
    ours, theirs = pty.openpty()
    before, shown = termios.tcgetattr(theirs), bytearray()

    def await_text(text):
        while text not in shown:
            assert select.select([ours], [], [], 200)[0], shown
            shown.extend(os.read(ours, 4096))
        del shown[:shown.index(text) + len(text)]

    # nsenter would pass on no signal, so closing the terminal is what ends it after a failure.
    with subprocess.Popen([*map(str, sandbox.enter), "nsevctl", "console", name], env=sandbox.environment,
                          stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            await_text(b"Press Ctrl+] to leave")
            yield ours, await_text
            assert process.wait(60) == 0 and termios.tcgetattr(theirs) == before
        finally:
            os.close(ours)
            os.close(theirs)


def test_linux_is_watched_from_its_boot_rebooted_and_drained_while_paused(host, kernel):
    host.nsevctl("create", "--paused", "-", stdin=domain(
        "linux", "l1='trusted'", kernel=kernel, memory="<memory unit='MiB'>256</memory>",
        os=f"<initrd>{guest_image()}/initrd</initrd><cmdline>console=ttyS0 quiet</cmdline>",
        devices=CONSOLE, extra="<features><acpi/></features>"))
    with console(host, "linux") as (keyboard, await_text):
        host.nsevctl("start", "linux")
        await_text(b"Hello from the shell")
        # It is the guest that shows a control character in this way.
        os.write(keyboard, b"typed\x01")
        await_text(b"typed^A")

        host.run("sh", "-c", "sandboxctl kill nsevd && sandboxctl start nsevd")
        assert "asked to reboot" in host.nsevctl("reboot", "linux").stdout
        await_text(b"Power down")
        await_text(b"Hello from the shell")

        host.virsh("suspend", "linux")
        assert host.json("drain")["remaining"] == []
        await_text(b"The guest has stopped")
    # The console cannot tell, as Linux drops what is unread when QEMU closes it.
    assert host.virsh("domstate --reason linux").stdout.strip() == "shut off (shutdown)"


def test_a_console_has_one_user_who_can_leave_a_guest_that_takes_no_input(sandbox):
    sandbox.nsevctl("create", "--paused", "-", stdin=domain(devices=CONSOLE))
    for _ in range(2):
        with console(sandbox, "guest") as (keyboard, _):
            assert "open already" in sandbox.nsevctl("console", "guest", expect=8).stderr
            with open(keyboard, "wb", closefd=False) as keys:
                keys.write(b"x" * 200_000 + b"\x1d")


def test_a_console_that_cannot_be_opened_says_why(sandbox):
    sandbox.nsevctl("define", "-", stdin=domain(devices="<serial type='null'/>"))
    assert "not running" in sandbox.nsevctl("console", "guest", expect=8).stderr
    sandbox.nsevctl("start", "--paused", "guest")
    assert "<console type='pty'/>" in sandbox.nsevctl("console", "guest", expect=3).stderr
    assert "--json" in sandbox.json("console", "guest", expect=2)["reasons"][0]
    sandbox.nsevctl("console", "nobody", expect=7)


def test_a_terminal_that_qemu_has_let_go_is_not_handed_out(sandbox):
    """libvirt goes on naming it, and the next terminal on the host gets its number."""
    sandbox.nsevctl("create", "--paused", "-", stdin=domain(devices=CONSOLE))
    path = sandbox.virsh("ttyconsole", "guest").stdout.strip()
    sandbox.virsh("qemu-monitor-command", "guest", json.dumps({"execute": "chardev-change", "arguments": {
        "id": "charserial0", "backend": {"type": "null", "data": {}}}}))
    taker = f"""import os, subprocess, sys
while os.ttyname(os.openpty()[1]) != {path!r}: pass
sys.exit(subprocess.call(["timeout", "20", "nsevctl", "console", "guest"]))"""
    assert "has just changed" in sandbox.run("python3", "-c", taker, expect=8).stderr


def test_a_request_is_changed_in_either_direction_and_only_as_far_as_asked(sandbox, kernel):
    sandbox.nsevctl("create", "-", stdin=domain(request="tenant='acme' min-variant='sev-es'", kernel=kernel))
    stored = sandbox.virsh("dumpxml", "--inactive", "guest").stdout
    assert "--change-firmware" in sandbox.nsevctl("set", "guest", "--l1=trusted", expect=3).stderr
    assert 'would change: set l1="trusted"' in sandbox.nsevctl(
        "set", "guest", "--l1=trusted", "--change-firmware", "--dry-run").stdout
    assert "already" in sandbox.nsevctl("set", "guest", "--tenant=acme").stdout
    for options, code in ([], 2), (["--l1=trustd"], 2), (["--introspection=yes"], 3), (["--variant=sev"], 3):
        sandbox.nsevctl("set", "guest", *options, expect=code)
    assert sandbox.virsh("dumpxml", "--inactive", "guest").stdout == stored

    for option, mechanism in ("--l1=trusted", "passthrough"), ("--l1=untrusted", "virtualization"):
        before = sandbox.guests()["guest"]["mechanism"]
        changed = sandbox.json("set", "guest", option, "--change-firmware")
        assert changed["mechanism"] == before and any("next start" in line for line in changed["warnings"])
        sandbox.virsh("destroy guest; start guest")
        assert (sandbox.guests()["guest"]["mechanism"], sandbox.guests()["guest"]["tenant"]) == (mechanism, "acme")
    assert 'min-variant="sev-es"' in sandbox.virsh("dumpxml", "guest").stdout


def test_a_reserved_guests_request_is_not_changed(sandbox):
    uuid = sandbox.json("define", "-", stdin=domain())["uuid"]
    sandbox.nsevctl("reserve", "-", stdin=domain(uuid=uuid))
    assert "is reserved" in sandbox.nsevctl("set", "guest", "--min-variant=sev-snp", expect=8).stderr
    sandbox.nsevctl("stop", "guest")
    sandbox.nsevctl("set", "guest", "--min-variant=sev-snp")


@pytest.mark.parametrize("command, job, killer", [
    (["reboot", "--force", "guest"], "reboot --force, by user", ["stop", "--force", "guest"]),
    (["console", "guest"], "console, by user", ["delete", "--force", "guest"]),
    (["drain", "--timeout=600"], "shutdown request, by nsevd", ["drain", "--force", "--timeout=0"])])
def test_force_ends_a_hung_qemu_for_which_another_job_waits(host, command, job, killer):
    host.nsevctl("create", "-", stdin=domain(devices=CONSOLE))
    eventually(lambda: "effect" in host.guests()["guest"])
    host.signal("STOP", "qemu-system-x86")
    with ThreadPoolExecutor() as pool:
        try:
            waiting = pool.submit(host.nsevctl, *command, expect=None)
            await_job(host, job)
            host.nsevctl(*killer)
            assert host.qemu_processes() == []
        finally:
            host.signal("CONT", "qemu-system-x86")
        assert waiting.result().returncode != 0


def test_drain_asks_each_guest_and_reports_what_remains(host):
    for name in "deaf", "obedient":
        host.nsevctl("create", "-", stdin=domain(name))
    assert ask_to_drain(host) == ["deaf", "obedient"] and host.running() == {"deaf", "obedient"}
    assert host.json("capacity")["cordoned"]

    for name in "deaf", "obedient":
        host.virsh("destroy", name)
    assert host.json("drain")["remaining"] == []
    assert "No managed guest is running" in host.nsevctl("drain").stdout
    assert "No managed guest" not in host.nsevctl("cordon").stdout


def test_a_guest_that_has_never_run_is_drained_without_running_and_comes_back_paused(host):
    host.nsevctl("create", "--paused", "-", stdin=domain("waiting"))
    host.nsevctl("create", "-", stdin=domain("deaf"))
    host.virsh("suspend", "deaf")
    sequence = host.settle()["sequence"]
    ask_to_drain(host)
    assert states(host) == {"deaf": "running", "waiting": "defined"}
    assert [event["name"] for event in events_since(host, sequence) if event["kind"] == "running"] == ["deaf"]

    host.nsevctl("drain", "--timeout=0", "--force")
    assert names(host.json("undrain")) == ["deaf", "waiting"]
    assert states(host) == {"deaf": "paused", "waiting": "paused"}


def test_a_forced_drain_empties_the_host_and_undrain_starts_only_what_it_stopped(host):
    for name in "kept", "stopped", "deleted":
        host.nsevctl("create", "-", stdin=domain(name))
    host.nsevctl("define", "-", stdin=domain("idle"))
    host.nsevctl("reserve", "-", stdin=domain("reserved"))
    assert host.json("drain", "--timeout=1", "--force")["remaining"] == []
    assert (host.used(), host.qemu_processes()) == ({}, [])

    host.nsevctl("stop", "stopped")
    host.nsevctl("delete", "deleted")
    host.nsevctl("drain")
    host.terminate_nsevd()
    sql(host.state / "nsev/ledger.db", "UPDATE host SET value = 'an earlier boot' WHERE key = 'boot_id'")
    host.run("sandboxctl", "start", "nsevd")
    assert "started: kept" in host.nsevctl("undrain").stdout and not host.json("capacity")["cordoned"]
    assert states(host) == {"idle": "defined", "kept": "running", "stopped": "defined"}

    host.virsh("destroy", "kept")
    assert names(host.json("undrain")) == []


def test_undrain_forgets_a_guest_that_outlasted_the_drain_or_an_earlier_one(host):
    for name in "early", "deaf":
        host.nsevctl("create", "-", stdin=domain(name))
    ask_to_drain(host)
    host.virsh("destroy", "early")
    host.settle()
    host.nsevctl("uncordon")
    host.virsh("destroy", "deaf")
    assert names(host.json("undrain")) == ["early"]

    host.nsevctl("drain", "--timeout=0", "--force")
    host.nsevctl("uncordon")
    host.nsevctl("drain")
    assert names(host.json("undrain")) == []


def test_undrain_goes_on_after_a_refusal_and_can_be_repeated(host, kernel):
    host.nsevctl("create", "-", stdin=domain("first", "l1='trusted' mechanism='passthrough'", kernel=kernel))
    host.nsevctl("create", "-", stdin=domain("second"))
    host.nsevctl("drain", "--timeout=0", "--force")
    host.nsevctl("uncordon")
    host.nsevctl("reserve", "-", "--tenant=rival", stdin=domain("rival", "l1='trusted'", kernel=kernel))

    result = host.json("undrain", expect=3)
    assert [guest.get("error") for guest in result["guests"]] == ["org.nsev.Error.Policy", None]
    assert result["reasons"][0].startswith("first: ") and host.running() == {"second"}
    host.nsevctl("delete", "rival")
    assert names(host.json("undrain")) == ["first"] and host.running() == {"first", "second"}


def test_undrain_keeps_a_guest_whose_launch_fails(host, tmp_path):
    disk = tmp_path / "disk"
    disk.write_bytes(bytes(4096))
    host.nsevctl("create", "-", stdin=domain(
        devices=f"<disk type='file'><source file='{disk}'/><target dev='vda' bus='virtio'/></disk>"))
    host.nsevctl("drain", "--timeout=0", "--force")
    away = disk.rename(tmp_path / "away")
    assert host.nsevctl("undrain", expect=None).returncode != 0 and host.guests()["guest"]["launches"] == 2
    away.rename(disk)
    assert names(host.json("undrain")) == ["guest"] and host.running() == {"guest"}


def test_undrain_leaves_off_a_guest_that_its_owner_was_stopping(host):
    host.nsevctl("create", "-", stdin=domain())
    job = host.json("stop", "--no-wait", "--timeout=600", "guest")["job"]
    host.nsevctl("drain", "--timeout=0", "--force")
    eventually(lambda: host.json("job", job)["state"] == "done")
    assert names(host.json("undrain")) == []
