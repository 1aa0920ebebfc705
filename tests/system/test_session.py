# SPDX-License-Identifier: LGPL-2.1-or-later
"""The tenant's side of SEV and SEV-ES: the platform's chain, the session, the measurement and the secret."""

import json
import os
import struct
import uuid
from base64 import b64decode, b64encode
from xml.etree import ElementTree

import pytest

from evidence import KeyService, SevChip, aes_ctr, checks_with, firmware, le, mac, tenant, tenant_json
from harness import domain, render, run, shared_data, write_json

CHAIN = ["--chain", "ask", "--root", "ark"]


def b64(data):
    return b64encode(data).decode()


@pytest.fixture(scope="module")
def chip():
    return SevChip()


@pytest.fixture
def files(tmp_path, chip):
    for name, contents in {"ask": chip.ask, "ark": chip.ark, "cek": chip.cek, "OVMF.fd": firmware(),
                           "vmlinuz": b"kernel", "passphrase": b"open sesame"}.items():
        (tmp_path / name).write_bytes(contents)
    write_json(tmp_path / "platform", pdh=b64(chip.pdh), cert_chain=b64(chip.pek + chip.oca + chip.unsigned_cek),
               cpu0_id=b64(chip.ID))
    return tmp_path


def real_chain(product, *roles):
    return b"".join((shared_data("measure/legacy-certs") / product / f"{role}.cert").read_bytes() for role in roles)


@pytest.mark.parametrize("product", ["naples", "rome"])
def test_real_chains(tmp_path, product):
    chain = real_chain(product, "pdh", "pek", "oca", "cek", "ask", "ark")
    result = tenant_json(tmp_path, "platform", "verify", "-", stdin=chain)
    assert result["product"] == product.title() and result["amd_root"]

    for offset, failed in {0x20: {"pdh"}, 0x824 + 0x20: {"pek", "owner", "pdh"}, 2 * 0x824 + 0x20: {"oca", "owner"},
                           3 * 0x824 + 0x20: {"cek", "pek"}, 4 * 0x824 + 0x08: {"ask"},
                           len(chain) - 1: {"root"}}.items():
        changed = chain[:offset] + bytes([chain[offset] ^ 1]) + chain[offset + 1:]
        result = tenant_json(tmp_path, "platform", "verify", "-", stdin=changed, expect=5)
        assert checks_with("failed", result) == failed


@pytest.mark.parametrize("product", ["milan", "genoa", "turin"])
def test_real_roots_are_pinned_and_vouch_for_no_other_chip(tmp_path, product):
    chain = real_chain("rome", "pdh", "pek", "oca", "cek") + real_chain(product, "ask", "ark")
    result = tenant_json(tmp_path, "platform", "verify", "-", stdin=chain, expect=5)
    assert result["product"] == product.title() and checks_with("failed", result) == {"cek"}


def test_real_measurements(tmp_path):
    data = shared_data("measure")
    vectors = json.loads((data / "vectors.json").read_text())["launch_measurements"]
    assert len(vectors) == 4
    for vector in vectors:
        (tmp_path / "keys").write_bytes(bytes(16) + bytes.fromhex(vector["test_tik"]))
        expected = ["--vcpus", vector["vcpus"], "--vcpu-type", vector["vcpu_sig"]] if "vcpus" in vector else []
        for key in "firmware", "kernel", "initrd", "append":
            expected += [f"--{key}", vector[key]] if key in vector else []
        expected += ["--skip", "kernel"] if expected and "kernel" not in vector else []

        for build, code in (vector["build"], 0), (vector["build"] + 1, 5):
            virsh = (f"sev-measurement: {vector['measurement_base64']}\nsev-api-major  : {vector['api_major']}\n"
                     f"sev-api-minor  : {vector['api_minor']}\nsev-build-id   : {build}\n"
                     f"sev-policy     : {int(vector['policy'], 16)}\n\n")
            result = tenant_json(data, "session", "verify", "-", "--keys", tmp_path / "keys", stdin=virsh, expect=code,
                                 *expected or ["--measurement", vector["launch_digest"]])
            assert result.get("digest") == (None if code else vector["launch_digest"])


