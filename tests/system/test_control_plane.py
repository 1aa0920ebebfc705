# SPDX-License-Identifier: LGPL-2.1-or-later
"""Reservations, jobs, events, cordons, reloads, reboots and adoption."""

import json
import subprocess

import pytest

from harness import Sandbox, domain, eventually, fault_library, run, write_json

UUID = "5a1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"
OWN_KEY = {"asid-es-snp": 1, "memory-virtualization": 384, "rmp": 128}


def events_since(sandbox, sequence):
    sandbox.settle()
    return sandbox.json("events", "--since", sequence)["events"]


def kinds_since(sandbox, sequence):
    return [event["kind"] for event in events_since(sandbox, sequence)]


def await_job(sandbox, number):
    return eventually(lambda: (job := sandbox.json("job", number))["state"] != "running" and job)


@pytest.fixture(scope="module")
def tight_sandbox(tmp_path_factory):
    state = tmp_path_factory.mktemp("tight")
    facts = write_json(state / "facts.json", stack="upstream", rmp_mib=4096, virtualization={
        "variants": ["sev-snp"], "asid_max": 1, "asid_min_sev": 2, "memory_mib": 4096})
    settings = write_json(state / "settings.json", limits={"events": 40, "relaunches": 2, "reservation_sec": 600})
    policy = write_json(state / "policy.json", rules=[{"name": "first"}])
    with Sandbox(state, facts, ["--settings", settings, "--policy", policy]) as sandbox:
        yield sandbox


@pytest.fixture
def tight(tight_sandbox):
    """A host with one ASID and small limits."""
    yield tight_sandbox
    tight_sandbox.reset()


def test_a_reservation_is_idempotent_survives_nsevd_and_starts(sandbox, kernel):
    xml = domain(request="l1='trusted'", uuid=UUID, kernel=kernel)
    reserved = sandbox.json("reserve", "-", stdin=xml)
    assert reserved["state"] == "reserved" and reserved["gpa"] and 0 < reserved["expires_in_sec"] <= 300
    used = sandbox.used()

    sandbox.run("sandboxctl", "kill", "nsevd")
    sandbox.run("sandboxctl", "start", "nsevd")
    assert sandbox.json("reserve", "-", "--lifetime=900", stdin=xml)["expires_in_sec"] > 300
    sandbox.nsevctl("reserve", "-", "--tenant=other", stdin=xml, expect=8)
    sandbox.nsevctl("reserve", "-", stdin=domain(), expect=8)
    assert sandbox.used() == used

    started = sandbox.json("start", UUID)
    assert (started["state"], started["gpa"]) == ("running", reserved["gpa"]) and "expires_in_sec" not in started
    assert sandbox.json("reserve", "-", stdin=xml)["state"] == "running"
    sandbox.nsevctl("renew", UUID, expect=8)
    assert sandbox.used() == used

    for _ in range(2):
        assert sandbox.json("delete", "--force", UUID)["uuid"] == UUID


def test_a_reservation_holds_its_place_until_it_is_cancelled_or_expires(tight):
    tight.nsevctl("define", "-", stdin=domain("rival"))
    tight.nsevctl("reserve", "-", "--lifetime=601", stdin=domain(), expect=2)
    tight.nsevctl("reserve", "-", stdin=domain())
    tight.nsevctl("start", "rival", expect=4)
    tight.virsh("start", "rival", expect=1)
    tight.nsevctl("delete", "guest")
    assert tight.used() == {}

    tight.nsevctl("reserve", "-", stdin=domain())
    sequence = tight.settle()["sequence"]
    tight.nsevctl("renew", "guest", "--lifetime=1")
    eventually(lambda: tight.used() == {})
    assert [event["details"] for event in events_since(tight, sequence)] == [["expired"]]


def test_a_reservation_that_has_started_never_expires(tight):
    tight.nsevctl("define", "-", stdin=domain(uuid=UUID))
    tight.nsevctl("reserve", "-", stdin=domain(uuid=UUID))
    tight.virsh("start", "guest")
    assert "expires_in_sec" not in tight.guests()["guest"] and tight.used() == OWN_KEY


