# SPDX-License-Identifier: LGPL-2.1-or-later
"""L1's word on a passthrough guest: what nsevd vouches for, and what a tenant makes of it. The lab tests the rest."""

import hashlib
import json
import os
import shutil
import sqlite3
from base64 import b64encode
from contextlib import closing

import pytest

from evidence import SnpChip, certificate_table, checks_with, der, pem, skip_the_rest, tenant, tenant_json
from harness import BIN, MANAGER, Sandbox, domain, eventually, fault_library, host, write_json

NONCE = bytes(range(32))
L1_DIGEST = bytes(range(100, 148))
UUID = "2a1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"
SOFTWARE = "l1='trusted' attestation='software' tenant='acme'"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def marked_kernel():
    """The least that QEMU takes for a kernel, with the mark of one that can run under passthrough."""
    header = bytearray(8192)
    header[0x202:0x208], header[0x211], header[0x237] = b"HdrS\x0c\x02", 1, 0x40
    header[0x22c:0x230], header[0x238] = b"\xff\xff\xff\x7f", 0xff
    return bytes(header)


FILES = {"firmware": b"a firmware", "kernel": marked_kernel(), "initrd": b"an initrd"}


def guest_in(directory, request=SOFTWARE, **parts):
    for name, contents in FILES.items():
        (directory / name).write_bytes(contents)
    return domain(request=request, **{
        "uuid": UUID, "kernel": directory / "kernel", "vcpu": "<vcpu>2</vcpu>",
        "os": f"<initrd>{directory}/initrd</initrd><cmdline>quiet café</cmdline>", **parts})


class Tenant:
    """Has the guest's files and XML, and a chip that signs whatever record it is given."""

    def __init__(self, directory, chip):
        self.directory, self.chip = directory, chip
        self.write_domain()
        (directory / "cert").write_bytes(der(chip.vcek()))
        (directory / "root").write_bytes(pem(chip.root, chip.intermediate))

    def write_domain(self, **parts):
        (self.directory / "guest.xml").write_text(guest_in(self.directory, **parts))

    def evidence(self, record, nonce=NONCE, signer=None, **fields):
        data = hashlib.sha512(b"nsev-evidence-1\0" + bytes([len(nonce)]) + nonce + record.encode()).digest()
        report = (signer or self.chip).report(**{"data": data, "measurement": L1_DIGEST, **fields})
        return {"format": 1, "record": record, "report": b64encode(report).decode()}

    def verify(self, evidence, *options, run=tenant_json, skip=True, expect=0):
        options = options if "--nonce" in options else ("--nonce", NONCE.hex(), *options)
        return run(self.directory, "verify", "-", "--cert", "cert", "--root", "root",
                   *skip_the_rest(*options) if skip else options,
                   stdin=json.dumps(evidence), expect=expect)

    def failures(self, evidence, *options):
        result = self.verify(evidence, *EVERYTHING, *options, expect=5)
        assert not result["valid"]
        return checks_with("failed", result), [line.split(" differs")[0] for line in result["differences"]]


EVERYTHING = ["--domain", "guest.xml", "--firmware", "firmware", "--l1-measurement", L1_DIGEST.hex()]


@pytest.fixture(scope="module")
def chip():
    return SnpChip()


@pytest.fixture
def owner(tmp_path, chip):
    return Tenant(tmp_path, chip)


def record(inputs={}, **members):
    """What an nsevd that is not rehearsing vouches for. None leaves a member out."""
    def present(items):
        return {key: value for key, value in items.items() if value is not None}

    hashes = {f"{name}_sha256": sha256(contents) for name, contents in FILES.items()}
    return json.dumps(present({
        "format": 1, "name": "guest", "uuid": UUID, "tenant": "acme", "launch": 3, "void": False,
        "mechanism": "passthrough", "variant": "sev-snp", "rehearsal": False, "emulated": False, "memory_mib": 128,
        "gpa": [{"base": "0x100000000", "size_mib": 1024}],
        "inputs": present({**hashes, "cmdline": "quiet café", "vcpus": 2, **inputs}), **members}))