def test_a_root_that_is_not_amds(files):
    arguments = ["platform", "verify", "platform", "--cert", "cek", "--chain", "ask"]
    assert checks_with("failed", tenant_json(files, *arguments, "--chain", "ark", expect=5)) == {"root"}
    assert "valid under a root that is not AMD's" in tenant(files, *arguments, "--root", "ark").stdout
    assert "the ARK is missing" in tenant(files, *arguments, expect=7).stderr


def test_the_signed_cek_is_fetched_once(files, chip):
    assert "--cert" in tenant(files, "platform", "verify", "platform", *CHAIN, expect=7).stderr
    with KeyService() as kds:
        kds.files[f"/cek/id/{chip.ID.hex()}"] = chip.cek
        for _ in range(2):
            assert tenant_json(files, "platform", "verify", "platform", *CHAIN, kds=kds)["valid"]
        assert len(kds.requests) == 1


def test_virshs_account_of_the_platform(files, chip):
    text = f"pdh               : {b64(chip.pdh)}\r\ncert-chain        : {b64(chip.pek + chip.oca + chip.cek)}\r\n"
    assert tenant_json(files, "platform", "verify", "-", *CHAIN, stdin=(text + "cbitpos : 51\r\n").encode("utf-16"))[
        "valid"]


@pytest.mark.parametrize("change, cause", [(lambda ask: ask[:-1], "truncated: the ASK has 1599 of its 1600 bytes"),
                                           (lambda ask: ask + b"\0", "oversized"),
                                           (lambda ask: b"\2" + ask[1:], "unknown certificate version 0x2")])
def test_bad_certificates(files, chip, change, cause):
    (files / "ask").write_bytes(change(chip.ask))
    assert cause in tenant(files, "platform", "verify", "platform", *CHAIN, expect=2).stderr


def guest(request="attestation='hardware'", extra=""):
    return domain(request=request, type="kvm", kernel="vmlinuz", vcpu="<vcpu>2</vcpu>", os="<loader>OVMF.fd</loader>",
                  extra="<cpu><model>EPYC-Rome</model></cpu>" + extra)


def create(files, xml, *arguments, **options):
    return tenant_json(files, "session", "create", "-", "--platform", "platform", "--cert", "cek", *CHAIN,
                       "--keys", "keys", "--output", "guest.xml", *arguments, stdin=xml, **options)


@pytest.mark.parametrize("xml, policy", [
    (lambda: guest(), 0xf),
    (lambda: guest("attestation='hardware' variant='sev'"), 0xb),
    (lambda: render(guest(), "--variant", "sev-es"), 0xf),
    (lambda: guest(None, "<launchSecurity type='sev' kernelHashes='yes'><policy>0x7</policy><session>AAAA</session>"
                         "</launchSecurity>"), 0x7),
])
def test_a_session_carries_the_keys_to_the_platform_alone(files, chip, xml, policy):
    result = create(files, xml())
    keys, written = (files / "keys").read_bytes(), (files / "guest.xml").read_text()
    assert result["policy"] == hex(policy) and (files / "keys").stat().st_mode & 0o777 == 0o600

    rendered = render(written)
    run("virt-xml-validate", "-", "domain", stdin=rendered.replace(">OVMF", ">/OVMF").replace(">vmlinuz", ">/vmlinuz"))
    security = ElementTree.fromstring(rendered).find("launchSecurity")
    assert int(security.findtext("policy"), 16) == policy and security.get("kernelHashes") == "yes"
    assert chip.unwrap(*(b64decode(security.findtext(name)) for name in ("dhCert", "session")), policy) == keys


def test_no_session_is_made_where_it_would_not_do(files, chip):
    assert "nsevctl verify" in create(files, guest("min-variant='sev-snp'"), expect=3)["reasons"][0]
    create(files, guest(), "--output", "no/such/directory", expect=2)
    (files / "other").write_bytes(chip.certificate("pdh", "oca"))
    assert checks_with("failed", create(files, guest(), "--chain", "other", expect=5)) == {"pdh"}
    assert not (files / "keys").exists() and not (files / "guest.xml").exists()

    create(files, guest())
    keys = (files / "keys").read_bytes()
    create(files, guest(), expect=8)
    assert (files / "keys").read_bytes() == keys


