# SPDX-License-Identifier: LGPL-2.1-or-later
"""The host's side of attestation: launch records, paused starts and secrets. No Secure Processor is involved."""

import hashlib
import json
from base64 import b64encode

import pytest

from evidence import SnpChip, checks_with, der, firmware, pem, tenant_json
from harness import Sandbox, domain, eventually, host, write_json

OVMF = "/usr/share/ovmf/OVMF.fd"


def sha256(path):
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()


def packet(**members):
    return json.dumps({"format": 1, "header": b64encode(bytes(52)).decode(),
                       "payload": b64encode(bytes(32)).decode(), **members})


def inject(sandbox, expect, **members):
    return sandbox.nsevctl("launch", "inject", "guest", "--packet", "-", stdin=packet(**members), expect=expect).stderr


@pytest.fixture
def measured(sandbox):
    """A guest whose kernel is the least that QEMU takes for one: a boot sector and its setup sectors."""
    kernel, initrd = sandbox.state / "kernel", sandbox.state / "initrd"
    header = bytearray(8192)
    header[0x202:0x208], header[0x211] = b"HdrS\x02\x02", 1
    kernel.write_bytes(header)
    initrd.write_bytes(b"an initrd")
    return domain(request="attestation='hardware'", kernel=kernel, vcpu="<vcpu>2</vcpu>",
                  os=f"<initrd>{initrd}</initrd><cmdline>quiet</cmdline>",
                  extra="<cpu check='none'><model>EPYC-Milan</model></cpu>")


def test_each_launch_is_recorded_and_the_next_voids_it(sandbox, measured):
    """Field report 15."""
    sandbox.nsevctl("define", "-", stdin=measured)
    assert "not been launched" in sandbox.nsevctl("launch", "show", "guest", expect=7).stderr
    sandbox.nsevctl("start", "guest")

    first = sandbox.json("launch", "show", "guest")
    kernel, initrd = sandbox.state / "kernel", sandbox.state / "initrd"
    assert (first["launch"], first["void"], first["rehearsal"], first["problems"]) == (1, False, True, [])
    assert "measurement" not in first and "rehearsal" in first["no_measurement"]
    assert first["inputs"] == {
        "variant": "sev-snp", "firmware": OVMF, "firmware_sha256": sha256(OVMF), "kernel_hashes": True,
        "kernel": str(kernel), "kernel_sha256": sha256(kernel), "initrd": str(initrd), "initrd_sha256": sha256(initrd),
        "cmdline": "quiet", "vcpus": 2, "vcpu_type": "EPYC-Milan", "vcpu_signature": "0xa00f11",
        "guest_features": "0x1", "kvm_init": "init2", "policy": "0x30000"}

    # The record is of the launch, whatever becomes of the files or of nsevd.
    initrd.write_bytes(b"another initrd")
    sandbox.run("sandboxctl", "kill", "nsevd")
    sandbox.run("sandboxctl", "start", "nsevd")
    assert {**sandbox.json("launch", "show", "guest"), "stale": False} == {**first, "stale": False}

    sandbox.nsevctl("stop", "--force", "guest")
    assert sandbox.json("launch", "show", "guest")["void"]
    sandbox.virsh("start", "guest")
    second = eventually(lambda: (shown := sandbox.json("launch", "show", "guest", expect=None)).get("launch") and shown)
    assert (second["launch"], second["void"]) == (2, False)
    assert second["inputs"] == {**first["inputs"], "initrd_sha256": sha256(initrd)}
    assert "evidence is void" in sandbox.nsevctl("launch", "show", "guest", "--launch", 1).stdout
    sandbox.nsevctl("launch", "show", "guest", "--launch", 3, expect=7)


def test_the_hosts_record_names_the_input_that_differs(sandbox, measured, tmp_path):
    chip = SnpChip()
    sandbox.nsevctl("create", "-", stdin=measured.replace("quiet", "init=/bin/sh"))
    for name, contents in {"report": chip.report(), "cert": der(chip.vcek()), "root": pem(chip.root, chip.intermediate),
                           "own.fd": firmware(), "guest.xml": measured.encode()}.items():
        (tmp_path / name).write_bytes(contents)

    def verify():
        record = sandbox.nsevctl("launch", "show", "guest", "--json").stdout
        return tenant_json(tmp_path, "verify", "report", "--cert", "cert", "--root", "root", "--domain", "guest.xml",
                           "--firmware", "own.fd", "--record", "-", "--skip=min-tcb", stdin=record, expect=5)

    result = verify()
    assert [line.split(" differs")[0] for line in result["differences"]] == ["the firmware", "the command line"]
    assert checks_with("failed", result) == {"measurement"}
    sandbox.nsevctl("stop", "--force", "guest")
    assert checks_with("failed", verify()) == {"measurement", "launch"}


def test_a_guest_started_paused_waits_to_be_resumed(sandbox):
    assert sandbox.json("create", "-", "--paused", stdin=domain())["state"] == "paused"
    sandbox.run("sandboxctl", "kill", "nsevd")
    sandbox.run("sandboxctl", "start", "nsevd")
    assert sandbox.json("start", "--paused", "guest")["state"] == "paused"
    assert "prelaunch" in sandbox.virsh("qemu-monitor-command", "guest", "--hmp", "info status").stdout
    assert "rehearsal" in inject(sandbox, 3)

    assert sandbox.json("launch", "resume", "guest", "--launch", 1)["state"] == "running"
    assert sandbox.json("launch", "resume", "guest")["state"] == "running"
    assert "stop it" in sandbox.nsevctl("start", "--paused", "guest", expect=8).stderr
    assert "before it first runs" in inject(sandbox, 8)