def test_good_evidence_is_as_good_as_l1s_word(owner):
    evidence = owner.evidence(record())
    result = owner.verify(evidence, *EVERYTHING, "--launch", 3)
    assert result["valid"] and result["guest"] == json.loads(record()) and result["measurement"] == L1_DIGEST.hex()
    assert result["skipped"] == ["revocation", "min-tcb"]
    assert checks_with("not-made", result) == {"product", "signer", "mitigations", "platform-info", "host-data",
                                               "id-block"}
    assert {"signature", "chain", "policy", "l1-measurement", "binding", "launch", "guest"} <= \
        checks_with("passed", result)
    assert any("as good as L1's word" in warning for warning in result["warnings"])

    text = owner.verify(evidence, *EVERYTHING, run=tenant).stdout
    assert text.endswith("The evidence is valid under a root that is not AMD's. It is only as trustworthy as L1.\n")
    assert f"guest ({UUID}) of tenant acme, launch 3" in text and "1024 MiB at 0x100000000" in text


def test_what_was_not_checked_is_said(owner):
    evidence = owner.evidence(record(emulated=True))
    result = owner.verify(evidence, skip=False, expect=5)
    assert [reason.split(":")[0] for reason in result["reasons"]] == \
        ["min-tcb", "revocation", "l1-measurement", "guest"]
    for check, options in ("guest", EVERYTHING[:2]), ("l1-measurement", EVERYTHING[4:]):
        assert options[0] in owner.verify(evidence, *options, "--skip", check, expect=2)["reasons"][0]
    assert "cannot skip" in owner.verify(evidence, "--skip", "binding", expect=2)["reasons"][0]

    result = owner.verify(evidence)
    assert {"l1-measurement", "guest"} <= checks_with("skipped", result)
    assert all(words in " ".join(result["warnings"]) for words in ("anybody with an SNP guest", "is emulated"))
    assert owner.verify(evidence, run=tenant).stdout.endswith(
        "but what the guest runs was not checked. It is only as trustworthy as L1, whose identity was not checked.\n")


def test_the_report_binds_both_nonce_and_record(owner):
    assert owner.failures(owner.evidence(record(), nonce=bytes(32))) == ({"binding"}, [])
    assert owner.failures(owner.evidence(record(), nonce=NONCE + b"\0")) == ({"binding"}, [])
    assert owner.failures(owner.evidence(record(), data=NONCE)) == ({"binding"}, [])
    assert owner.failures({**owner.evidence(record({"cmdline": "init=/bin/sh"})), "record": record()}) == \
        ({"binding"}, [])


def test_l1s_report_is_checked_as_any_other(owner):
    assert owner.failures(owner.evidence(record(), measurement=bytes(48))) == ({"l1-measurement"}, [])
    assert owner.failures(owner.evidence(record()), "--min-tcb", "milan:snp=9") == ({"min-tcb"}, [])
    assert owner.failures(owner.evidence(record(), vmpl=1)) == ({"vmpl"}, [])
    assert owner.failures(owner.evidence(record()), "--id-key", "01" * 48) == ({"id-block"}, [])
    assert owner.failures(owner.evidence(record()), "--host-data", "01") == ({"host-data"}, [])
    assert owner.failures(owner.evidence(record(), signer=SnpChip())) == ({"signature"}, [])

    debuggable = owner.evidence(record(), policy=0xb0000)
    assert owner.failures(debuggable) == ({"policy"}, [])
    assert owner.verify(debuggable, "--allow-debug")["valid"]


@pytest.mark.parametrize("inputs, members, difference", [
    ({"firmware_sha256": sha256(b"")}, {}, "the firmware"), ({"kernel_sha256": sha256(b"")}, {}, "the kernel"),
    ({"initrd_sha256": sha256(b"")}, {}, "the initrd"), ({"initrd_sha256": None}, {}, "the initrd"),
    ({"cmdline": "quiet"}, {}, "the command line"), ({"vcpus": 3}, {}, "the number of vCPUs"),
    ({}, {"name": "other"}, "the name"), ({}, {"uuid": UUID.replace("2", "3")}, "the UUID"),
    ({}, {"memory_mib": 64}, "the memory in MiB")])
