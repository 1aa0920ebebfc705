# SPDX-License-Identifier: LGPL-2.1-or-later
"""What nsevd makes of a launch that the Secure Processor refuses."""

import json

import pytest

from harness import Sandbox, domain, eventually, fault_library, host, write_json

# The fault to inject: a QEMU that fails each ES launch with the lines in a file. As with the real one, libvirt
# has reached its monitor by then; otherwise libvirt does not read what it printed.
FAILING_QEMU = r"""#!/usr/bin/python3
import os, re, socket, sys
line, errors = " ".join(sys.argv), sys.argv[0] + ".errors"
if "virtualization:sev-es" in line and os.path.exists(errors):
    monitor = socket.socket(fileno=int(re.search(r"id=charmonitor,fd=(\d+)", line)[1]))
    monitor.setblocking(True)
    connection = monitor.accept()
    sys.exit(open(errors).read())
os.execv("/usr/bin/qemu-system-x86_64", sys.argv)
"""


class Host(Sandbox):
    def __init__(self, state):
        self.qemu, self.facts = state / "qemu", state / "facts.json"
        self.qemu.write_text(FAILING_QEMU)
        self.qemu.chmod(0o755)
        self.facts.write_text(host("bare-metal").read_text())
        settings = write_json(state / "settings.json", emulators=[str(self.qemu)])
        super().__init__(state, self.facts, ["--settings", settings])

    def fail_es_launches(self, first_error):
        self.qemu.with_suffix(".errors").write_text(
            f"qemu-system-x86_64: {first_error}\n"
            "qemu-system-x86_64: failed to initialize kvm: Operation not permitted")

    def create(self, name, variant, command="create", **options):
        xml = domain(name, f"variant='{variant}'", devices=f"<emulator>{self.qemu}</emulator>")
        return self.json(command, "-", stdin=xml, **options)


@pytest.fixture
def machine(tmp_path):
    with Host(tmp_path) as sandbox:
        yield sandbox


def test_qemus_first_error_is_kept_and_its_last_is_not_taken_for_an_access_problem(machine):
    cause = "sev_launch_start: LAUNCH_START ret=-5 fw_error=13 'Invalid ASID'"
    machine.fail_es_launches(cause)
    failure = machine.create("guest", "sev-es", expect=1)
    assert failure["error"] == "org.nsev.Error.Failed" and cause in failure["reasons"][0]
    failed, = (event for event in machine.json("events")["events"] if event["kind"] == "job-failed")
    assert cause in failed["details"][0]
    assert machine.used() == {} and "virtualization/sev-es" in machine.json("capacity")["offers"]


def test_firmware_error_21_withdraws_es_until_the_next_reload(machine):
    cause = "sev_kvm_init: failed to initialize ret=-5 fw_error=21 'Feature not supported'"
    machine.create("waiting", "sev-es", "define")
    machine.fail_es_launches(cause)
    machine.create("first", "sev-es", expect=1)
    assert machine.used() == {}

    capacity = machine.json("capacity")
    assert sorted(capacity["offers"]) == ["virtualization/sev", "virtualization/sev-snp"]
    assert any(line.startswith("sev-es: ") and "error 21" in line for line in capacity["unavailable"])
    event, = (event for event in machine.json("events")["events"] if event["kind"] == "variant-withdrawn")
    assert cause in event["details"][0]

    assert "firmware has refused sev-es" in eventually(lambda: machine.guests()["waiting"]["problems"])[0]
    assert "firmware has refused sev-es" in machine.virsh("start", "waiting", expect=1).stderr
    machine.create("second", "sev-es", expect=3)
    assert not machine.reached_qemu("waiting") and not machine.reached_qemu("second")
    for variant in "sev", "sev-snp":
        assert machine.create(variant, variant)["variant"] == variant

    machine.qemu.with_suffix(".errors").unlink()
    machine.nsevctl("policy", "reload")
    assert machine.json("start", "waiting")["variant"] == "sev-es"


def test_qemus_error_counts_even_if_libvirt_misses_it_but_only_for_its_own_launch(machine, tmp_path):
    cause = "sev_kvm_init: failed to initialize ret=-5 fw_error=21 'Feature not supported'"
    options = (machine.state / "nsevd-options").read_text().splitlines()
    machine.restart_nsevd(*options, preload=fault_library("lost-error", tmp_path))
    machine.create("guest", "sev-es", "define")
    machine.fail_es_launches(cause)
    assert cause in machine.json("start", "guest", expect=1)["reasons"][0]
    assert "virtualization/sev-es" not in machine.json("capacity")["offers"]

    machine.nsevctl("policy", "reload")
    machine.virsh("attach-disk guest /absent vda --config --sourcetype file")
    assert cause not in str(machine.json("start", "guest", expect=1)["reasons"])
    assert "virtualization/sev-es" in machine.json("capacity")["offers"]


def test_a_restart_without_es_flags_its_guests_and_serves_the_rest(machine):
    machine.create("running", "sev-es")
    machine.create("defined", "sev-es", "define")
    machine.create("other", "sev-snp", "define")
    facts = json.loads(machine.facts.read_text())
    facts["virtualization"]["variants"].remove("sev-es")
    machine.facts.write_text(json.dumps(facts))
    machine.terminate_nsevd()
    machine.run("sandboxctl", "start", "nsevd")

    guests = machine.guests()
    assert "sev-es" in guests["defined"]["problems"][0] and guests["other"]["problems"] == []
    assert guests["running"]["state"] == "running"
    machine.nsevctl("start", "defined", expect=3)
    machine.nsevctl("start", "other")
    assert machine.used()["asid-es-snp"] == 2
