# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a running guest asked for, beside what a real QEMU says of it."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness import Sandbox, domain, eventually, write_json
from machine import checks


def cpu(*required):
    """With check='none', libvirt lets QEMU leave out what it cannot give. Its emulation has SSSE3 but no AVX-512."""
    features = "".join(f"<feature policy='require' name='{name}'/>" for name in required)
    return f"<cpu check='none'><model>qemu64</model>{features}<feature policy='disable' name='cx16'/></cpu>"


def rows(guest):
    return {row["name"]: (row["asked"], row["reported"], row["status"]) for row in guest["effect"]}


def differences(sandbox):
    return [event for event in sandbox.json("events")["events"] if event["kind"] == "not-in-effect"]


def differing(sandbox):
    return int(re.search(r"^nsev_guests_differing (\d+)$", sandbox.nsevctl("export", "prometheus").stdout, re.M)[1])


def doctor(sandbox):
    """Other checks fail on a machine without SEV."""
    return checks(sandbox.json("doctor", expect=None))["in-effect"]


def in_ledger(sandbox, statement):
    with closing(sqlite3.connect(sandbox.state / "nsev/ledger.db")) as ledger, ledger:
        return ledger.execute(statement).fetchall()


def test_a_guest_that_has_all_that_it_asked_for(sandbox, kernel):
    guest = sandbox.json("create", "-", stdin=domain(request="l1='trusted'", kernel=kernel, extra=cpu("ssse3")))
    assert not guest["differs"] and rows(guest) == {
        "mechanism": ("passthrough", "none", "rehearsed"),
        "variant": ("sev-snp", "none", "rehearsed"),
        "addresses": (f"128 MiB at {guest['gpa'][0]['base']}", "none", "rehearsed"),
        "page-size": ("any", "4 KiB", "same"),
        "cpu-features": ("+ssse3 -cx16", "+ssse3 -cx16", "same")}
    assert (differing(sandbox), doctor(sandbox)["status"]) == (0, "pass")


def test_a_difference_is_one_event_a_metric_and_a_failing_doctor(sandbox):
    earlier = len(differences(sandbox))
    sandbox.define_with_virsh(domain(extra=cpu("ssse3", "avx512f")))
    sandbox.virsh("start", "guest")
    guest = eventually(lambda: (guest := sandbox.guests()["guest"])["differs"] and guest)
    assert rows(guest)["cpu-features"] == ("+ssse3 +avx512f -cx16", "+ssse3 -avx512f -cx16", "differs")
    assert guest["state"] == "running" and guest["problems"] == ["not all that it asked for is in effect"]
    assert re.search(r"cpu-features .* -avx512f -cx16 +DIFFERS", sandbox.nsevctl("show", "guest").stdout)

    # libvirt has by now rewritten the live XML to what QEMU gave.
    sandbox.run("sandboxctl", "kill", "nsevd")
    sandbox.run("sandboxctl", "start", "nsevd")
    sandbox.nsevctl("reconcile")
    event, = differences(sandbox)[earlier:]
    assert event["name"] == "guest" and "but got +ssse3 -avx512f" in event["details"][0]
    check = doctor(sandbox)
    assert (differing(sandbox), check["status"]) == (1, "fail") and "guest asked for cpu-features" in check["message"]

    sandbox.virsh("destroy", "guest")
    guest = sandbox.guests()["guest"]
    assert not guest["differs"] and "effect" not in guest
    assert (differing(sandbox), doctor(sandbox)["status"]) == (0, "pass")


def test_a_guest_that_a_new_ledger_finds_running_is_checked_too(sandbox):
    before = sandbox.json("create", "-", stdin=domain())
    sandbox.terminate_nsevd()
    (sandbox.state / "nsev/ledger.db").unlink()
    sandbox.run("sandboxctl", "start", "nsevd")
    assert rows(before).items() <= rows(sandbox.guests()["guest"]).items()


def test_guests_are_asked_in_rounds_and_hung_ones_hold_up_nothing(tmp_path):
    """There are as many of them as nsevd has threads for libvirt."""
    settings = write_json(tmp_path / "nsevd.json", observe_every_sec=1)
    with Sandbox(tmp_path / "state", options=["--settings", settings]) as sandbox:
        def await_a_round():
            latest, = in_ledger(sandbox, "SELECT max(time_usec) FROM effect")
            eventually(lambda: in_ledger(sandbox, "SELECT min(time_usec) FROM effect")[0] > latest)

        for name in "abcd":
            sandbox.nsevctl("create", "-", stdin=domain(name))
        await_a_round()

        assert sandbox.signal("STOP", "qemu-system-x86")
        eventually(lambda: sandbox.log().count("QEMU has not said within") == 4)
        assert sandbox.nsevctl("reconcile").stderr.count("may be hung") == 4
        sandbox.nsevctl("define", "-", stdin=domain("new"))
        check = checks(sandbox.json("doctor", "--settings", settings, expect=None))["in-effect"]
        assert check["status"] == "warn" and "the hypervisor has not reported the protection of a " in check["message"]

        # This one is reached first, and so is one of those with a question under way.
        hung = re.search(r"guest (\S+): QEMU has not said", sandbox.log())[1]
        with ThreadPoolExecutor() as pool:
            deleting = pool.submit(sandbox.nsevctl, "delete", "--force", hung)
            try:  # libvirt would go on from SIGTERM to SIGKILL, but only after 10 s
                eventually(lambda: "4000" in sandbox.run("ps", "-C", "qemu-system-x86", "-o", "pending=").stdout, 20)
            finally:
                sandbox.signal("CONT", "qemu-system-x86")
            deleting.result()
        assert len(sandbox.running()) == 3 and sandbox.used()["asid-es-snp"] == 3
        await_a_round()
