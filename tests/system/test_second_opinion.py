# SPDX-License-Identifier: LGPL-2.1-or-later
"""Debian 13's go-sev-guest comes to nsevctl's verdict. The lab's tests ask it about the emulated chip's reports."""

import json

import pytest
from cryptography import x509

from evidence import SnpChip, der
from harness import shared_data
from second_opinion import Verifiers, altered

CHIP, OTHER = SnpChip(), SnpChip()
LAUNCH = {"measurement": b"\xab" * 48, "data": b"a nonce"}
KEY = b"\1" * 48


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    return Verifiers(tmp_path_factory.mktemp("verifiers"))


@pytest.mark.parametrize("name, product", [("milan-v2", "Milan"), ("milan-v3", "Milan"), ("genoa-v3", "")])
def test_real_reports_and_altered_ones(both, name, product):
    """Its release 0.13 cannot read Turin's TCB. It also refuses this Genoa VCEK, whose product has no stepping."""
    data = shared_data("snp")
    entry, = (entry for entry in json.loads((data / "expected.json").read_text())["reports"] if entry["name"] == name)
    report, vcek = ((data / entry[key]).read_bytes() for key in ("report", "certificate"))
    chain = [x509.load_pem_x509_certificate((data / entry[key]).read_bytes()) for key in ("intermediate", "root")]
    demands = {"measurement": bytes.fromhex(entry["measurement"]), "data": bytes.fromhex(entry["report_data"]),
               "snp": entry["reported_tcb"]["snp"], "at": entry["verify_at_unix"], "amd_product": product}

    assert both.accept(report, vcek, *chain, **demands)
    assert not any(both.accept(other, vcek, *chain, **demands) for other in altered(report))
    for change in {"snp": demands["snp"] + 1}, {"data": b"another"}, {"at": 1}:
        assert not both.accept(report, vcek, *chain, **{**demands, **change})


@pytest.mark.parametrize("accepted, fields, demands", [
    (True, {}, {}), (True, {"version": 2}, {"snp": 8}), (True, {"id_key": KEY}, {"id_key": KEY}),
    (False, {"measurement": b"another"}, {}), (False, {"data": b"another"}, {}), (False, {"vmpl": 1}, {}),
    (False, {"policy": 0xb0000}, {}), (False, {"policy": 0x70000}, {}), (False, {}, {"snp": 9}),
    (False, {"launch": (3, 0, 7, 115)}, {"snp": 8}), (False, {"tcb": (3, 0, 9, 115)}, {}),
    (False, {"chip": b"x" * 64}, {}), (False, {}, {"id_key": KEY}), (False, {"id_key": b"\2"}, {"id_key": KEY})])
def test_reports_that_a_chip_of_our_own_has_signed(both, accepted, fields, demands):
    report = CHIP.report(**{**LAUNCH, **fields})
    assert both.accept(report, der(CHIP.vcek()), CHIP.intermediate, CHIP.root, **LAUNCH, **demands) == accepted


def test_another_chip_signer_or_root(both):
    report, vcek = CHIP.report(**LAUNCH), der(CHIP.vcek())
    assert not both.accept(OTHER.report(**LAUNCH), vcek, CHIP.intermediate, CHIP.root, **LAUNCH)
    assert not both.accept(report, vcek, OTHER.intermediate, OTHER.root, **LAUNCH)
    assert not both.accept(report, vcek, CHIP.intermediate, OTHER.root, **LAUNCH)