def test_reservations_that_arrive_together_are_judged_one_by_one(sandbox):
    errors = sandbox.reserve_together([domain(f"g{i}") for i in range(20)])
    assert errors == [None] * 14 + ["org.nsev.Error.Capacity"] * 6
    assert set(sandbox.guests()) == {f"g{i}" for i in range(14)} and sandbox.used()["asid-es-snp"] == 14
    for name in sandbox.guests():
        sandbox.nsevctl("delete", name)


def test_jobs_return_at_once_and_their_results_are_stored(tight):
    for name in "guest", "rival":
        tight.nsevctl("define", "-", stdin=domain(name))
    assert await_job(tight, tight.json("start", "--no-wait", "guest")["job"])["state"] == "done"
    failed = tight.json("start", "--no-wait", "rival")["job"]
    await_job(tight, failed)
    lost = tight.json("stop", "--no-wait", "--timeout=600", "guest")["job"]
    assert tight.json("job", lost)["state"] == "running"

    tight.run("sandboxctl", "kill", "nsevd")
    tight.run("sandboxctl", "start", "nsevd")
    job = tight.json("job", failed)
    assert (job["state"], job["error"]) == ("failed", "org.nsev.Error.Capacity") and "is full" in job["details"][0]
    assert tight.json("job", lost)["state"] == "lost"
    tight.nsevctl("job", lost + 1000, expect=7)


def test_every_decision_is_numbered_signalled_and_replayed(sandbox):
    sequence = sandbox.settle()["sequence"]
    with subprocess.Popen([*map(str, sandbox.enter), "nsevctl", "events", "--follow", "--json", f"--since={sequence}"],
                          env=sandbox.environment, stdout=subprocess.PIPE) as follower:
        try:
            sandbox.define_with_virsh(domain(request="tenant='acme'"))
            sandbox.virsh("start", "guest")
            sandbox.virsh("destroy", "guest")
            sandbox.nsevctl("create", "-", stdin=domain("other", "introspection='yes'"), expect=3)
            events = events_since(sandbox, sequence)
            assert [json.loads(follower.stdout.readline()) for _ in events] == events
        finally:
            sandbox.signal("TERM", "nsevctl")

    assert [event["sequence"] for event in events] == list(range(sequence + 1, sequence + 1 + len(events)))
    assert [event["kind"] for event in events] == \
        ["defined", "starting", "running", "released", "job-begun", "refused", "job-failed"]
    assert (events[1]["tenant"], events[1]["details"]) == ("acme", ["sev-snp virtualization, by rule default"])
    assert events[5]["error"] == "org.nsev.Error.Contradictory"


def test_the_trail_is_bounded_and_says_when_it_has_a_gap(tight):
    sequence = tight.settle()["sequence"]
    tight.run("sh", "-c", "for i in $(seq 40); do nsevctl cordon && nsevctl uncordon; done")
    replay = tight.json("events", "--since", sequence)
    assert replay["gap"] and 40 <= len(replay["events"]) <= 50
    assert not tight.json("events", "--since", replay["sequence"] - 40)["gap"]
    assert tight.json("events", "--since", replay["sequence"] + 1)["gap"]


def test_a_cordon_refuses_only_new_claims_and_is_stored(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain("running"))
    sandbox.nsevctl("reserve", "-", stdin=domain("reserved"))
    sandbox.nsevctl("cordon", "--reason", "new firmware")
    try:
        sandbox.run("sandboxctl", "kill", "nsevd")
        sandbox.run("sandboxctl", "start", "nsevd")
        sandbox.nsevctl("define", "-", stdin=domain("new"))
        assert sandbox.json("start", "new", expect=4)["error"] == "org.nsev.Error.Cordoned"
        assert "cordoned: new firmware" in sandbox.virsh("start", "new", expect=1).stderr
        sandbox.nsevctl("start", "reserved")
        assert sandbox.running() == {"running", "reserved"}
    finally:
        sandbox.nsevctl("uncordon")
    sandbox.nsevctl("start", "new")