def test_each_difference_from_the_domain_is_named(owner, inputs, members, difference):
    assert owner.failures(owner.evidence(record(inputs, **members))) == ({"guest"}, [difference])


@pytest.mark.parametrize("members", [{"void": True}, {"void": None}, {"rehearsal": True}, {"variant": "sev-es"},
                                     {"mechanism": "virtualization"}, {"launch": 4}], ids=json.dumps)
def test_only_the_present_launch_of_an_snp_passthrough_guest_will_do(owner, members):
    assert owner.failures(owner.evidence(record(**members)), "--launch", 3) == ({"launch"}, [])


@pytest.mark.parametrize("parts", [
    {"request": "attestation='software'"}, {"request": "l1='trusted' attestation='hardware'"},
    {"request": "l1='trusted' mechanism='virtualization'"},
    {"request": None, "extra": "<launchSecurity type='sev-snp'><policy>0x30000</policy></launchSecurity>"}])
def test_l1s_word_will_not_do_for_a_domain_that_needs_its_own_key(owner, parts):
    owner.write_domain(**parts)
    assert owner.failures(owner.evidence(record())) == ({"launch"}, [])


def test_the_guest_may_be_described_by_plain_or_rendered_xml_or_by_options(owner):
    evidence = owner.evidence(record())
    settings = write_json(owner.directory / "settings.json", firmware={"passthrough": f"{owner.directory}/firmware"})
    rendered = tenant(owner.directory, "render", "guest.xml", "--host-facts", host("nested-snp"),
                      "--settings", settings)
    (owner.directory / "rendered.xml").write_text(rendered.stdout)
    owner.write_domain(request=None, uuid=None)

    files = ["--firmware", "firmware", "--kernel", "kernel", "--append", "quiet café", "--vcpus", 2]
    for options in ["--domain", "guest.xml", "--settings", settings], ["--domain", "rendered.xml"], \
                   [*files, "--initrd", "initrd"]:
        assert "guest" in checks_with("passed", owner.verify(evidence, *options))
    assert owner.verify(evidence, *files, expect=5)["differences"][0].startswith("the initrd differs")


def test_l0s_certificates_serve_but_its_root_is_not_believed(owner, chip):
    table = certificate_table(vcek=der(chip.vcek()), ask=der(chip.intermediate), ark=der(chip.root)).ljust(16384, b"\0")

    def verify(certificates, *options, expect):
        evidence = {**owner.evidence(record()), "certificates": b64encode(certificates).decode()}
        return tenant_json(owner.directory, "verify", "-", *skip_the_rest("--nonce", NONCE.hex(), *options),
                           stdin=json.dumps(evidence), expect=expect)

    assert verify(table, "--root", "root", expect=0)["valid"]
    assert checks_with("failed", verify(table, expect=5)) == {"root"}
    verify(b"rubbish", "--root", "root", expect=2)
    assert verify(b"rubbish", "--root", "root", "--cert", "cert", expect=0)["valid"]


def test_evidence_and_a_guests_own_report_never_pass_for_each_other(owner, chip):
    def refusal(contents, *options):
        return tenant(owner.directory, "verify", "-", "--cert", "cert", "--root", "root", *options, stdin=contents,
                      expect=2).stderr

    evidence = json.dumps(owner.evidence(record()))
    assert "give --nonce" in refusal(evidence, "--report-data", NONCE.hex())
    assert "add --nonce" in refusal(chip.report(), "--l1-measurement", L1_DIGEST.hex())
    for spelling in bytes, bytes.hex:
        assert "--report-data in place of" in refusal(spelling(chip.report(data=NONCE)), "--nonce", NONCE.hex())
    assert "as --l1-measurement" in refusal(evidence, "--nonce", NONCE.hex(), "--measurement", L1_DIGEST.hex())
    for option in "--report-data=00", "--vcpu-type=EPYC", "--record=x":
        assert "leave one out" in refusal(evidence, "--nonce", NONCE.hex(), option)


