# SPDX-License-Identifier: LGPL-2.1-or-later
"""Whatever fails or is killed, and whenever, the four rules of docs/architecture.md hold afterwards."""

import fcntl
import itertools
import json
import os
import re
import sqlite3
from contextlib import closing

import pytest

from harness import BIN, Sandbox, domain, eventually, fault_library, run

UUIDS = {"guest": "11111111-1111-4111-8111-111111111111", "bystander": "22222222-2222-4222-8222-222222222222"}
MEMORY_MIB, GRANULE_MIB = 128, 1024


def passthrough(name):
    """It is never booted, so any file will do for a kernel."""
    return domain(name, "l1='trusted' mechanism='passthrough'", uuid=UUIDS[name], kernel="/run/kernel")


GUEST = passthrough("guest")


class Host(Sandbox):
    """A sandbox with a bystander guest, and an nsevd into which faults can be injected."""

    def set_up(self):
        self.ledger = self.state / "nsev/ledger.db"
        self.plan, self.count = self.state / "plan", self.state / "count"
        self.plan.touch()
        self.library = fault_library("inject", self.state)
        # The least that QEMU takes for a kernel: a boot sector, and setup sectors which halt and so cost no CPU.
        self.run("dd", "of=/run/kernel", stdin=(bytes(512) + b"\xfa\xf4").ljust(8192, b"\0"))
        self.nsevctl("create", "-", stdin=passthrough("bystander"))
        self.virsh("suspend", "bystander")
        self.bystander, = self.qemu_processes()
        self.bystander_ranges = self.guests()["bystander"]["gpa"]
        self.terminate_nsevd()
        self.start_nsevd()

    def start_nsevd(self, **options):
        return self.run("env", *self.preloading(self.library), f"NSEV_FAULTS={self.state}",
                        "sandboxctl", "start", "nsevd", **options)

    def kill(self, daemon):
        self.run("sandboxctl", "kill", daemon)

    def set_plan(self, text):
        """Returns how many points the previous plan met."""
        with self.plan.open("r+") as plan:
            fcntl.flock(plan, fcntl.LOCK_EX)
            points = self.count.stat().st_size if self.count.exists() else 0
            self.count.write_text("")
            plan.truncate()
            plan.write(text)
        return points

    def try_to_list(self):
        result = self.nsevctl("--json", "list", expect=None)
        return json.loads(result.stdout) if result.returncode == 0 else None

    def active(self):
        """What libvirt says of each active domain."""
        return dict(line.split()[1:3] for line in self.virsh("list").stdout.splitlines() if line)

    def assert_true(self, listing):
        assert {guest["name"]: guest["state"] for guest in listing["guests"]
                if guest["state"] not in ("defined", "reserved")} == (active := self.active())
        return active

    def check_rules(self):
        """Returns the state of the guest, or None if there is none."""
        listing = self.settle()
        guests = {guest["name"]: guest for guest in listing["guests"]}
        active, processes = self.assert_true(listing), self.qemu_processes()

        assert self.bystander in processes
        assert guests["bystander"]["gpa"] == self.bystander_ranges

        assert sorted(re.search("guest=([a-z]+)", line)[1] for line in processes) == sorted(active)
        for line in processes:
            assert "rehearsal:passthrough:sev-snp" in line and "-readconfig /run/nsev/guests/" in line

        assert all(guests[name]["confirmed"] for name in active)

        holders = [guest for name, guest in guests.items() if name in active or "expires_in_sec" in guest]
        assert all(guest in holders or guest["state"] == "defined" for guest in guests.values())
        capacity = self.json("capacity")
        assert {pool["name"]: pool["used"] for pool in capacity["pools"] if pool["used"]} == {
            "memory-passthrough": MEMORY_MIB * len(holders), "rmp": MEMORY_MIB * len(holders),
            "gpa": GRANULE_MIB * len(holders)}
        assert len({guest["gpa"][0]["base"] for guest in holders}) == len(capacity["ranges"]) == len(holders)

        published = self.run("grep", "--recursive", "identity", "/run/nsev/guests").stdout
        assert dict(re.findall(r'/guests/(.*):  identity = "(\w+)', published)) == {
            f"{UUIDS[name]}.cfg": guests[name]["gpa"][0]["base"] for name in active}

        with closing(sqlite3.connect(f"file:{self.ledger}?mode=ro", uri=True)) as ledger:
            assert ledger.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return guests.get("guest", {}).get("state")

    def remove_guest(self):
        self.virsh("destroy", "guest", expect=None)
        self.virsh("undefine", "guest", expect=None)
        self.settle()
        self.nsevctl("delete", UUIDS["guest"])
        assert self.check_rules() is None

    def start_held_at(self, operation):
        return self.held_at(operation, self.nsevctl, "create", "-", stdin=GUEST, expect=None)

    def send_release(self):
        self.run(BIN / "nsev-hook", "guest", "release", "end", "-", stdin=GUEST)


