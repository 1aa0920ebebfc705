# SPDX-License-Identifier: LGPL-2.1-or-later
"""An SNP L1 vouches for a passthrough guest, with a report from the machine's Secure Processor."""

import json
import os
import re

import pytest

from lab.guests import l2
from lab.l1 import FIRMWARE
from lab_harness import tenant

pytestmark = pytest.mark.variants("sev-snp")


@pytest.fixture(scope="module")
def vouched(stage):
    with l2(stage.l1(), "passthrough", request="attestation='software'", vcpus=1) as guest:
        guest.create()
        yield guest.await_shell()


def predict_measurement(l0, l1):
    """As L1's owner would. L1 has L0's CPU, and no kernel hashes."""
    cpuinfo = l0.read("cat /proc/cpuinfo")
    cpu = ",".join(re.search(rf"^{name}\s*: (\d+)", cpuinfo, re.MULTILINE)[1]
                   for name in ("cpu family", "model", "stepping"))
    return tenant("measure", "--variant", "sev-snp", "--firmware", l0.fetch(FIRMWARE), "--vcpus", l1.resources.cpus,
                  "--vcpu-type", cpu)["digest"]


def verify(guest, evidence, nonce, l1_digest, initrd=None, expect=0):
    """Returns the result, and the checks that have failed."""
    copies = guest.machine.state
    result = tenant("verify", "-", "--nonce", nonce, "--domain", guest.xml, "--kernel", copies / "vmlinuz",
                    "--firmware", guest.machine.fetch("/usr/share/nsev/passthrough.bin"),
                    "--initrd", initrd or copies / "initrd", "--l1-measurement", l1_digest,
                    stdin=json.dumps(evidence), expect=expect)
    return result, {check["name"] for check in result["checks"] if check["result"] == "failed"}


def test_a_tenant_learns_which_l1_launched_what(l0, l1, vouched):
    nonce = os.urandom(32).hex()
    evidence = l1.json(f"launch evidence {vouched.name} --nonce {nonce}")
    result, _ = verify(vouched, evidence, nonce, predict_measurement(l0, l1))
    assert result["valid"] and not result["amd_root"]
    assert {"signature", "chain", "l1-measurement", "binding", "launch", "guest"} <= \
        {check["name"] for check in result["checks"] if check["result"] == "passed"}
    assert any("as good as L1's word" in warning for warning in result["warnings"])

    shown = vouched.show()
    assert (result["guest"]["uuid"], result["guest"]["gpa"]) == (shown["uuid"], shown["gpa"])
    assert result["guest"]["inputs"]["cmdline"] == vouched.sh("cat /proc/cmdline")


def test_another_nonce_record_l1_or_initrd_fails(l0, l1, vouched):
    nonce = os.urandom(16).hex()
    evidence = l1.json(f"launch evidence {vouched.name} --nonce {nonce}")
    forged = {**evidence, "record": evidence["record"].replace('"tenant":"default"', '"tenant":"other"')}
    digest = predict_measurement(l0, l1)

    assert verify(vouched, evidence, os.urandom(16).hex(), digest, expect=5)[1] == {"binding"}
    assert verify(vouched, forged, nonce, digest, expect=5)[1] == {"binding"}
    assert verify(vouched, evidence, nonce, "00" * 48, expect=5)[1] == {"l1-measurement"}
    assert verify(vouched, evidence, nonce, digest, initrd=vouched.disk, expect=5)[1] == {"guest"}


def test_requests_that_arrive_together_each_get_their_own_report(l0, l1, vouched):
    nonces = [os.urandom(64).hex() for _ in range(4)]
    l1.sh("".join(f"nsevctl launch evidence {vouched.name} --nonce {nonce} >/lab/{nonce} &\n" for nonce in nonces)
          + "wait")
    digest = predict_measurement(l0, l1)
    for nonce in nonces:
        assert verify(vouched, json.loads((l1.state / nonce).read_text()), nonce, digest)[0]["valid"]


def test_the_guest_gets_no_report_of_its_own(l0, vouched):
    assert "sev-guest" not in vouched.sh("ls /dev").split()