@pytest.mark.parametrize("members, options, cause", [
    ({"record": None}, [], '"record" is missing'), ({"record": {}}, [], "must be a string"),
    ({"record": '{"format": 1, "launch": 1, "launch": 2}'}, [], "duplicate"), ({"report": "AAAA"}, [], "truncated"),
    ({"format": 2}, [], "upgrade nsev"), ({}, ["--nonce", "00" * 15], "give 32 to 128"),
    ({}, ["--l1-measurement", "00"], "give 96"), ({}, ["--kernel", "kernel"], "--firmware and --kernel"),
    ({}, ["--firmware", "firmware"], "give --kernel"), ({}, [*EVERYTHING, "--initrd", "absent"], "cannot read absent")])
def test_malformed_evidence_or_options(owner, members, options, cause):
    result = owner.verify({**owner.evidence(record()), **members}, *options, expect=2)
    assert not result["valid"] and cause in result["reasons"][0]


def ask(sandbox, *options, expect=0):
    return sandbox.json("launch", "evidence", "guest", "--nonce", NONCE.hex(), *options, expect=expect)


def refusal(sandbox, *options, expect):
    return ask(sandbox, *options, expect=expect)["reasons"][0]


def test_nsevd_vouches_for_what_it_launched_but_a_rehearsal_proves_nothing(sandbox, owner):
    guest = sandbox.json("create", owner.directory / "guest.xml")
    evidence = ask(sandbox)
    assert json.loads(evidence["record"]) == {
        **{key: value for key, value in sandbox.json("launch", "show", "guest").items() if key != "stale"},
        "tenant": "acme", "memory_mib": 128, "gpa": guest["gpa"]}
    assert guest["gpa"] and "report" not in evidence
    assert "this is a rehearsal" in owner.verify(evidence, expect=5)["reasons"][0]

    # A rehearsal boots QEMU's own firmware. All else in its record is what the tenant expects.
    assert owner.failures(owner.evidence(evidence["record"])) == ({"launch", "guest"}, ["the firmware"])

    (owner.directory / "initrd").write_bytes(b"another initrd")
    sandbox.run("sandboxctl", "kill", "nsevd")
    sandbox.run("sandboxctl", "start", "nsevd")
    assert ask(sandbox) == evidence


def test_there_is_evidence_only_of_the_present_launch(sandbox, owner):
    ask(sandbox, expect=7)
    sandbox.nsevctl("define", owner.directory / "guest.xml")
    assert "no launch under way" in refusal(sandbox, expect=8)
    for number in 1, 2:
        sandbox.virsh("start", "guest")
        assert json.loads(ask(sandbox, "--launch", number)["record"])["launch"] == number
        assert "is void" in refusal(sandbox, "--launch", 3 - number, expect=8)
        sandbox.virsh("destroy", "guest")
        assert "no launch under way" in refusal(sandbox, "--launch", number, expect=8)


@pytest.mark.parametrize("request_, cause", [("l1='trusted'", 'attestation="software"'),
                                             ("attestation='software'", "the Secure Processor itself")])
def test_other_guests_get_no_evidence(sandbox, tmp_path, request_, cause):
    sandbox.nsevctl("create", "-", stdin=guest_in(tmp_path, request_))
    assert cause in refusal(sandbox, expect=3)


def test_nsevd_checks_the_nonce_itself(sandbox, tmp_path):
    sandbox.nsevctl("define", "-", stdin=guest_in(tmp_path))
    assert "--nonce is missing" in sandbox.nsevctl("launch", "evidence", "guest", expect=2).stderr
    for nonce, cause in ("", "give 32 to 128"), ("00" * 65, "give 32 to 128"), ("x" * 32, "not hexadecimal"):
        assert cause in sandbox.run("busctl", "call", *MANAGER, "GetEvidence", "sts", "guest", 0, nonce,
                                    expect=1).stderr


def test_nsevd_does_not_vouch_while_it_cannot_see_libvirt(sandbox, tmp_path):
    sandbox.nsevctl("create", "-", stdin=guest_in(tmp_path))
    sandbox.run("sandboxctl", "kill", "libvirtd")
    assert "not in step with libvirt" in refusal(sandbox, expect=8)