@pytest.fixture(scope="module")
def shared_host(tmp_path_factory):
    with Host(tmp_path_factory.mktemp("faults")) as host:
        host.set_up()
        yield host


@pytest.fixture
def host(shared_host):
    yield shared_host
    shared_host.set_plan("")
    for daemon in "dbus-daemon", "libvirtd":
        shared_host.run("sandboxctl", "start", daemon)
    shared_host.start_nsevd()
    eventually(shared_host.try_to_list)
    shared_host.remove_guest()


# Each step's command, and the state in which it leaves the guest.
DELETE = f"nsevctl delete {UUIDS['guest']}", None
LIVES = {
    "nsevctl": [("nsevctl reserve -", "reserved"), ("nsevctl create -", "running"),
                ("nsevctl stop --timeout=0 guest", "running"), ("nsevctl stop --force guest", "defined"), DELETE],
    "virsh": [("virsh define /dev/stdin", "defined"), ("virsh start guest", "running"),
              ("virsh destroy guest", "defined"), ("virsh undefine guest", None)],
    "upkeep": [("nsevctl reserve -", "reserved"), ("nsevctl renew guest", "reserved"), DELETE,
               ("nsevctl define -", "defined"), ("nsevctl cordon", "defined"), ("nsevctl disown guest", None),
               ("nsevctl adopt --change-firmware guest", "defined"), ("nsevctl uncordon", "defined"), DELETE],
}
MODES = ["fail-once", "fail-lastingly", "kill-before", "kill-after"]


def outlast_fault(host, mode, number):
    """Waits until the planned fault has fired or nsevd is at rest, and ends the plan. Returns whether it fired."""
    def ended():
        listing = host.try_to_list()
        return listing and not listing["stale"] or host.count.stat().st_size >= number

    eventually(ended)
    if host.set_plan("") < number:
        return False
    if mode.startswith("kill"):
        eventually(lambda: not host.signal("0", "nsevd"))
        host.start_nsevd()
    return True


def take_step(host, command, goal, kind, mode, number):
    """Runs the command under one fault, recovers and finishes the step. Returns whether the fault fired."""
    host.set_plan(f"{kind} {mode} {number}")
    result = host.run(*command.split(), stdin=GUEST, expect=None)
    # Even while the fault lasts, an answer is either true or marked.
    if mode == "fail-lastingly" and command.startswith("nsevctl") and not (listing := host.json("list"))["stale"]:
        host.assert_true(listing)
    if not outlast_fault(host, mode, number):
        assert result.returncode == 0, result.stderr
        return False

    state = host.check_rules()
    if result.returncode == 0:
        assert state == goal
    elif state != goal or command.startswith("nsevctl") and command.split()[1] not in ("disown", "stop"):
        host.run(*command.split(), stdin=GUEST)
    return True


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", ["ledger", "libvirt"])
@pytest.mark.parametrize("life, mode", [*itertools.product(["nsevctl", "virsh"], MODES),
                                        ("upkeep", "fail-lastingly"), ("upkeep", "kill-after")])
def test_a_fault_at_every_point_of_a_life(host, life, kind, mode):
    """In life number N, each step meets a fault at its own Nth point, which takes fewer lives than one each."""
    faults = 0
    for number in itertools.count(1):
        fired = 0
        for command, goal in LIVES[life]:
            print(f"point {number} of: {command}")
            fired += take_step(host, command, goal, kind, mode, number)
        if not fired:
            break
        faults += fired
    print(f"{faults} faults fired")
    assert faults >= len(LIVES[life])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", ["ledger", "libvirt"])
def test_a_fault_at_every_point_of_rebuilding_the_ledger(host, kind, mode):
    for number in itertools.count(1):
        print(f"point {number}")
        host.kill("nsevd")
        for path in host.ledger.parent.glob("ledger.db*"):
            path.unlink()
        host.ledger.write_bytes(b"?" * 4096)

        host.set_plan(f"{kind} {mode} {number}")
        host.start_nsevd(expect=None)
        # The bystander's addresses are the first to be handed out, so a ledger that forgot it would show.
        early = host.nsevctl("--json", "plan", "-", stdin=GUEST, expect=None)
        assert early.returncode != 0 or json.loads(early.stdout)["gpa"] != host.bystander_ranges
        fired = outlast_fault(host, mode, number)
        host.start_nsevd()
        assert host.check_rules() is None
        if not fired:
            break
    assert number > 3


