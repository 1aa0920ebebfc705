# SPDX-License-Identifier: LGPL-2.1-or-later
"""A passthrough guest with a TPM from swtpm in L1."""

import hashlib
import os

import pytest

from lab.guests import l2

TPM = "<tpm model='tpm-tis'><backend type='emulator' version='2.0'/></tpm>"
# TPM2_PCR_Extend of PCR 16 with an empty password, up to its one SHA-256.
EXTEND = "8002 00000041 00000182 00000010 00000009 40000009 0000 00 0000 00000001 000b"

pytestmark = pytest.mark.variants("sev-snp")


def test_a_passthrough_guest_can_use_a_tpm(l0, l1):
    digest = os.urandom(32)
    with l2(l1, "passthrough", devices=TPM, vcpus=1) as guest:
        # libvirt makes RSA keys and certificates for a TPM that has no state yet, which emulation makes slow.
        state = f"/var/lib/libvirt/swtpm/{l1.json(f'define /lab/{guest.xml.name}')['uuid']}/tpm2"
        l1.sh(f"mkdir -p {state}; touch {state}/made; nsevctl start {guest.name}")
        before, after = guest.await_shell().sh(f"""cat /sys/class/tpm/tpm0/pcr-sha256/16
            echo {EXTEND.replace(" ", "")}{digest.hex()} | xxd -r -p >/tmp/extend
            exec 3<>/dev/tpm0
            dd if=/tmp/extend bs=4096 status=none >&3
            dd of=/dev/null bs=4096 count=1 status=none <&3
            cat /sys/class/tpm/tpm0/pcr-sha256/16""").split()
    assert bytes.fromhex(after) == hashlib.sha256(bytes.fromhex(before) + digest).digest()