@pytest.mark.parametrize("how", ["written", "replaced"])
def test_a_file_that_changed_before_it_was_hashed_is_not_vouched_for(sandbox, tmp_path, how):
    sandbox.nsevctl("define", "-", stdin=guest_in(tmp_path))
    with sandbox.held_at("started", sandbox.virsh, "start", "guest") as start:
        initrd = tmp_path / "initrd"
        if how == "replaced":
            initrd.rename(tmp_path / "old")
        initrd.write_bytes(FILES["initrd"].upper())
        if how == "replaced":  # with the old size and times
            shutil.copystat(tmp_path / "old", initrd)
    start.result()
    assert "has changed since the launch" in refusal(sandbox, expect=8)

    sandbox.nsevctl("stop", "--force", "guest")
    sandbox.nsevctl("start", "guest")
    assert json.loads(ask(sandbox)["record"])["inputs"]["initrd_sha256"] == sha256(FILES["initrd"].upper())


def test_nothing_is_vouched_for_without_qemus_confirmation_or_without_a_report(tmp_path, plain_qemu):
    settings = write_json(tmp_path / "settings.json", nested_emulator=str(plain_qemu),
                          firmware={"passthrough": "/usr/share/ovmf/OVMF.fd"})
    options = "--host-facts", host("nested-snp"), "--state-dir", tmp_path / "real", "--settings", settings
    with Sandbox(tmp_path / "state") as sandbox:
        sandbox.environment["NSEV_FILTER"] = f"{BIN}/libnsev-filter.so:{fault_library('any-limit', tmp_path)}"
        sandbox.pretend_libvirt_has_sev(plain_qemu)
        sandbox.restart_nsevd(*options)
        sandbox.settle()
        sandbox.nsevctl("define", "-", stdin=guest_in(tmp_path, extra="<cpu mode='maximum'/>"))
        sandbox.virsh("start", "--paused", "guest")
        assert "the hypervisor does not confirm" in refusal(sandbox, expect=3)

        # The second fault: a confirmation in the ledger, on a machine that is no SNP guest.
        sandbox.terminate_nsevd()
        with closing(sqlite3.connect(tmp_path / "real/ledger.db")) as ledger, ledger:
            ledger.execute("UPDATE claim SET confirmation = 'confirmed'")
        sandbox.restart_nsevd(*options)
        assert "modprobe sev-guest" in refusal(sandbox, expect=3)
        assert "\nnsev_l1_reports_lost 0\n" in sandbox.nsevctl("export", "prometheus").stdout

        # The third: a plain file, which answers as the driver does once it has given up its key.
        sandbox.run("touch", "/dev/sev-guest")
        for _ in range(33):  # more than may wait at once
            assert "cannot get a report from /dev/sev-guest until L1 reboots" in refusal(sandbox, expect=1)
        assert "\nnsev_l1_reports_lost 1\n" in sandbox.nsevctl("export", "prometheus").stdout


@pytest.mark.skipif(not shutil.which("swtpm_setup"), reason="needs swtpm and swtpm-tools")
@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a guest a TPM")
def test_a_passthrough_guest_can_have_a_tpm(tmp_path):
    xml = guest_in(tmp_path, devices="<tpm model='tpm-tis'><backend type='emulator' version='2.0'/></tpm>")
    with Sandbox(tmp_path / "state") as sandbox:
        sandbox.run("sh", "-ec", """
            mount -t tmpfs tmpfs /var/log
            mkdir /var/log/libvirt /var/log/libvirt/qemu
            mount -t tmpfs tmpfs /var/lib/swtpm-localca
            printf 'swtpm_%s = "root"\\n' user group >>/etc/libvirt/qemu.conf
            sandboxctl kill libvirtd
            sandboxctl start libvirtd""")
        sandbox.settle()
        assert sandbox.json("create", "-", stdin=xml)["mechanism"] == "passthrough"
        assert "type=emulator" in sandbox.virsh("qemu-monitor-command", "guest", "--hmp", "info tpm").stdout
        assert sandbox.signal("0", "swtpm") and ask(sandbox)["record"]

        sandbox.nsevctl("delete", "--force", "guest")
        eventually(lambda: not sandbox.signal("0", "swtpm"))
        assert list(sandbox.state.glob(f"libvirt/lib/swtpm/{UUID}/tpm2/*.permall")) and sandbox.used() == {}