def test_reservations_that_share_a_commit_share_its_failure(host):
    """They are more than nsevd reads in one turn of its loop."""
    domains = [domain(f"g{i}") for i in range(12)]
    host.set_plan("ledger fail-once 1")
    assert host.reserve_together(domains) == ["org.nsev.Error.Failed"] * 12
    assert host.set_plan("") == 1 and host.check_rules() is None


@pytest.mark.skipif(os.getuid() != 0, reason="only root can mount a file system in the sandbox")
def test_a_full_disk(tmp_path):
    with Host(tmp_path) as host:
        host.set_up()
        host.terminate_nsevd()
        disk = "/run/nsev-sandbox/state/nsev"
        host.run("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk)
        host.ledger = f"/proc/{host.holder}/root{disk}/ledger.db"
        host.start_nsevd()
        host.nsevctl("create", "-", stdin=GUEST)
        both = host.used()
        host.run("cp", "/dev/zero", f"{disk}/filler", expect=1)

        assert "No space left" in host.nsevctl("create", "-", stdin=domain("other"), expect=1).stderr
        assert not host.reached_qemu("other")

        # A guest can still be stopped. Its release cannot be recorded, and status does not hide that.
        stopped = host.nsevctl("stop", "--force", "guest")
        assert "has stopped" in stopped.stdout and "No space left" in stopped.stderr
        assert host.running() == {"bystander"}
        assert "No space left" in host.nsevctl("list").stderr
        capacity = host.json("capacity")
        assert capacity["stale"] and {pool["name"]: pool["used"] for pool in capacity["pools"] if pool["used"]} == both
        assert "No space left" in host.virsh("start", "guest", expect=1).stderr

        host.run("rm", f"{disk}/filler")
        host.ledger = tmp_path / "copy/ledger.db"
        host.settle()
        host.run("cp", "-r", disk, host.ledger.parent)
        assert host.check_rules() == "defined"
        host.nsevctl("start", "guest")


# The next libvirtd knows nothing of a launch that had not reached QEMU, and takes over one that had.
@pytest.mark.parametrize("operation, state", [("prepare", "defined"), ("started", "paused")])
def test_libvirtd_killed_during_a_start(host, operation, state):
    with host.start_held_at(operation) as creation:
        host.kill("libvirtd")
        assert creation.result().returncode == 6
        guest = host.json("show", "guest")
        assert guest["stale"] and guest["state"] == "unknown" and guest["gpa"]

    host.run("sandboxctl", "start", "libvirtd")
    eventually(lambda: host.guests()["guest"]["state"] == state)
    assert host.check_rules() == state
    host.nsevctl("start", "guest")
    assert host.check_rules() == "running"


def test_libvirtd_hung_during_a_start(host):
    with host.start_held_at("start") as creation:
        host.signal("STOP", "libvirtd")
        guest, capacity = host.json("show", "guest"), host.json("capacity")
        assert guest["stale"] and guest["state"] == "starting"
        assert capacity["stale"] and {held["guest"] for held in capacity["ranges"]} == {"guest", "bystander"}
    assert creation.result().returncode == 0
    assert host.check_rules() == "running"


def test_a_start_that_times_out_keeps_what_it_holds_until_libvirt_answers(host):
    with host.start_held_at("start") as creation:
        host.signal("STOP", "libvirtd")
        assert creation.result().returncode == 6
        guest = host.json("show", "guest")
        assert guest["stale"] and guest["state"] == "unknown" and guest["gpa"]
    eventually(lambda: host.guests()["guest"]["state"] == "paused")
    assert host.check_rules() == "paused" and host.guests()["guest"]["gpa"] == guest["gpa"]


def test_libvirtd_hung_while_nothing_happens(host):
    host.settle()
    host.signal("STOP", "libvirtd")
    try:
        assert host.json("list")["stale"]
    finally:
        host.signal("CONT", "libvirtd")


def test_a_lost_bus(host):
    # libvirtd would exit with a bus that it had been using.
    host.kill("libvirtd")
    host.run("env", "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/no-bus", "sandboxctl", "start", "libvirtd")
    with host.start_held_at("start") as creation:
        host.kill("dbus-daemon")
        assert creation.result().returncode != 0
    eventually(lambda: host.active().get("guest") == "running")

    host.virsh("destroy", "guest")
    host.virsh("start", "guest")
    host.nsevctl("list", expect=6)

    host.run("sandboxctl", "start", "dbus-daemon")
    eventually(host.try_to_list)
    assert host.check_rules() == "running"


@pytest.mark.parametrize("offset", [0, 4096], ids=["header", "tables"])
def test_a_corrupt_ledger_is_set_aside_and_rebuilt(host, offset):
    host.nsevctl("create", "-", stdin=GUEST)
    ranges = host.guests()["guest"]["gpa"]
    host.terminate_nsevd()
    damaged = host.ledger.read_bytes()[:offset].ljust(host.ledger.stat().st_size, b"?")
    host.ledger.write_bytes(damaged)

    host.start_nsevd()
    assert host.check_rules() == "running"
    assert host.guests()["guest"]["gpa"] == ranges
    assert damaged in [path.read_bytes() for path in host.ledger.parent.glob("ledger.db.damaged-*")]


def test_damage_that_sqlite_cannot_see_is_found_too(host):
    host.nsevctl("create", "-", stdin=GUEST)
    host.terminate_nsevd()
    with closing(sqlite3.connect(host.ledger)) as ledger, ledger:
        ledger.execute("UPDATE claim SET state = 'runnimg' WHERE name = 'guest'")
    host.start_nsevd()
    assert host.check_rules() == "running"
    assert host.json("events")["events"][0]["kind"] == "ledger-replaced"


def test_such_damage_to_a_ledger_in_use_ends_nsevd_for_systemd_to_restart(host):
    host.nsevctl("create", "-", stdin=GUEST)
    with closing(sqlite3.connect(host.ledger)) as ledger, ledger:
        ledger.execute("UPDATE claim SET state = 'runnimg' WHERE name = 'guest'")
    assert host.try_to_list() is None
    eventually(lambda: host.run("pgrep", "--exact", "nsevd", expect=None).returncode == 1)
    host.start_nsevd()
    assert host.check_rules() == "running"


def test_a_guest_that_went_with_the_ledger_leaves_no_file(host):
    host.nsevctl("create", "-", stdin=GUEST)
    host.terminate_nsevd()
    host.virsh("destroy", "guest")
    host.virsh("undefine", "guest")
    host.ledger.write_bytes(b"?" * 4096)
    host.start_nsevd()
    assert host.check_rules() is None


@pytest.mark.parametrize("ending", ["ledger.close()", "os._exit(0)"], ids=["closed", "crashed"])
def test_a_newer_schema_is_refused_untouched(host, ending):
    def contents():
        # The -shm file is only an index of the log, which every reader rebuilds.
        return {path.name: path.name.endswith("-shm") or path.read_bytes()
                for path in host.ledger.parent.glob("ledger.db*")}

    host.terminate_nsevd()
    original = host.ledger.read_bytes()
    run("/usr/bin/python3", "-c", f"import os, sqlite3; ledger = sqlite3.connect('{host.ledger}'); "
        f"ledger.execute('PRAGMA user_version = 1000'); {ending}")
    try:
        before = contents()
        assert "upgrade nsev" in host.start_nsevd(expect=8).stderr
        assert contents() == before
    finally:
        host.ledger.with_name("ledger.db-wal").unlink(missing_ok=True)
        host.ledger.write_bytes(original)


@pytest.mark.parametrize("command, state", [("define", "defined"), ("reserve", "reserved"), ("create", "running")])
def test_a_late_or_repeated_release_changes_nothing(host, command, state):
    host.nsevctl("create", "-", stdin=GUEST)
    host.nsevctl("stop", "--force", "guest")
    host.nsevctl(command, "-", stdin=GUEST)
    sequence = host.settle()["sequence"]
    for _ in range(2):
        host.send_release()
        assert host.check_rules() == state
    assert host.settle()["sequence"] == sequence


def test_a_late_release_does_not_undo_the_next_launch(host):
    with host.start_held_at("prepare") as creation:
        host.send_release()
        assert host.json("show", "guest")["gpa"]
    assert creation.result().returncode == 0
    assert host.check_rules() == "running"


def test_a_release_makes_room_at_once_while_libvirt_has_yet_to_confirm_it(host):
    def large(name):
        return domain(name, "l1='trusted' mechanism='passthrough'", kernel="/run/kernel",
                      uuid=UUIDS.get(name), memory="<memory unit='GiB'>16</memory>")

    host.nsevctl("create", "-", stdin=large("guest"))
    rival = host.nsevctl("render", "-", stdin=large("rival")).stdout
    host.run(BIN / "nsev-hook", "rival", "prepare", stdin=rival, expect=1)
    with host.held_at("release", host.virsh, "destroy", "guest"):
        host.run(BIN / "nsev-hook", "rival", "prepare", stdin=rival)
    host.run(BIN / "nsev-hook", "rival", "release", stdin=rival)
    assert host.check_rules() == "defined"
