# SPDX-License-Identifier: LGPL-2.1-or-later
"""The steps of attestation, which are the same whether the host is L0 or L1."""

import json
import struct
import uuid

from lab import ovmf
from lab_harness import tenant

MEASURED = "attestation='hardware'"
SECRET_AREA = uuid.UUID("4c2eb361-7d9b-4cc3-8081-127c90d3d294")


def expecting(guest):
    """The options that describe it to a command that verifies."""
    return ["--domain", guest.xml, *guest.inputs(), *([] if guest.measured else ["--skip", "kernel"])]


def launch_paused(guest):
    """Takes a guest as far as its measurement. Returns the options that `session verify` and `seal` share."""
    machine = guest.machine
    platform, record, keys = (machine.state / f"{guest.name}.{suffix}" for suffix in ("platform", "record", "keys"))
    platform.write_text(machine.read("nsevctl platform show"))

    written = guest.xml.rename(guest.xml.with_suffix(".written"))
    session = tenant("session", "create", written, "--platform", platform, "--keys", keys, "--output", guest.xml)
    assert session["valid"] and not session["amd_root"]

    guest.create("--paused")
    record.write_text(json.dumps(machine.json(f"launch show {guest.name}")))
    return [record, "--keys", keys, *expecting(guest)]


def launch_with_secret(guest, secret):
    """The tenant seals it only if the measurement is right."""
    machine = guest.machine
    plain, packet = machine.state / "passphrase", machine.state / "packet.json"
    plain.write_bytes(secret)
    assert tenant("session", "seal", *launch_paused(guest), "--secret", f"luks={plain}", "--output", packet)["valid"]
    machine.sh(f"nsevctl launch inject {guest.name} --packet /lab/{packet.name}; nsevctl launch resume {guest.name}")


def secret_area(guest):
    """Debian's kernel has no efi_secret, so look where the firmware's table says that the secret goes."""
    firmware = ovmf.amdsev().read_bytes()
    address, _ = struct.unpack_from("<II", firmware, firmware.rindex(SECRET_AREA.bytes_le) - 10)
    # devmem maps the page as private, which reading /dev/mem does not.
    words = guest.sh(f"for at in $(seq {address} 8 {address + 72}); do devmem $at 64; done").split()
    return b"".join(int(word, 16).to_bytes(8, "little") for word in words)


def ask_for_report(guest, nonce):
    entry = f"/sys/kernel/config/tsm/report/{nonce[:8]}"
    report = guest.machine.state / "report"
    report.write_text(guest.sh(f"mkdir {entry}; echo {nonce} | xxd -r -p >{entry}/inblob; xxd -p {entry}/outblob"))
    return report