def test_a_bad_policy_never_replaces_a_good_one(tight):
    with tight.policy(rules=[{"name": "good"}]) as path:
        path.write_text('{"format": 1,\n "rules": [{"mechanism": []}]}')
        assert "policy.json:2: " in tight.nsevctl("policy", "reload", expect=2).stderr
        assert tight.json("plan", "-", stdin=domain())["rule"] == "good"

        write_json(path, rules=[{"name": "second"}])
        tight.signal("HUP", "nsevd")
        eventually(lambda: tight.json("plan", "-", stdin=domain())["rule"] == "second")


def exit_at_reset(sandbox, name):
    """QEMU exits on a reset when registers are encrypted. A rehearsed guest has to be told to."""
    sandbox.virsh("qemu-monitor-command", name, '{"execute": "set-action", "arguments": {"reboot": "shutdown"}}')


def reboot_as_if_encrypted(sandbox, name):
    exit_at_reset(sandbox, name)
    sandbox.virsh("qemu-monitor-command", name, '{"execute": "system_reset"}', expect=None)


def test_a_rebooting_guest_is_relaunched_and_keeps_its_place_up_to_a_limit(tight):
    tight.nsevctl("create", "-", stdin=domain())
    for launches in 2, 3:
        sequence = tight.settle()["sequence"]
        reboot_as_if_encrypted(tight, "guest")
        eventually(lambda: "job-done" in kinds_since(tight, sequence))
        guest = tight.guests()["guest"]
        assert (guest["state"], guest["launches"], guest["confirmed"]) == ("running", launches, True)
        assert "released" not in kinds_since(tight, sequence)

    reboot_as_if_encrypted(tight, "guest")
    eventually(lambda: "job-failed" in kinds_since(tight, sequence))
    assert (tight.guests()["guest"]["state"], tight.used()) == ("defined", {})


def test_a_reset_through_nsevd_relaunches_and_is_refused_at_the_limit(tight):
    tight.nsevctl("create", "-", stdin=domain())
    sequence = tight.settle()["sequence"]
    for launches in 2, 3:
        exit_at_reset(tight, "guest")
        assert "has been reset" in tight.nsevctl("reboot", "--force", "guest").stdout
        eventually(lambda: kinds_since(tight, sequence).count("job-done") == 2 * (launches - 1))
        assert (tight.guests()["guest"]["state"], tight.guests()["guest"]["launches"]) == ("running", launches)
    assert "released" not in kinds_since(tight, sequence)

    exit_at_reset(tight, "guest")
    assert "would leave the guest off" in tight.nsevctl("reboot", "--force", "guest", expect=3).stderr
    assert tight.running() == {"guest"}


def test_a_reset_that_ends_qemu_has_succeeded_even_if_libvirt_misses_the_answer(tmp_path):
    library = fault_library("lost-reset", tmp_path)
    with Sandbox(tmp_path / "state") as sandbox:
        sandbox.restart_nsevd(*(sandbox.state / "nsevd-options").read_text().splitlines(), preload=library)
        sandbox.nsevctl("create", "-", stdin=domain())
        assert "libvirt: " in sandbox.nsevctl("reboot", "--force", "guest", expect=1).stderr

        exit_at_reset(sandbox, "guest")
        assert "has been reset" in sandbox.nsevctl("reboot", "--force", "guest").stdout
        eventually(lambda: sandbox.guests()["guest"]["launches"] == 2 and sandbox.running() == {"guest"})


