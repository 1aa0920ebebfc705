# SPDX-License-Identifier: LGPL-2.1-or-later
"""What verify insists on: the checks that must be made, --skip, options that would be ignored, and the minimum TCB."""

import json
import re

import pytest

from evidence import SnpChip, checks_with, der, firmware, pem, tenant, tenant_json
from harness import TOP, domain, shared_data

CHIP = SnpChip()
RECENT = (4, 0, 27, 222)
DIGEST = b"\xab" * 48
FOR_CHECK = {"measurement": ["--measurement", DIGEST.hex()], "report-data": ["--report-data", "01"],
             "revocation": ["--crl", "crl"]}
ENOUGH = [word for options in FOR_CHECK.values() for word in options]


def verify(tmp_path, *arguments, expect, product="Milan", tcb=RECENT, run=tenant_json, **fields):
    report = CHIP.report(**{"tcb": tcb, "measurement": DIGEST, "data": b"\1", **fields})
    for name, contents in {"report": report, "cert": der(CHIP.vcek(tcb, product=product)), "crl": der(CHIP.crl()),
                           "root": pem(CHIP.root, CHIP.intermediate)}.items():
        (tmp_path / name).write_bytes(contents)
    return run(tmp_path, "verify", "report", "--cert", "cert", "--root", "root", *arguments, expect=expect)


def objections(result):
    assert not result["valid"]
    return dict(reason.split(": ", 1) for reason in result["reasons"])


def test_certificates_alone_prove_nothing(tmp_path):
    said = objections(verify(tmp_path, expect=5))
    assert said.keys() == {"measurement", "kernel", "report-data", "revocation"}
    for check, (option, _) in FOR_CHECK.items():
        assert option in said[check] and f"--skip {check}" in said[check]
    assert verify(tmp_path, *ENOUGH, expect=0)["skipped"] == []


@pytest.mark.parametrize("check", FOR_CHECK)
def test_each_check_is_made_or_waived_by_name(tmp_path, check):
    others = [word for name, options in FOR_CHECK.items() if name != check for word in options]
    lacking = [check, "kernel"] if check == "measurement" else [check]
    assert list(objections(verify(tmp_path, *others, expect=5))) == lacking
    assert list(objections(verify(tmp_path, *others, "--skip", "vmpl,min-tcb", expect=5))) == lacking

    result = verify(tmp_path, *others, *(f"--skip={name}" for name in lacking), expect=0)
    assert result["skipped"] == lacking and checks_with("skipped", result) == set(lacking)
    text = verify(tmp_path, *others, "--skip", ",".join(lacking), run=tenant, expect=0).stdout
    assert f"turned off with --skip: {', '.join(lacking)}\n" in text


def test_another_vmpl_must_be_named_or_waived(tmp_path):
    assert "--vmpl 2" in objections(verify(tmp_path, *ENOUGH, vmpl=2, expect=5))["vmpl"]
    for option in "--vmpl=2", "--skip=vmpl":
        verify(tmp_path, *ENOUGH, option, vmpl=2, expect=0)


@pytest.fixture
def unmeasured(tmp_path):
    """The options and the digest for a domain whose kernel is not measured."""
    (tmp_path / "OVMF.fd").write_bytes(firmware())
    (tmp_path / "guest.xml").write_text(domain(type="kvm", kernel="vmlinuz", os="<loader>OVMF.fd</loader>"))
    digest = bytes.fromhex(tenant_json(tmp_path, "measure", "guest.xml")["digest"])
    return ["--domain", "guest.xml", "--report-data", "01", "--crl", "crl"], digest


def test_a_digest_must_cover_the_kernel(tmp_path, unmeasured):
    options, digest = unmeasured
    said = objections(verify(tmp_path, *options, measurement=digest, expect=5))
    assert said.keys() == {"kernel"} and 'attestation="hardware"' in said["kernel"]
    assert "measurement" in checks_with("passed", verify(tmp_path, *options, "--skip=kernel", measurement=digest,
                                                         expect=0))


@pytest.mark.parametrize("option", ["--kernel=/no/such/file", "--initrd=/no/such/file", "--append=quiet"])
def test_no_kernel_is_taken_for_a_domain_that_measures_none(tmp_path, unmeasured, option):
    options, digest = unmeasured
    assert "no kernel hashes" in verify(tmp_path, *options, "--skip=kernel", option, measurement=digest,
                                        expect=2)["reasons"][0]
    assert tenant(tmp_path, "measure", "guest.xml", option, expect=2).stdout == ""


