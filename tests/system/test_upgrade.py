# SPDX-License-Identifier: LGPL-2.1-or-later
"""What nsevd does with another release's ledger, XML and hook. test_package.py has the package's part."""

import socket
import sqlite3
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from harness import BIN, TOP, Sandbox, domain, host
from test_passthrough_evidence import marked_kernel

RELEASED = TOP / "tests/system/released"
UUID = "6b1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"
PREPARE, STARTED, RELEASE = 1, 2, 3


@pytest.fixture(scope="module")
def own_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("upgrade")) as sandbox:
        (sandbox.state / "libvirt/lib/kernel").write_bytes(marked_kernel())
        yield sandbox


@pytest.fixture
def sandbox(own_sandbox):
    yield own_sandbox
    own_sandbox.terminate_nsevd()
    for path in (own_sandbox.state / "nsev").glob("ledger.db*"):
        path.unlink()
    (own_sandbox.state / "nsev/cordon").unlink(missing_ok=True)
    own_sandbox.restart_nsevd("--rehearse", "--host-facts", host("nested-snp"))
    own_sandbox.reset()


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, values).fetchall()


def version(path):
    return sql(path, "PRAGMA user_version")[0][0]


def install_released_ledger(sandbox):
    """Stops nsevd, and gives it release 0.2's ledger as if that were from this boot."""
    path = sandbox.state / "nsev/ledger.db"
    sandbox.terminate_nsevd()
    path.unlink()
    sandbox.run("rm", "-f", "/run/nsev/last-launch")  # which that release does not write
    with closing(sqlite3.connect(path)) as database:
        database.executescript((RELEASED / "ledger.sql").read_text())
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip().replace("-", "")
    sql(path, "UPDATE host SET value = ? WHERE key = 'boot_id'", boot)
    sql(path, "UPDATE claim SET expires_usec = ? WHERE name = 'held'",
        int(time.clock_gettime(time.CLOCK_BOOTTIME) + 600) * 10**6)
    return path


@pytest.fixture
def upgraded(sandbox):
    """Release 0.2's guests run, from its XML, and this release has just opened its ledger."""
    for name in "bank", "build":
        xml = (RELEASED / f"{name}.xml").read_text()
        sandbox.virsh("define", "/dev/stdin", stdin=xml)
        sandbox.virsh("start", name)
    install_released_ledger(sandbox)
    sandbox.run("sandboxctl", "start", "nsevd")
    return sandbox


def test_the_last_releases_ledger_opens_whole_and_is_backed_up(upgraded):
    guests = upgraded.guests()
    assert {name: (guest["state"], guest["launches"]) for name, guest in guests.items()} == \
        {"bank": ("running", 2), "build": ("running", 1), "held": ("reserved", 0)}
    assert guests["build"]["gpa"] == [{"base": "0x1000000000", "size_mib": 1024}]
    assert upgraded.used() == {"asid-es-snp": 2, "memory-virtualization": 768, "memory-passthrough": 128,
                               "rmp": 384, "gpa": 1024}
    assert upgraded.json("capacity")["cordon_reason"] == "for the upgrade"
    assert sum(tenant["used"]["vcpus"] for tenant in upgraded.json("capacity")["tenants"]) == \
        sum(guest["vcpus"] for guest in guests.values())
    assert dict(sql(upgraded.state / "nsev/ledger.db", "SELECT pool, sum(amount) FROM tenant_charge GROUP BY 1")) == \
        upgraded.used()
    assert upgraded.json("launch", "show", "bank", "--launch", 1)["inputs"]["policy"] == "0x30000"
    assert upgraded.json("job", 10)["state"] == "done"

    backup = upgraded.state / "nsev/ledger.db.schema-3"
    assert version(backup) == 3 < version(backup.with_suffix("")) and backup.stat().st_mode & 0o777 == 0o600
    assert sql(backup, "SELECT sequence, kind FROM event") == \
        [(event["sequence"], event["kind"]) for event in upgraded.json("events")["events"]]

    assert all(row["status"] != "differs" for name in ("bank", "build") for row in guests[name]["effect"])
    assert upgraded.json("start", "held")["tenant"] == "ACME"


def test_going_back_takes_the_backup_and_counts_the_guests_again(upgraded):
    upgraded.nsevctl("uncordon")
    upgraded.nsevctl("create", "-", "--l1=trusted", "--tenant=devs",
                     stdin=domain("later", kernel="/var/lib/libvirt/kernel"))
    upgraded.nsevctl("delete", "held")
    upgraded.nsevctl("stop", "--force", "bank")
    upgraded.nsevctl("cordon", "--reason=for the way back")
    before = upgraded.used(), upgraded.json("capacity")["ranges"], upgraded.qemu_processes()

    ledger = upgraded.state / "nsev/ledger.db"
    upgraded.terminate_nsevd()
    sql(ledger, "PRAGMA user_version = 1000")
    upgraded.run("sandboxctl", "start", "nsevd")

    assert (upgraded.used(), upgraded.json("capacity")["ranges"], upgraded.qemu_processes()) == before
    assert {name: guest["state"] for name, guest in upgraded.guests().items()} == \
        {"bank": "defined", "build": "running", "later": "running"}
    assert upgraded.json("show", "build")["launches"] == 2
    assert upgraded.json("capacity")["cordon_reason"] == "for the way back"
    upgraded.nsevctl("launch", "evidence", "build", "--nonce", "00" * 16, expect=3)
    aside, = ledger.parent.glob("ledger.db.newer-*[0-9]")
    event, = upgraded.json("events", "--since", 22)["events"][:1]
    assert event["kind"] == "ledger-rolled-back" and aside.name in event["details"][0]
    assert version(aside) == 1000 and sql(aside, "SELECT count(*) FROM claim") == [(2,)]