def test_a_reboot_that_would_leave_the_guest_off_is_refused(tight):
    def refusal(code):
        return tight.nsevctl("reboot", "guest", expect=code).stderr

    tight.nsevctl("define", "-", stdin=domain(uuid=UUID, extra="<on_reboot>destroy</on_reboot>"))
    assert "not running" in refusal(8)
    tight.nsevctl("start", "--paused", "guest")
    assert "paused" in refusal(8)
    tight.nsevctl("start", "guest")
    assert "<on_reboot>" in refusal(8)
    tight.nsevctl("delete", "--force", "guest")

    tight.nsevctl("create", "-", stdin=domain())
    with tight.policy(rules=[{"quota": {"vcpus": 0}}]):
        assert "quota of 0 vcpus" in refusal(4)
    tight.virsh("undefine", "guest")
    assert "no stored definition" in refusal(8) and tight.running() == {"guest"}


@pytest.mark.parametrize("moment", ["release", "prepare"])
def test_a_rival_is_refused_while_a_guest_is_relaunched(tight, moment):
    tight.nsevctl("create", "-", stdin=domain())
    sequence = tight.settle()["sequence"]
    with tight.held_at(moment, reboot_as_if_encrypted, tight, "guest"):
        eventually(lambda: tight.json("events", "--since", sequence)["events"])
        assert "asid-es-snp is full" in tight.nsevctl("reserve", "-", stdin=domain("rival"), expect=4).stderr
    eventually(lambda: "job-done" in kinds_since(tight, sequence))
    assert tight.guests()["guest"]["launches"] == 2 and "released" not in kinds_since(tight, sequence)


def test_a_standing_reservation_outlasts_every_stop_until_the_guest_is_deleted(tight):
    def holds():
        guest = tight.guests()["guest"]
        assert guest["standing"] and "expires_in_sec" not in guest and tight.used() == OWN_KEY
        return guest["state"]

    tight.nsevctl("reserve", "-", "--standing", "--lifetime=5", stdin=domain(uuid=UUID), expect=2)
    tight.nsevctl("reserve", "-", "--standing", stdin=domain(uuid=UUID))
    tight.nsevctl("renew", "guest", expect=8)
    tight.nsevctl("reserve", "-", "--standing", "--tenant=other", stdin=domain(uuid=UUID), expect=8)
    tight.nsevctl("start", "guest")
    assert holds() == "running"

    sequence = tight.settle()["sequence"]
    reboot_as_if_encrypted(tight, "guest")
    eventually(lambda: "job-done" in kinds_since(tight, sequence))
    assert holds() == "running"
    for stop in "virsh destroy", "nsevctl stop --force":
        tight.run(*stop.split(), "guest")
        tight.nsevctl("stop", "guest")
        assert holds() == "reserved"
        tight.nsevctl("create", "-", stdin=domain("rival"), expect=4)
        tight.virsh("start", "guest")

    assert tight.json("drain", "--force", "--timeout=0")["remaining"] == [] and holds() == "reserved"
    tight.nsevctl("undrain")
    assert holds() == "running" and "released" not in kinds_since(tight, sequence)
    tight.nsevctl("delete", "--force", "guest")
    assert (tight.guests(), tight.used()) == ({}, {})


def test_a_standing_reservation_changes_in_one_step_or_not_at_all(tight):
    def reserve(mib, **options):
        xml = domain(uuid=UUID, memory=f"<memory unit='MiB'>{mib}</memory>")
        tight.nsevctl("reserve", "-", "--standing", stdin=xml, **options)
        return tight.used()["rmp"]

    tight.nsevctl("create", "-", stdin=domain(uuid=UUID))
    assert reserve(256) == 128  # it is running
    tight.virsh("destroy", "guest")
    tight.settle()
    assert (reserve(256), reserve(8192, expect=4)) == (256, 256)
    assert tight.json("start", "guest")["memory_kib"] == 128 << 10  # from its definition
    tight.nsevctl("delete", "--force", "guest")


def test_a_relaunched_guest_keeps_its_addresses(sandbox, kernel):
    sandbox.nsevctl("create", "-", stdin=domain("first", "l1='trusted'", kernel=kernel))
    ranges = sandbox.json("create", "-", stdin=domain("guest", "l1='trusted'", kernel=kernel))["gpa"]
    sandbox.nsevctl("delete", "--force", "first")  # a new guest would get this one's
    sequence = sandbox.settle()["sequence"]
    reboot_as_if_encrypted(sandbox, "guest")
    eventually(lambda: "job-done" in kinds_since(sandbox, sequence))
    guest = sandbox.guests()["guest"]
    assert (guest["launches"], guest["gpa"]) == (2, ranges)


