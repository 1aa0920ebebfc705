# SPDX-License-Identifier: LGPL-2.1-or-later
"""A tenant on a machine of its own proves what was launched."""

import base64
import json
import os
import struct

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from evidence import der
from harness import run
from lab import factory
from lab.guests import GUEST_ARGUMENTS, Guest
from lab_harness import chip, tenant
from launches import MEASURED, ask_for_report, expecting, launch_paused, secret_area
from second_opinion import Verifiers, altered

legacy = pytest.mark.variants("sev", "sev-es")
snp = pytest.mark.variants("sev-snp")


def changed_kernel(machine):
    """Still a kernel that boots, with one byte more."""
    (machine.state / "changed").write_bytes((machine.state / "vmlinuz").read_bytes() + b"\0")
    return "/lab/changed"


def validate_with_libvirts_tool(guest, options, expect=0):
    record, transport_keys = json.loads(options[0].read_text()), options[options.index("--keys") + 1]
    run("/usr/bin/python3", "/usr/bin/virt-qemu-sev-validate", "--measurement", record["measurement"],
        "--api-major", record["api_major"], "--api-minor", record["api_minor"], "--build-id", record["build_id"],
        "--policy", record["policy"], "--tk", transport_keys, *guest.inputs(),
        *(["--cmdline", GUEST_ARGUMENTS] if guest.measured else []),
        "--num-cpus", guest.vcpus, "--cpu-family", 25, "--cpu-model", 1, "--cpu-stepping", 1, expect=expect)


@legacy
def test_the_measurement_of_stock_firmware_is_predicted(machine):
    with Guest(machine, machine.variant, memory=128) as guest:
        options = launch_paused(guest)
        verified = tenant("session", "verify", *options)
        assert verified["valid"]
        assert verified["digest"] == tenant("measure", guest.xml, *guest.inputs())["digest"]
        validate_with_libvirts_tool(guest, options)


@legacy
def test_a_secret_reaches_a_measured_guest(machine):
    secret, packet = machine.state / "passphrase", machine.state / "packet.json"
    passphrase = os.urandom(16).hex().encode()
    secret.write_bytes(passphrase)

    with Guest(machine, machine.variant, request=MEASURED) as guest:
        options = launch_paused(guest)
        validate_with_libvirts_tool(guest, options)
        assert tenant("session", "seal", *options, "--secret", f"luks={secret}", "--output", packet)["valid"]

        forged = json.loads(packet.read_text())
        forged["payload"] = base64.b64encode(base64.b64decode(forged["payload"])[::-1]).decode()
        (machine.state / "forged.json").write_text(json.dumps(forged))
        assert "fw_error=11" in machine.sh(f"nsevctl launch inject {guest.name} --packet /lab/forged.json", 1).stderr

        machine.sh(f"nsevctl launch inject {guest.name} --packet /lab/{packet.name}")
        machine.sh(f"nsevctl launch resume {guest.name}")
        assert passphrase in secret_area(guest.await_shell())


@legacy
def test_a_changed_kernel_gets_no_secret(machine):
    with Guest(machine, machine.variant, request=MEASURED, kernel=changed_kernel(machine), memory=128) as guest:
        options = launch_paused(guest)
        validate_with_libvirts_tool(guest, options, expect=1)
        verified = tenant("session", "verify", *options, expect=5)
        assert not verified["valid"] and "kernel" in str(verified["differences"])


@snp
def test_a_report_verifies_under_the_test_root(guest):
    nonce = os.urandom(64).hex()
    options = [ask_for_report(guest, nonce), *expecting(guest)]
    verified = tenant("verify", *options, "--report-data", nonce)
    assert verified["valid"] and not verified["amd_root"]
    assert verified["measurement"] == tenant("measure", guest.xml, *guest.inputs())["digest"]
    assert not tenant("verify", *options, "--report-data", "00", expect=5)["valid"]


@snp
def test_go_sev_guest_agrees_on_a_report_and_on_altered_ones(guest, tmp_path):
    both, nonce = Verifiers(tmp_path), os.urandom(64)
    report = bytes.fromhex(ask_for_report(guest, nonce.hex()).read_text())
    vcek, *chain = (x509.load_pem_x509_certificate((chip() / f"{name}.pem").read_bytes())
                    for name in ("vcek", "ask", "ark"))
    demands = {"measurement": bytes.fromhex(tenant("measure", guest.xml, *guest.inputs())["digest"]), "data": nonce,
               "snp": factory.TCB[6]}

    assert both.accept(report, der(vcek), *chain, **demands)
    assert not any(both.accept(other, der(vcek), *chain, **demands) for other in altered(report))
    for change in {"snp": demands["snp"] + 1}, {"data": bytes(64)}, {"measurement": bytes(48)}:
        assert not both.accept(report, der(vcek), *chain, **{**demands, **change})


def signed_id_block(digest):
    """The owner's word on what the launch must come to, as <launchSecurity> takes it."""
    def numbers(*values):
        return b"".join(value.to_bytes(72, "little") for value in values)

    key = ec.generate_private_key(ec.SECP384R1())
    point = key.public_key().public_numbers()
    block = struct.pack("<48s32xIIQ", digest, 1, 0, 0x30000)
    signature = numbers(*decode_dss_signature(key.sign(block, ec.ECDSA(hashes.SHA384()))))
    auth = struct.pack("<I60x512sI144s", 1, signature, 2, numbers(point.x, point.y)).ljust(4096, b"\0")
    return (f"<launchSecurity type='sev-snp'><policy>0x30000</policy><idBlock>{base64.b64encode(block).decode()}"
            f"</idBlock><idAuth>{base64.b64encode(auth).decode()}</idAuth></launchSecurity>")


@snp
@pytest.mark.parametrize("right", [True, False])
def test_nsevd_and_the_firmware_hold_a_launch_to_its_id_block(machine, right):
    with Guest(machine, "sev-snp", kernel=None, memory=64, vcpus=1) as ours, \
            Guest(machine, None, kernel=None, memory=64, vcpus=1) as unmanaged:
        digest = bytes.fromhex(tenant("measure", ours.xml, *ours.inputs())["digest"])
        security = signed_id_block(digest if right else digest[::-1])
        for guest in ours, unmanaged:
            guest.xml.write_text(guest.xml.read_text().replace("</domain>", f"{security}</domain>"))
        ours.create(expect=0 if right else 3)
        # QEMU finishes the launch only as the guest is about to run.
        unmanaged.create(expect=0 if right else None)
        assert ours.is_alive() == unmanaged.is_alive() == right
        assert ("fw_error=11" in machine.read(f"cat /var/log/libvirt/qemu/{unmanaged.name}.log")) != right


@snp
def test_a_report_shows_which_kernel_was_booted(machine):
    with Guest(machine, "sev-snp", request=MEASURED, kernel=changed_kernel(machine)) as guest:
        guest.create()
        nonce = os.urandom(64).hex()
        options = [ask_for_report(guest.await_shell(), nonce), "--domain", guest.xml, "--report-data", nonce]
        assert not tenant("verify", *options, *guest.inputs(), expect=5)["valid"]
        booted = [machine.state / "changed" if word == machine.state / "vmlinuz" else word for word in guest.inputs()]
        assert tenant("verify", *options, *booted)["valid"]