def test_the_schema_does_not_change_without_a_backup(sandbox):
    ledger = install_released_ledger(sandbox)
    obstacle = ledger.with_name("ledger.db.schema-3")
    obstacle.mkdir()
    assert "cannot back the ledger up" in sandbox.run("sandboxctl", "start", "nsevd", expect=1).stderr
    obstacle.rmdir()
    assert version(ledger) == 3 and sql(ledger, "SELECT count(*) FROM claim") == [(3,)]
    assert list(ledger.parent.glob("*unfinished*")) == []


def test_stored_xml_is_rendered_again_and_a_running_guest_is_left_alone(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain())
    before = sandbox.qemu_processes()
    current = sandbox.virsh("dumpxml", "--inactive", "guest").stdout

    # As a release would have left it that had another name for QEMU's object.
    sandbox.terminate_nsevd()
    earlier = current.replace("id=nsev0", "id=earlier0")
    assert earlier != current
    sandbox.virsh("define", "/dev/stdin", stdin=earlier)
    sandbox.run("sandboxctl", "start", "nsevd")

    sandbox.settle()
    assert sandbox.virsh("dumpxml", "--inactive", "guest").stdout == current and sandbox.qemu_processes() == before
    sandbox.virsh("destroy", "guest")
    sandbox.virsh("start", "guest")


def message(version, event, xml=""):
    """Version 1's layout. Hooks that are in use send it, so it never changes."""
    return struct.pack("=III36s", version, event, len(xml.encode()), UUID.encode()) + xml.encode()


def hook_socket(sandbox):
    return f"/proc/{sandbox.holder}/root/run/nsev/hook.sock"


def ask_nsevd(sandbox, data):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect(hook_socket(sandbox))
        connection.sendall(data)
        return connection.recv(65536).decode()


def test_nsevd_serves_an_earlier_hook_and_does_not_act_on_a_later_one(sandbox):
    xml = sandbox.nsevctl("render", "-", stdin=domain(uuid=UUID)).stdout
    since = "events", "--since", sandbox.settle()["sequence"]
    assert ask_nsevd(sandbox, message(1, 99)) == ""
    answer = ask_nsevd(sandbox, message(2, PREPARE, xml))
    assert answer.startswith("F") and "version 2" in answer and "restart nsevd" in answer
    assert sandbox.json(*since)["events"] == []

    assert ask_nsevd(sandbox, message(1, PREPARE, domain(uuid=UUID))).startswith("V")
    assert ask_nsevd(sandbox, message(1, PREPARE, xml)) == "A"
    assert sandbox.json(*since)["events"][1]["kind"] == "starting"


def run_hook(sandbox, operation, xml, serve, expect=0):
    """Runs the hook against a listener that stands for another release's nsevd."""
    sandbox.terminate_nsevd()
    Path(hook_socket(sandbox)).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(60)
        listener.bind(hook_socket(sandbox))
        listener.listen()
        hook = pool.submit(sandbox.run, BIN / "nsev-hook", "guest", operation, "begin", "-", stdin=xml, expect=expect)
        with listener.accept()[0] as connection:
            serve(connection)
        return hook.result().stderr


@pytest.mark.parametrize("operation, event", [("prepare", PREPARE), ("started", STARTED), ("release", RELEASE)])
def test_the_hook_says_what_the_last_release_understands(sandbox, operation, event):
    xml = domain(uuid=UUID)
    expected = message(1, event, xml if event == PREPARE else "")

    def serve(connection):
        assert connection.recv(len(expected), socket.MSG_WAITALL) == expected
        if event == PREPARE:
            connection.sendall(b"A")

    run_hook(sandbox, operation, xml, serve)


@pytest.mark.parametrize("request_, code", [("", 1), (None, 0)], ids=["nsev's", "another's"])
def test_a_hook_that_nsevd_is_too_old_for_vetoes_only_nsevs_guests_and_says_why(sandbox, request_, code):
    def serve(connection):
        connection.recv(len(message(1, PREPARE)))
        connection.sendall(b"Frestart nsevd")

    # More than the socket holds, so the hook is still sending when nsevd hangs up.
    xml = domain(request=request_, uuid=UUID, extra=f"<launchSecurity type='sev-snp'/><title>{'x' * 2**21}</title>")
    assert ("restart nsevd" in run_hook(sandbox, "prepare", xml, serve, expect=code)) == bool(code)