def test_a_guest_that_does_not_want_a_restart_stays_off(tight):
    tight.nsevctl("create", "-", stdin=domain(extra="<on_reboot>destroy</on_reboot>"))
    reboot_as_if_encrypted(tight, "guest")
    eventually(lambda: tight.used() == {})
    assert tight.running() == set() and tight.guests()["guest"]["launches"] == 1


def test_a_restore_goes_through_the_ledger(tight, tmp_path):
    tight.nsevctl("create", "-", stdin=domain("saved"))
    tight.virsh("save", "saved", tmp_path / "image")
    assert tight.used() == {}

    tight.nsevctl("create", "-", stdin=domain("rival"))
    assert "asid-es-snp is full" in tight.virsh("restore", tmp_path / "image", expect=1).stderr
    tight.nsevctl("stop", "--force", "rival")

    stripped = tight.virsh("save-image-dumpxml", tmp_path / "image").stdout.replace("qemu:arg ", "qemu:gone ")
    veto = tight.virsh("restore", tmp_path / "image", "--xml", "/dev/stdin", stdin=stripped, expect=1).stderr
    assert "does not set up the protection" in veto
    tight.virsh("restore", tmp_path / "image")
    assert tight.used() == OWN_KEY


def test_a_snapshot_revert_goes_through_the_ledger(tight, tmp_path):
    tight.run("qemu-img", "create", "-f", "qcow2", tmp_path / "disk", "1M")
    tight.nsevctl("create", "-", stdin=domain(devices=f"""<disk type='file'><driver name='qemu' type='qcow2'/>
        <source file='{tmp_path}/disk'/><target dev='vda'/></disk>"""))
    tight.virsh("snapshot-create-as", "guest", "live")
    tight.nsevctl("stop", "--force", "guest")

    tight.nsevctl("create", "-", stdin=domain("rival"))
    assert "asid-es-snp is full" in tight.virsh("snapshot-revert", "guest", "live", expect=1).stderr
    tight.nsevctl("stop", "--force", "rival")
    tight.virsh("snapshot-revert", "guest", "live")
    assert tight.used() == OWN_KEY
    tight.nsevctl("delete", "--force", "guest")


def test_an_incoming_migration_goes_through_the_ledger_and_the_policy(tight, tmp_path):
    """Only a rehearsed guest can migrate: QEMU refuses for an encrypted one."""
    def address(sandbox):
        return f"qemu+unix:///system?socket=/proc/{sandbox.holder}/root/run/libvirt/libvirt-sock"

    def migrate(**options):
        return run("virsh", "--connect", address(source), "migrate", "guest", address(tight),
                   f"unix://{tmp_path}/stream", **options)

    with Sandbox(tmp_path / "source", tight.state / "facts.json") as source:
        # libvirt refuses to migrate within what it takes for one host.
        source.run("sandboxctl", "kill", "libvirtd")
        with (source.state / "libvirt/etc/libvirtd.conf").open("a") as configuration:
            configuration.write(f'host_uuid = "{UUID}"\n')
        source.run("sandboxctl", "start", "libvirtd")
        source.nsevctl("create", "-", stdin=domain(request="tenant='acme'"))

        tight.nsevctl("create", "-", stdin=domain("rival"))
        assert "asid-es-snp is full" in migrate(expect=1).stderr
        tight.nsevctl("delete", "--force", "rival")
        with tight.policy(rules=[{"match": {"tenant": "bank"}}]):
            assert "no policy rule" in migrate(expect=1).stderr
        assert not tight.reached_qemu("guest") and (source.used(), tight.used()) == (OWN_KEY, {})

        migrate()
        eventually(lambda: source.used() == {} and tight.guests()["guest"]["confirmed"])
        assert tight.used() == OWN_KEY