@pytest.fixture
def launch(files):
    """Makes a session, and gives a function that writes the measurement of a launch with it."""
    create(files, guest())

    def measure(*changes, policy=0xf, **record):
        tik = (files / "keys").read_bytes()[16:]
        launched, nonce = tenant_json(files, "measure", "guest.xml", *changes), os.urandom(16)
        proof = mac(tik, bytes([4, 1, 55, 21]), le(policy, 4), bytes.fromhex(launched["digest"]), nonce)
        write_json(files / "launch", measurement=b64(proof + nonce), api_major=1, api_minor=55, build_id=21,
                   policy=hex(policy), launch=3, **{"inputs": launched["inputs"], **record})
        return proof
    return measure


def seal(files, *arguments, keys="keys", expecting=("--domain", "guest.xml"), **options):
    return tenant_json(files, "session", "seal", "launch", "--keys", keys, *expecting, "--output", "packet",
                       "--secret", "luks=passphrase", *arguments, **options)


def test_secrets_are_sealed_and_the_keys_wiped(files, launch):
    proof, keys, other = launch(), (files / "keys").read_bytes(), uuid.uuid4()
    os.link(files / "keys", files / "same-blocks")
    assert tenant_json(files, "session", "verify", "launch", "--keys", "keys", "--domain", "guest.xml")["valid"]
    assert "line break" in seal(files, "--secret", f"{other}=-", stdin="more\n")["warnings"][0]

    packet = json.loads((files / "packet").read_text())
    header, payload = b64decode(packet["header"]), b64decode(packet["payload"])
    assert packet["launch"] == 3 and b64decode(packet["measurement"])[:32] == proof
    assert header[20:] == mac(keys[16:], b"\1", header[:20], le(len(payload), 4) * 2, payload, proof)
    assert aes_ctr(keys[:16], header[4:20], payload) == struct.pack(
        "<16sI16sI11s16sI5s4x", uuid.UUID("1e74f542-71dd-4d66-963e-ef4287ff173b").bytes_le, 76,
        uuid.UUID("736869e5-84f0-4973-92ec-06879ce3da0b").bytes_le, 31, b"open sesame", other.bytes_le, 25, b"more\n")
    assert not (files / "keys").exists() and (files / "same-blocks").read_bytes() == bytes(32)
    assert "have been wiped" in seal(files, keys="same-blocks", expect=2)["reasons"][0]


@pytest.mark.parametrize("changes, fields, cause", [
    (["--vcpus", "3"], {}, "the number of vCPUs differs: expected 2, but the host launched 3"),
    (["--kvm-init", "init2"], {"inputs": None}, "give --kvm-init init2"),
    (["--variant", "sev-es"], {"policy": 0xe}, "lets the host debug"),
    ([], {"policy": 0xb}, "sev-es was expected, but the guest runs under sev"),
    ([], {"void": True}, "launch 3 has ended"),
])
def test_no_secret_is_sealed_for_another_launch(files, launch, changes, fields, cause):
    launch(*changes, **fields)
    assert cause in " ".join(seal(files, expect=5)["reasons"])
    assert not (files / "packet").exists() and (files / "keys").exists()


@pytest.mark.parametrize("secret, size, code, cause", [
    ("luks=big", 1, 2, "same name"), ("hunter2", 1, 2, "luks=FILE or GUID=FILE"), ("{}=big", 0, 2, "is empty"),
    ("{}=big", 4000, 3, "has room for 3072"), ("{}=big", 20000, 2, "do not fit"),
])
def test_bad_secrets(files, launch, secret, size, code, cause):
    launch()
    (files / "big").write_bytes(b"x" * size)
    reason, = seal(files, "--secret", secret.format(uuid.uuid4()), expect=code)["reasons"]
    assert cause in reason and "hunter2" not in reason and (files / "keys").exists()