def test_nothing_meant_for_one_launch_reaches_the_next(sandbox):
    sandbox.nsevctl("create", "-", "--paused", stdin=domain())
    sandbox.nsevctl("stop", "--force", "guest")
    sandbox.nsevctl("launch", "resume", "guest", expect=8)
    assert sandbox.running() == set()

    sandbox.nsevctl("start", "--paused", "guest")
    assert "launch 1 is void" in inject(sandbox, 8, launch=1)
    sandbox.nsevctl("launch", "resume", "guest", "--launch", 1, expect=8)
    assert sandbox.guests()["guest"]["state"] == "paused"


def test_a_passthrough_guests_record_claims_no_measurement(sandbox, measured):
    sandbox.nsevctl("create", "-", "--l1", "trusted", "--attestation", "none", stdin=measured)
    record = sandbox.json("launch", "show", "guest")
    assert record["mechanism"] == "passthrough" and "no key of its own" in record["no_measurement"]
    assert record["inputs"]["kernel_sha256"] and not record["inputs"]["kernel_hashes"]
    assert "policy" not in record["inputs"]


@pytest.mark.parametrize("members, cause", [({"header": "AAAA"}, "header is truncated"), ({"header": None}, "missing"),
                                            ({"payload": "A" * 40000}, "oversized"), ({"payload": "a,b"}, "base64")],
                         ids=["short", "missing", "long", "not-base64"])
def test_a_bad_packet(sandbox, members, cause):
    sandbox.nsevctl("define", "-", stdin=domain())
    assert cause in inject(sandbox, 2, **members)


def test_libvirt_is_asked_for_certificates_and_measurement_and_given_the_packet(tmp_path, plain_qemu):
    """This libvirt only believes in SEV, so it is QEMU's refusals that have to come through."""
    with Sandbox(tmp_path / "state") as sandbox:
        assert "rehearsal" in sandbox.nsevctl("platform", "show", expect=3).stderr
        sandbox.restart_nsevd("--host-facts", host("bare-metal"), "--state-dir", tmp_path / "real", "--settings",
                              write_json(tmp_path / "settings.json", emulators=[str(plain_qemu)]))
        assert "does not support SEV" in sandbox.nsevctl("platform", "show", expect=3).stderr

        # libvirt takes the certificates from its probe of the default QEMU, which that call has cached.
        sandbox.run("sandboxctl", "kill", "libvirtd")
        for cache in sandbox.state.glob("libvirt/cache/qemu/capabilities/*.xml"):
            cache.write_text(cache.read_text().replace("</qemuCaps>", """<flag name='sev-guest'/><sev>
                <cbitpos>51</cbitpos><reducedPhysBits>1</reducedPhysBits><pdh>cGRo</pdh><certChain>cGVr</certChain>
                <cpu0Id>aWQ=</cpu0Id></sev></qemuCaps>"""))
        sandbox.run("sandboxctl", "start", "libvirtd")
        sandbox.settle()
        assert json.loads(sandbox.nsevctl("platform", "show").stdout) == {
            "format": 1, "emulated": False, "pdh": "cGRo", "cert_chain": "cGVr", "cpu0_id": "aWQ="}

        sandbox.pretend_libvirt_has_sev(plain_qemu)
        sandbox.settle()

        # Rendering would lock the guest's memory, which a container may not, so it is launched behind nsevd's back.
        (sandbox.state / "libvirt/etc/hooks/qemu.d/nsev").unlink()
        sandbox.terminate_nsevd()
        sandbox.virsh("create", "--paused", "/dev/stdin", stdin=domain(
            devices=f"<emulator>{plain_qemu}</emulator>",
            extra="<launchSecurity type='sev'><policy>0x3</policy></launchSecurity>"))
        sandbox.run("sandboxctl", "start", "nsevd")
        record = eventually(lambda: sandbox.json("launch", "show", "guest", expect=None).get("no_measurement"))
        assert "query-sev-launch-measure" in record
        assert "'sev-inject-launch-secret': SEV not enabled" in inject(sandbox, 1, launch=1)
        assert "does not confirm" in sandbox.nsevctl("launch", "resume", "guest", expect=3).stderr
        assert sandbox.guests()["guest"]["state"] == "paused"


def test_a_change_of_tcb_is_an_event(tmp_path):
    """Field report 17."""
    def facts(current):
        return write_json(tmp_path / "facts.json", **{**json.loads(host("bare-metal").read_text()), "tcb": {
            "current": f"bl=3,tee=0,snp={current},ucode=115", "reported": "bl=3,tee=0,snp=5,ucode=115"}})

    with Sandbox(tmp_path / "state", facts(5)) as sandbox:
        for current in 5, 14, 14:
            sandbox.restart_nsevd("--rehearse", "--host-facts", facts(current))
            sandbox.settle()
        change, = (event for event in sandbox.json("events")["events"] if event["kind"] == "tcb-changed")
        assert "snp=14" in change["details"][0]
