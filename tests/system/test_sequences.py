# SPDX-License-Identifier: LGPL-2.1-or-later
"""Ordinary sequences of commands, with the real libvirt. tests/unit/test-lifecycle.c tries random ones on a model."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import BIN, Sandbox, domain, eventually, fault_library, host, write_json

UUID = "7c1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"
OTHER_UUID = "8d1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"
UEFI = "<loader>/usr/share/ovmf/OVMF.fd</loader>"


def disk(path):
    return f"<disk type='file'><driver type='qcow2'/><source file='{path}'/><target dev='vda' bus='virtio'/></disk>"


def make_disk(sandbox, path):
    sandbox.run("qemu-img", "create", "-f", "qcow2", path, "1M")


def saved(sandbox):
    return sandbox.virsh("list", "--all", "--with-managed-save", "--name").stdout.split()


@pytest.fixture
def reserved_over_a_weaker_definition(sandbox, kernel):
    for command, trust in ("define", "trusted"), ("reserve", "untrusted"):
        sandbox.nsevctl(command, "-", stdin=domain(request=f"l1='{trust}'", uuid=UUID, kernel=kernel))
    yield sandbox
    sandbox.nsevctl("delete", "--force", UUID)


@pytest.mark.parametrize("tool", ["nsevctl", "virsh"])
def test_what_was_reserved_starts(reserved_over_a_weaker_definition, tool):
    sandbox = reserved_over_a_weaker_definition
    sandbox.run(tool, "start", UUID)
    assert sandbox.guests()["guest"]["mechanism"] == "virtualization"
    assert "rehearsal:virtualization" in sandbox.qemu_processes()[0]


def test_cancelling_a_reservation_keeps_the_definition(reserved_over_a_weaker_definition):
    sandbox = reserved_over_a_weaker_definition
    sandbox.nsevctl("delete", UUID)
    assert sandbox.guests()["guest"]["state"] == "defined" and sandbox.used() == {}


def test_a_reservation_outlasts_a_start_that_fails(sandbox, tmp_path):
    sandbox.nsevctl("reserve", "-", stdin=domain(devices=disk(tmp_path / "disk")))
    held = sandbox.used()
    assert "disk" in sandbox.nsevctl("start", "guest", expect=1).stderr
    assert sandbox.guests()["guest"]["state"] == "reserved" and sandbox.used() == held
    make_disk(sandbox, tmp_path / "disk")
    assert sandbox.json("start", "guest")["state"] == "running"


@pytest.mark.parametrize("tool", ["nsevctl", "virsh"])
def test_an_adopted_guest_is_not_restored_without_protection_and_keeps_its_save(sandbox, tool):
    sandbox.virsh("define /dev/stdin; start guest; managedsave guest", stdin=domain(request=None, os=UEFI))
    assert "managedsave-remove" in sandbox.nsevctl("adopt", "guest").stdout
    result = sandbox.run(tool, "start", "guest", expect=None)
    assert result.returncode != 0 and "managedsave-remove" in result.stderr
    assert sandbox.running() == set() and saved(sandbox) == ["guest"]


def test_a_domain_that_is_adopted_as_it_runs_is_shown_as_unprotected_and_is_drained(sandbox):
    sandbox.virsh("define /dev/stdin; start guest", stdin=domain(request=None, os=UEFI))
    sandbox.nsevctl("adopt", "guest")
    guest = sandbox.guests()["guest"]
    assert (guest["state"], guest["mechanism"]) == ("running", "none") and guest["problems"]
    try:
        assert sandbox.json("drain", "--timeout=1", expect=8)["remaining"] == ["guest"]
    finally:
        sandbox.nsevctl("uncordon")


def test_adopting_again_raises_protection_and_never_lowers_it(sandbox, kernel):
    def adopt(trust):
        return sandbox.json("adopt", "guest", "--change-firmware", f"--l1={trust}")["domains"][0]

    assert sandbox.json("define", "-", "--l1=trusted", stdin=domain(kernel=kernel))["mechanism"] == "passthrough"
    assert adopt("untrusted")["outcome"] == "adopted"
    lowered = adopt("trusted")
    assert lowered["outcome"] == "unchanged" and "nsevctl set" in lowered["warnings"][0]
    assert sandbox.json("start", "guest")["mechanism"] == "virtualization"


def test_a_create_that_fails_leaves_the_earlier_definition(sandbox):
    sandbox.define_with_virsh(domain(request=None, uuid=UUID))
    before = sandbox.virsh("dumpxml", UUID).stdout
    sandbox.nsevctl("create", "-", stdin=domain(uuid=UUID, devices=disk("/run/missing")), expect=1)
    assert sandbox.virsh("dumpxml", UUID).stdout == before and sandbox.guests() == {}


@pytest.mark.parametrize("keep", ["snapshot-create-as guest kept", "start guest; managedsave guest"])
def test_delete_discards_snapshots_and_saves_only_by_force(sandbox, tmp_path, keep):
    make_disk(sandbox, tmp_path / "disk")
    sandbox.nsevctl("define", "-", stdin=domain(devices=disk(tmp_path / "disk")))
    sandbox.virsh(keep)
    assert "--force" in sandbox.nsevctl("delete", "guest", expect=8).stderr
    assert saved(sandbox) or "kept" in sandbox.virsh("snapshot-list", "guest").stdout
    sandbox.nsevctl("delete", "--force", "guest")
    assert sandbox.guests() == {}


def test_deleting_a_uuid_again_spares_a_guest_that_has_it_as_its_name(sandbox):
    sandbox.nsevctl("define", "-", stdin=domain(uuid=UUID))
    sandbox.nsevctl("define", "-", stdin=domain(UUID, uuid=OTHER_UUID))
    for _ in range(2):
        sandbox.nsevctl("delete", UUID)
    assert list(sandbox.guests()) == [UUID]


def test_a_start_without_libvirt_is_unreachable(sandbox):
    sandbox.nsevctl("define", "-", stdin=domain())
    sandbox.run("sandboxctl", "kill", "libvirtd")
    assert sandbox.json("start", "guest", expect=6)["error"] == "org.nsev.Error.Unreachable"


def test_a_second_drain_changes_nothing_and_neither_claims_to_have_stopped_a_guest(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain("deaf"))
    events = "events", "--since", sandbox.settle()["sequence"]
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(sandbox.nsevctl, "drain", "--timeout=60", "--reason=first", expect=None)
            done = eventually(lambda: [event["details"] for event in sandbox.json(*events)["events"]
                                       if event["kind"] == "job-done"])
            assert done == [["shutdown request"]]
            assert "already" in sandbox.nsevctl("drain", "--reason=second", expect=8).stderr
            assert sandbox.json("capacity")["cordon_reason"] == "first"
        finally:
            sandbox.nsevctl("uncordon")


def test_what_runs_outranks_a_ledger_that_was_restored(tmp_path, kernel):
    def passthrough(name):
        return domain(name, "l1='trusted'", kernel=kernel)

    with Sandbox(tmp_path) as sandbox:
        ledger, backup = tmp_path / "nsev/ledger.db", tmp_path / "backup.db"
        addresses = sandbox.json("reserve", "-", stdin=passthrough("a"))["gpa"]
        with closing(sqlite3.connect(ledger)) as source, closing(sqlite3.connect(backup)) as copy:
            source.backup(copy)
        sandbox.nsevctl("delete", "a")
        assert sandbox.json("create", "-", stdin=passthrough("b"))["gpa"] == addresses

        sandbox.terminate_nsevd()
        backup.replace(ledger)
        sandbox.run("sandboxctl", "start", "nsevd")
        sandbox.nsevctl("start", "a", expect=7)
        assert {name: (guest["state"], guest["gpa"]) for name, guest in sandbox.guests().items()} == \
            {"b": ("running", addresses)}
        assert sandbox.json("create", "-", stdin=passthrough("a"))["gpa"] != addresses


@pytest.mark.parametrize("counted", [True, False], ids=["usual", "made-while-counting"])
def test_a_backup_does_not_vouch_for_a_later_launch(tmp_path, counted):
    with Sandbox(tmp_path) as sandbox:
        ledger, backup = tmp_path / "nsev/ledger.db", tmp_path / "backup.db"
        sandbox.nsevctl("create", "-", stdin=domain())
        with closing(sqlite3.connect(ledger)) as source, closing(sqlite3.connect(backup, isolation_level=None)) as copy:
            source.backup(copy)
            if not counted:
                assert copy.execute("DELETE FROM host WHERE key = 'complete'").rowcount == 1
        sandbox.virsh("destroy guest; start guest")

        sandbox.terminate_nsevd()
        backup.replace(ledger)
        sandbox.run("sandboxctl", "start", "nsevd")
        assert sandbox.json("show", "guest")["launches"] == 2


def test_a_cordon_outlasts_a_damaged_ledger(tmp_path):
    with Sandbox(tmp_path) as sandbox:
        sandbox.nsevctl("cordon", "--reason=repairs")
        sandbox.terminate_nsevd()
        (tmp_path / "nsev/ledger.db").write_bytes(b"?" * 4096)
        sandbox.run("sandboxctl", "start", "nsevd")
        sandbox.settle()
        assert sandbox.json("capacity")["cordon_reason"] == "repairs"


def test_a_stored_launch_that_is_no_json_is_reported_as_damage(tmp_path):
    with Sandbox(tmp_path) as sandbox:
        sandbox.nsevctl("create", "-", stdin=domain())
        with closing(sqlite3.connect(tmp_path / "nsev/ledger.db")) as ledger, ledger:
            assert ledger.execute("UPDATE launch SET record = '{'").rowcount == 1
        sandbox.nsevctl("launch", "show", "guest", expect=None)
        eventually(lambda: "damaged" in sandbox.log())


def test_changing_the_passthrough_share_promises_no_ram_twice(tmp_path):
    def facts(passthrough_mib):
        members = json.loads(host("nested-es").read_text())
        members["virtualization"]["memory_mib"] = 4096 - passthrough_mib
        members["passthrough"]["memory_mib"] = passthrough_mib
        return write_json(tmp_path / "facts.json", **members)

    def guest(name, mib):
        return domain(name, kernel="/k", memory=f"<memory unit='MiB'>{mib}</memory>")

    with Sandbox(tmp_path / "state", facts(1024)) as sandbox:
        sandbox.nsevctl("reserve", "-", stdin=guest("own-key", 3072 - 256))
        sandbox.restart_nsevd("--rehearse", "--host-facts", facts(3072))
        shared = "reserve", "-", "--l1=trusted", "--mechanism=passthrough"
        sandbox.nsevctl(*shared, stdin=guest("large", 2048), expect=4)
        sandbox.nsevctl(*shared, stdin=guest("small", 1024))


def test_a_create_that_fails_leaves_the_reservation_as_it_was(sandbox):
    reserved = domain(uuid=UUID, memory="<memory unit='MiB'>256</memory>")
    sandbox.nsevctl("reserve", "-", stdin=reserved)
    held = sandbox.used()
    sandbox.nsevctl("create", "-", stdin=domain(uuid=UUID, devices=disk("/run/missing")), expect=1)
    assert sandbox.used() == held
    sandbox.nsevctl("reserve", "-", stdin=reserved)
    assert sandbox.json("start", UUID)["memory_kib"] == 256 * 1024


def test_a_reservation_does_not_expire_while_it_is_being_started(sandbox):
    sandbox.nsevctl("reserve", "-", "--lifetime=2", stdin=domain(uuid=UUID))
    sandbox.nsevctl("reserve", "-", "--lifetime=3", stdin=domain("clock"))
    sequence = sandbox.settle()["sequence"]
    sandbox.signal("STOP", "libvirtd")
    job = sandbox.json("start", "--no-wait", UUID)["job"]
    eventually(lambda: sandbox.nsevctl("show", "clock", expect=None).returncode == 7)
    sandbox.signal("CONT", "libvirtd")
    eventually(lambda: sandbox.json("job", job)["state"] == "done")
    assert [event["name"] for event in sandbox.json("events", "--since", sequence)["events"]
            if event["kind"] == "released"] == ["clock"]


def test_cancelling_a_reservation_by_a_job_spares_a_domain_with_its_uuid(sandbox):
    sandbox.virsh("create", "/dev/stdin", stdin=domain("plain", None, uuid=UUID))
    sandbox.nsevctl("reserve", "-", stdin=domain(uuid=UUID))
    job = sandbox.json("stop", "--force", "--no-wait", UUID)["job"]
    eventually(lambda: sandbox.json("job", job)["state"] == "done")
    assert sandbox.running() == {"plain"} and sandbox.used() == {}


def test_the_hook_is_answered_while_a_probe_waits_for_qemu(tmp_path):
    waiting, slow = tmp_path / "waiting", tmp_path / "slow-qemu"
    slow.write_text(f'#!/bin/sh\ncase "$*" in *qtest*) touch {waiting}\n'
                    f'while [ -e {waiting} ]; do sleep 0.1; done;; esac\n'
                    'exec /run/qemu "$@"\n')
    slow.chmod(0o755)
    with Sandbox(tmp_path / "state") as sandbox, ThreadPoolExecutor() as pool:
        sandbox.restart_nsevd("--state-dir", tmp_path / "real")
        sandbox.settle()
        sandbox.run("sh", "-c", f"touch /run/qemu && mount --bind $0 /run/qemu && mount --bind {slow} $0",
                    "/usr/bin/qemu-system-x86_64")
        pool.submit(sandbox.nsevctl, "reconcile")
        eventually(waiting.exists)
        veto = sandbox.run(BIN / "nsev-hook", "guest", "prepare", stdin=domain(uuid=UUID), expect=1).stderr
        waiting.unlink()
        assert "SEV" in veto and "in time" not in veto


def test_the_hook_is_answered_while_another_guests_kernel_is_being_read(tmp_path):
    library, waiting = fault_library("slow-file", tmp_path), tmp_path / "kernel.slow.waiting"
    with Sandbox(tmp_path / "state") as sandbox, ThreadPoolExecutor() as pool:
        sandbox.restart_nsevd("--host-facts", host("nested-snp"), "--state-dir", tmp_path / "real", preload=library)
        sandbox.settle()
        plan = pool.submit(sandbox.nsevctl, "plan", "-",
                           stdin=domain("slow", "l1='trusted'", kernel=tmp_path / "kernel.slow"))
        eventually(waiting.exists)
        veto = sandbox.run(BIN / "nsev-hook", "guest", "prepare", stdin=domain(uuid=UUID), expect=1).stderr
        assert not plan.done()
        waiting.unlink()
        assert "does not set up the protection" in veto