def test_an_unfit_hot_plugged_device_raises_an_event(sandbox):
    ports = "<controller type='pci' model='pcie-root'/>" + "<controller type='pci' model='pcie-root-port'/>" * 6
    sandbox.nsevctl("create", "-", stdin=domain(devices=ports))
    sequence = sandbox.settle()["sequence"]
    for iommu in "on", "off":
        sandbox.virsh("attach-device", "guest", "/dev/stdin", "--live", stdin=f"""<rng model='virtio'>
            <backend model='random'>/dev/urandom</backend><driver iommu='{iommu}'/></rng>""")
    assert "iommu='off'" in eventually(lambda: sandbox.guests()["guest"]["problems"])[0]
    sandbox.virsh("suspend", "guest")
    eventually(lambda: "paused" in kinds_since(sandbox, sequence))
    assert kinds_since(sandbox, sequence) == ["unfit-device", "paused"]


def test_adopt_never_changes_firmware_unasked_and_has_a_reverse(sandbox):
    sandbox.virsh("define", "/dev/stdin", stdin=domain("bios", None, devices="<memballoon model='none'/>"))
    sandbox.virsh("define", "/dev/stdin", stdin=domain("uefi", None, os="<loader>/usr/share/ovmf/OVMF.fd</loader>"))
    before = {name: sandbox.virsh("dumpxml", name).stdout for name in ("bios", "uefi")}

    def outcomes(*arguments, **options):
        return {item["name"]: item["outcome"] for item in sandbox.json(*arguments, **options)["domains"]}

    assert outcomes("adopt", "--all", "--dry-run", expect=3) == {"bios": "refused", "uefi": "would be adopted"}
    assert sandbox.guests() == {}
    assert outcomes("adopt", "--all", "--tenant=acme", expect=3) == {"bios": "refused", "uefi": "adopted"}
    assert sandbox.virsh("dumpxml", "bios").stdout == before["bios"]
    assert outcomes("adopt", "bios", "--change-firmware") == {"bios": "adopted"}
    assert outcomes("adopt", "bios") == {"bios": "unchanged"}
    assert {name: guest["tenant"] for name, guest in sandbox.guests().items()} == {"bios": "default", "uefi": "acme"}
    sandbox.virsh("start", "uefi")
    sandbox.virsh("destroy", "uefi")

    assert outcomes("disown", "--all") == {"bios": "disowned", "uefi": "disowned"}
    assert {name: sandbox.virsh("dumpxml", name).stdout for name in before} == before
    assert sandbox.guests() == {}
    sandbox.nsevctl("adopt", "nobody", expect=7)


def test_a_pool_that_shrinks_below_its_use_is_flagged_and_nothing_is_killed(tight):
    facts = tight.state / "facts.json"
    original = facts.read_text()
    tight.nsevctl("create", "-", stdin=domain())
    try:
        facts.write_text(original.replace('"rmp_mib": 4096', '"rmp_mib": 100'))
        tight.terminate_nsevd()
        tight.run("sandboxctl", "start", "nsevd")
        assert [pool["name"] for pool in tight.json("capacity")["pools"] if pool["overdrawn"]] == ["rmp"]
        assert tight.guests()["guest"]["state"] == "running"
    finally:
        facts.write_text(original)
        tight.terminate_nsevd()


def test_on_a_host_without_sev_nsevd_starts_admits_nothing_and_says_why(tmp_path):
    with Sandbox(tmp_path) as sandbox:
        sandbox.restart_nsevd("--state-dir", tmp_path / "real")  # the sandbox has neither /dev/kvm nor /dev/sev
        capacity = sandbox.json("capacity")
        cause = capacity["unavailable"][0].removeprefix("virtualization: ")
        assert capacity["offers"] == [] and cause in sandbox.log()
        assert cause in sandbox.nsevctl("create", "-", stdin=domain(), expect=3).stderr