def test_a_measurement_needs_something_to_be_checked_against(files, launch):
    launch()
    result = tenant(files, "session", "verify", "launch", "--keys", "keys", expect=5)
    assert "--domain or --measurement" in result.stderr
    seal(files, expecting=[], expect=5)
    assert not (files / "packet").exists()


def test_no_secret_is_sealed_for_an_unmeasured_kernel_unless_that_is_waived(files, launch):
    (files / "keys").unlink()
    create(files, guest(""))
    launch()
    reason, = seal(files, expect=5)["reasons"]
    assert reason.startswith("kernel: ") and "--skip kernel" in reason
    assert "no kernel hashes" in seal(files, "--kernel", "/no/such/file", expect=2)["reasons"][0]
    tenant(files, "session", "verify", "launch", "--keys", "keys", "--domain", "guest.xml", expect=5)
    assert not (files / "packet").exists() and (files / "keys").exists()
    assert seal(files, "--skip", "kernel")["skipped"] == ["kernel"] and (files / "packet").exists()


def test_a_launch_that_was_not_checked_proves_no_file_to_be_keys(files, launch):
    launch()
    (files / "disk.key").write_bytes(os.urandom(32))
    result = seal(files, keys="disk.key", expecting=["--skip", "measurement,kernel"])
    assert (files / "disk.key").exists() and "digest" not in result
    assert all(words in " ".join(result["warnings"]) for words in ("host's word", "wipe them"))


@pytest.mark.parametrize("options, cause", [
    (["--domain", "guest.xml", "--skip", "revocation"], "cannot skip"),
    (["--domain", "guest.xml", "--skip", "measurement"], "--domain"),
    (["--domain", "guest.xml", "--keys", "other"], "given twice"),
    (["--measurement", "00" * 32, "--settings", "nsevd.json"], "--settings"),
    (["--firmware", "OVMF.fd", "--kernel", "vmlinuz", "--attestation", "none"], "--attestation"),
    *((["--firmware", "OVMF.fd", "--variant", "sev", option], "does not measure")
      for option in ("--vcpus=2", "--vcpu-type=EPYC", "--guest-features=0", "--kvm-init=init2"))])
def test_an_option_that_would_be_ignored(files, launch, options, cause):
    launch()
    assert cause in seal(files, expecting=options, expect=2)["reasons"][0] and not (files / "packet").exists()


def test_wipe_takes_only_keys(files, launch):
    keys = (files / "keys").read_bytes()
    for contents in (files / "guest.xml").read_bytes(), os.urandom(32), keys[16:] + keys[:16], keys + b"\n":
        (files / "other").write_bytes(contents)
        (files / "other").chmod(0o600)
        assert "session create" in tenant(files, "session", "wipe", "other", expect=2).stderr
        assert (files / "other").read_bytes() == contents
    os.link(files / "keys", files / "same-blocks")
    tenant(files, "session", "wipe", "keys")
    assert not (files / "keys").exists() and (files / "same-blocks").read_bytes() == bytes(32)


def test_any_two_keys_are_taken_and_wiped_once_a_launch_has_proved_them(files, launch):
    """Release 0.2 made both at random."""
    (files / "keys").write_bytes(os.urandom(32))
    launch()
    assert seal(files)["valid"] and not (files / "keys").exists()


def test_an_es_l1_is_verified_only_with_its_pool_of_vmsas(files):
    launch = ["--firmware", "OVMF.fd", "--vcpus", 2]
    digest = tenant_json(files, "measure", "--variant", "sev-es", *launch, "--vmsa-pool", 2)["digest"]
    tik, nonce = os.urandom(16), os.urandom(16)
    (files / "keys").write_bytes(bytes(16) + tik)
    measurement = mac(tik, bytes([4, 1, 55, 21]), le(7, 4), bytes.fromhex(digest), nonce) + nonce
    virsh = (f"sev-measurement: {b64(measurement)}\nsev-api-major: 1\nsev-api-minor: 55\nsev-build-id: 21\n"
             "sev-policy: 7\n")
    for pool, code in (2, 0), (1, 5), (0, 5):
        tenant(files, "session", "verify", "-", "--keys", "keys", *launch, "--vmsa-pool", pool, "--skip", "kernel",
               stdin=virsh, expect=code)