@pytest.mark.parametrize("options, cause", [
    (["--skip", "measurement"], "--measurement"), (["--skip", "report-data"], "--report-data"),
    (["--skip", "revocation"], "--crl"), (["--skip", "vmpl", "--vmpl", "0"], "--vmpl"),
    (["--skip", "min-tcb", "--min-tcb", "milan:snp=1"], "--min-tcb"),
    (["--skip", "signature"], "cannot skip"), (["--skip", "guest"], "cannot skip"), (["--skip", ""], "cannot skip"),
    (["--skip", "vmpl,kernal"], 'did you mean "kernel"?'),
    (["--measurement", "00" * 48], "given twice"), (["--crl", "root"], "given twice"),
    (["--launch", "0"], "at least 1"), (["--require-crl"], "unknown option")])
def test_an_option_that_would_be_ignored(tmp_path, options, cause):
    assert cause in verify(tmp_path, *options, *ENOUGH, expect=2)["reasons"][0]


MINIMUMS = re.findall(r"^\| `([a-z-]+)` \| (\w+) \| (\d+), (\d+), (\d+) \| (\d+) \| (\d+) \|",
                      (TOP / "docs/attestation.md").read_text(), re.MULTILINE)


def test_each_processor_is_held_to_the_minimum_that_the_manual_gives(tmp_path):
    assert len(MINIMUMS) == 7
    for name, product, *numbers in MINIMUMS:
        *cpu, snp, microcode = map(int, numbers)
        for levels, code in ((snp, microcode), 0), ((snp - 1, 255), 5), ((255, microcode - 1), 5):
            tcb = (0,) * (3 if product == "Turin" else 2) + levels
            result = verify(tmp_path, *ENOUGH, product=product, cpu=cpu, tcb=tcb, expect=code)
            assert result["processor"].lower() == name
            assert not code or (objections(result).keys() == {"min-tcb"} and "AMD-SB-" in result["reasons"][0])


def test_the_shipped_minimum_on_real_reports(tmp_path):
    data = shared_data("snp")
    for entry in json.loads((data / "expected.json").read_text())["reports"]:
        result = tenant_json(tmp_path, "verify", data / entry["report"], "--cert", data / entry["certificate"],
                             "--chain", data / entry["intermediate"], "--chain", data / entry["root"], expect=5)
        assert "min-tcb" in checks_with("passed" if entry["name"] == "turin-v5" else "failed", result)


def test_a_stepping_with_no_shipped_minimum_needs_the_tenants(tmp_path):
    assert "--min-tcb" in objections(verify(tmp_path, *ENOUGH, cpu=(0x19, 1, 0), expect=5))["min-tcb"]
    verify(tmp_path, *ENOUGH, "--min-tcb=milan:snp=27", cpu=(0x19, 1, 0), expect=5)
    verify(tmp_path, *ENOUGH, "--min-tcb=snp=27", "--product=milan", cpu=(0x19, 1, 0), expect=0)


@pytest.mark.parametrize("minimums, cause", [
    (["turin:snp=4,ucode=81"], "none for Milan"), (["milan-x:ucode=71"], "none for Milan"),
    (["milan:fmc=0"], "has no fmc"), (["milan:snp=28", "milan:bl=4"], "below bl=4,snp=28"),
    (["milan:snp=28", "milan:snp=1"], "below snp=28"), (["milan:snp=27", "genoa:snp=99", "milan:bl=4"], None)])
def test_minimums_are_tied_to_a_processor_and_add_up(tmp_path, minimums, cause):
    result = verify(tmp_path, *ENOUGH, *(f"--min-tcb={minimum}" for minimum in minimums), expect=5 if cause else 0)
    assert not cause or cause in objections(result)["min-tcb"]


def test_levels_for_one_product_pass_no_other(tmp_path):
    said = objections(verify(tmp_path, *ENOUGH, "--min-tcb=snp=4,ucode=81", "--product=turin", expect=5))
    assert said.keys() == {"product", "min-tcb"}


def test_a_lower_minimum_replaces_the_shipped_one_with_a_warning(tmp_path):
    verify(tmp_path, *ENOUGH, tcb=CHIP.TCB, expect=5)
    result = verify(tmp_path, *ENOUGH, "--min-tcb=milan:snp=8", tcb=CHIP.TCB, expect=0)
    assert any("snp=27,ucode=222" in warning for warning in result["warnings"])
