# SPDX-License-Identifier: LGPL-2.1-or-later
"""nsevctl verify, on reports from real hardware and on made-up ones with one fault each."""

import base64
import hashlib
import json
import struct
import textwrap
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from evidence import (DAY, NOW, SnpChip, certificate_table, checks_with, der, firmware, pem, skip_the_rest, tenant,
                      tenant_json)
from harness import domain, render, shared_data, write_json

CHIP = SnpChip()
WEAK_KEY = rsa.generate_private_key(65537, 1024)


@pytest.fixture(scope="module")
def real():
    return json.loads((shared_data("snp") / "expected.json").read_text())


def verify_real(tmp_path, entry, *arguments, **options):
    data = shared_data("snp")
    return tenant_json(tmp_path, "verify", data / entry["report"], "--cert", data / entry["certificate"],
                       "--chain", data / entry["intermediate"], "--chain", data / entry["root"],
                       "--at", entry["verify_at_unix"], *skip_the_rest(*arguments), *["--vmpl=1"] * entry["vmpl"],
                       **options)


def named(real, name):
    return next(entry for entry in real["reports"] if entry["name"] == name)


def test_every_real_report(real, tmp_path):
    assert len(real["reports"]) == 7
    for entry in real["reports"]:
        if entry["debug_allowed"]:
            assert checks_with("failed", verify_real(tmp_path, entry, expect=5)) == {"policy"}
        result = verify_real(tmp_path, entry, "--measurement", entry["measurement"], "--report-data",
                             entry["report_data"], *["--allow-debug"] * entry["debug_allowed"])
        assert result["valid"] and result["amd_root"]
        for key in ("measurement", "product", "signer", "version", "policy", "vmpl", "chip_id", "host_data",
                    "guest_svn", "report_id", "id_key_digest", "author_key_digest", "family_id", "image_id",
                    "platform_info"):
            assert result[key] == entry[key], (entry["name"], key)
        for when in "launch", "current":
            assert result.get(f"{when}_mitigations") == (entry[f"{when}_mit_vector"] if entry["version"] > 4 else None)
        for key in "reported_tcb", "current_tcb", "committed_tcb", "launch_tcb":
            assert {**result[key], "raw": entry[key]["raw"]} == entry[key]


def test_every_mismatched_pair(real, tmp_path):
    assert len(real["mismatched_pairs"]) == 6
    for pair in real["mismatched_pairs"]:
        entry = next(entry for entry in real["reports"] if entry["certificate"] == pair["certificate"])
        result = verify_real(tmp_path, {**entry, **pair}, expect=5)
        assert not result["valid"] and result["error"] == "org.nsev.Error.Unverified"
        assert ("signature" if "report" in pair else "chain") in checks_with("failed", result)


def test_real_revocation_lists(real, tmp_path):
    milan, genoa = real["crls"]
    for name, own, other in ("milan-v3", milan, genoa), ("genoa-v3", genoa, milan):
        def revocation(crl, at, expect):
            result = verify_real(tmp_path, {**named(real, name), "verify_at_unix": at}, "--crl",
                                 shared_data("snp") / crl["file"], expect=expect)
            return next(check["detail"] for check in result["checks"] if check["name"] == "revocation")

        assert "is not on the list" in revocation(own, own["verify_at_unix"], 0)
        assert "out of date" in revocation(own, own["verify_at_unix"] + 60 * 86400, 5)
        assert "not signed by" in revocation(other, other["verify_at_unix"], 5)


def test_an_expired_vlek(real, tmp_path):
    result = verify_real(tmp_path, {**named(real, "milan-v3-vlek"), "verify_at_unix": 1770000000}, expect=5)
    assert checks_with("failed", result) == {"validity"}


def test_current_and_reported_tcb_differ(real, tmp_path):
    """Field report 17: both are shown, and it is only a warning."""
    warning, aliases = verify_real(tmp_path, named(real, "milan-v2-idblock"))["warnings"]
    assert "aliases" in aliases
    assert "current TCB is bl=3,tee=0,snp=8,ucode=206" in warning and "TCB bl=3,tee=0,snp=8,ucode=115" in warning


def test_another_root_takes_the_place_of_amds(real, tmp_path):
    (tmp_path / "root").write_bytes(pem(CHIP.root))
    result = verify_real(tmp_path, named(real, "milan-v3"), "--root", "root", expect=5)
    assert checks_with("failed", result) == {"chain", "validity"} and not result["amd_root"]


def verify(tmp_path, *arguments, skip=True, expect=0, **replaced):
    """`replaced` gives the contents of files other than the good ones."""
    files = {"report": CHIP.report(), "cert": der(CHIP.vcek()), "chain": pem(CHIP.intermediate, CHIP.root),
             "crl": der(CHIP.crl()), "root": pem(CHIP.root), **replaced}
    for name, contents in files.items():
        if contents is not None:
            (tmp_path / name).write_bytes(contents)
            arguments += (name,) if name == "report" else (f"--{name}", name)
    return tenant_json(tmp_path, "verify", *(skip_the_rest(*arguments) if skip else arguments), expect=expect)


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_it_says_what_was_not_checked(tmp_path, version):
    result = verify(tmp_path, report=CHIP.report(version), crl=None)
    assert result["valid"] and result["product"] == "Milan" and result["version"] == version
    assert checks_with("skipped", result) == {"revocation", "min-tcb", "report-data", "measurement", "kernel"}
    assert checks_with("not-made", result) == {"product", "signer", "mitigations", "platform-info", "host-data",
                                               "id-block", "launch"}
    assert any("disks" in line for line in result["not_measured"])


def test_a_root_that_is_not_amds(tmp_path):
    assert checks_with("failed", verify(tmp_path, root=None, expect=5)) == {"root"}
    result = verify(tmp_path)
    assert not result["amd_root"] and "not AMD's" in result["warnings"][0]
    text = tenant(tmp_path, "verify", "report", *skip_the_rest("--cert=cert", "--chain=chain", "--root=root")).stdout
    assert text.endswith("is valid under a root that is not AMD's, but what the guest runs was not checked.\n")


@pytest.mark.parametrize("check, arguments, files", [
    ("signature", [], {"report": SnpChip().report()}),
    ("signature", [], {"report": CHIP.report(key_info=2)}),
    ("signature", [], {"report": CHIP.report(key_info=4)}),
    ("signature", [], {"report": CHIP.report(key_info=7 << 2)}),
    ("signature", [], {"report": CHIP.report()[:-1] + b"x"}),
    ("chain", [], {"cert": der(CHIP.vcek(issuer_key=CHIP.root_key))}),
    ("chain", [], {"chain": pem(CHIP.issue("Any signer", CHIP.signing_key, "Any root", CHIP.signing_key, 2))}),
    ("chain", [], {"cert": der(CHIP.vcek(issuer="Any root", issuer_key=CHIP.root_key))}),
    ("chain", [], {"root": pem(CHIP.issue("Any root", CHIP.root_key, "Any root", CHIP.root_key, 1, path_length=0))}),
    ("chain", [], {"cert": der(CHIP.vcek(issuer_key=WEAK_KEY)),
                   "chain": pem(CHIP.issue("Any signer", WEAK_KEY, "Any root", CHIP.root_key, 2))}),
    ("validity", ["--at", "1000000000"], {}),
    ("revocation", [], {"crl": der(CHIP.crl(revoked=[2]))}),
    ("revocation", [], {"crl": der(CHIP.crl(until=NOW - DAY))}),
    ("revocation", [], {"crl": der(CHIP.crl(key=CHIP.signing_key))}),
    ("chip", [], {"cert": der(CHIP.vcek(chip=b"x" * 64))}),
    ("chip", [], {"cert": der(CHIP.vcek(chip=CHIP.ID[:8]))}),
    ("chip", [], {"cert": der(CHIP.vcek(product="Genoa"))}),
    ("tcb", [], {"cert": der(CHIP.vcek(tcb=(3, 0, 7, 115)))}),
    ("min-tcb", ["--min-tcb", "milan:bl=2,snp=9"], {}),
    ("min-tcb", ["--min-tcb", "milan:snp=8"], {"report": CHIP.report(launch=(3, 0, 7, 115))}),
    ("vmpl", [], {"report": CHIP.report(vmpl=0xffffffff)}),
    ("vmpl", ["--skip", "vmpl"], {"report": CHIP.report(vmpl=0xffffffff)}),
    ("vmpl", [], {"report": CHIP.report(vmpl=1)}),
    ("vmpl", ["--vmpl", "1"], {}),
    ("product", ["--product", "genoa,turin"], {}),
    ("product", ["--product", "genoa"], {"report": CHIP.report(2)}),
    ("signer", ["--signer", "vlek"], {}),
    ("mitigations", ["--mitigations", "milan:0x2"], {"report": CHIP.report(4, mitigations=(2, 2))}),
    ("mitigations", ["--mitigations", "milan:0x6"], {"report": CHIP.report(5, mitigations=(3, 7))}),
    ("mitigations", ["--mitigations", "milan:0x6"], {"report": CHIP.report(5, mitigations=(7, 3))}),
    ("mitigations", ["--mitigations=milan:4", "--mitigations=milan:2"], {"report": CHIP.report(5, mitigations=(3, 3))}),
    ("mitigations", ["--mitigations", "turin:0x1"], {"report": CHIP.report(5, mitigations=(1, 1))}),
    ("platform-info", ["--platform-info", "alias-check"], {"report": CHIP.report(platform_info=0xdf)}),
    ("platform-info", ["--platform-info=no-smt", "--platform-info=ecc"], {"report": CHIP.report(platform_info=5)}),
    ("id-block", ["--id-key", "01" * 48], {}),
    ("id-block", ["--author-key", "01" * 48], {"report": CHIP.report(id_key=b"\1" * 48)}),
    ("id-block", ["--id-key", "01" * 48, "--family-id", "46"], {"report": CHIP.report(id_key=b"\1" * 48, image=b"F")}),
    ("id-block", ["--id-key", "01" * 48, "--image-id", "46"], {"report": CHIP.report(id_key=b"\1" * 48, family=b"F")}),
    ("id-block", ["--id-key", "01" * 48, "--min-guest-svn", "8"], {"report": CHIP.report(id_key=b"\1" * 48, svn=7)}),
    ("policy", [], {"report": CHIP.report(policy=0xb0000)}),
    ("policy", ["--allow-debug"], {"report": CHIP.report(policy=0x70000)}),
    ("report-data", ["--report-data", "0102"], {"report": CHIP.report(data=b"\1\2\3")}),
    ("host-data", ["--host-data", "01"], {}),
    ("measurement", ["--measurement", "00" * 47 + "01"], {}),
    ("launch", [], {"record": b'{"format": 1, "launch": 1, "void": true}'}),
    ("launch", ["--launch", "1"], {"record": b'{"format": 1, "launch": 2}'}),
])
def test_one_fault_fails_one_check(tmp_path, check, arguments, files):
    result = verify(tmp_path, *arguments, expect=5, **files)
    assert checks_with("failed", result) == {check} and not result["valid"]


def test_every_check_can_pass(tmp_path):
    report = CHIP.report(5, data=b"\1\2", measurement=b"\xab" * 48, platform_info=0x24, mitigations=(0xb, 0xf), svn=7,
                         family=b"F", image=b"I", id_key=b"\1" * 48, author_key=b"\2" * 48)
    options = ["--min-tcb", "bl=3, ucode=100", "--product", "milan", "--vmpl", "0", "--report-data", "0x0102",
               "--host-data", "00", "--measurement", "AB" * 48, "--launch", "2", "--signer", "vcek", "--mitigations",
               "0xa", "--platform-info", "no-smt,ecc,alias-check", "--id-key", "01" * 48, "--author-key", "02" * 48,
               "--family-id", "46", "--image-id", "49", "--min-guest-svn", "6"]
    result = verify(tmp_path, *options, skip=False, crl=pem(CHIP.crl(revoked=[9])), report=report,
                    record=b'{"format": 1, "launch": 2}')
    assert {check["result"] for check in result["checks"]} == {"passed"} and result["skipped"] == []
    assert result["platform_features"] == ["ecc", "alias-check"]

    text = tenant(tmp_path, "verify", "report", *options, "--cert=cert", "--chain=chain", "--root=root", "--crl=crl",
                  "--record=record").stdout
    for shown in "0x24: ecc, alias-check", "0xb at launch, 0xf now", "01" * 48, "02" * 48, "46" + "00" * 15, "SVN 7":
        assert shown in text.split("\n\n")[0]


def test_a_certificate_table(tmp_path):
    table = certificate_table(other=b"?", vcek=der(CHIP.vcek()), ask=pem(CHIP.intermediate), crl=der(CHIP.crl()))
    result = verify(tmp_path, "--skip=measurement,kernel,report-data,min-tcb", skip=False,
                    cert=table.ljust(8192, b"\0"), chain=None, crl=None)
    assert "revocation" in checks_with("passed", result)
    (tmp_path / "later").write_bytes(der(CHIP.crl(revoked=[2])))
    assert checks_with("failed", verify(tmp_path, "--crl", "later", cert=table, crl=None, expect=5)) == {"revocation"}
    assert "table is truncated" in verify(tmp_path, cert=table[:-1], expect=2)["reasons"][0]
    assert "not in the cache" in verify(tmp_path, cert=bytes(4096), expect=7)["reasons"][0]


@pytest.mark.parametrize("wrap", [
    lambda report: struct.pack("<II24x", 0, len(report)) + report,
    lambda report: (struct.pack("<II24x", 0, len(report)) + report).ljust(4000, b"\0"),
    lambda report: b"HCLA\1".ljust(32, b"\0") + report + b'{"keys": []}',
    lambda report: report + bytes(4096)], ids=["message", "ioctl", "azure", "empty table"])
def test_a_report_in_a_wrapping(tmp_path, wrap):
    report = CHIP.report(measurement=b"\1" * 48)
    assert verify(tmp_path, report=wrap(report))["measurement"] == "01" * 48
    assert checks_with("failed", verify(tmp_path, report=wrap(report.replace(b"\1" * 48, b"\2" * 48)), expect=5)) == \
        {"signature"}
    verify(tmp_path, report=wrap(report)[:1183], expect=2)


def test_a_report_with_its_certificates(tmp_path):
    def with_table(vcek):
        return CHIP.report() + certificate_table(vcek=vcek, ask=der(CHIP.intermediate), ark=der(CHIP.root))

    good = {"report": with_table(der(CHIP.vcek())), "cert": None, "chain": None}
    assert verify(tmp_path, **good)["valid"]
    assert checks_with("failed", verify(tmp_path, **good, root=None, expect=5)) == {"root"}
    verify(tmp_path, report=with_table(b"\0rubbish"), cert=None, expect=2)
    assert verify(tmp_path, report=with_table(b"\0rubbish"))["valid"]


def test_real_reports_in_wrappings(tmp_path):
    wrapped = shared_data("snp") / "wrapped"

    def passed(name, offset, *arguments):
        result = tenant_json(tmp_path, "verify", wrapped / name, *skip_the_rest(*arguments), expect=None)
        assert result["measurement"] == (wrapped / name).read_bytes()[offset + 0x90:offset + 0xc0].hex()
        return checks_with("passed", result)

    assert "signature" in passed("azure-hcl.bin", 32, "--cert", wrapped / "azure-vcek.pem")
    assert "signature" not in passed("ioctl-response.bin", 32)
    assert {"signature", "chain", "root"} <= passed("report-and-table.bin", 0)


def test_only_a_certificate_tells_the_processor_of_a_version_2_report(tmp_path):
    result = verify(tmp_path, report=CHIP.report(2), cert=None, expect=7)
    assert result["product"] == "unknown" and result["reported_tcb"] == {}


@pytest.mark.parametrize("model, product", [(0x50, "Venice"), (0xe0, "unknown")])
def test_the_advice_for_a_later_processor_works(tmp_path, model, product):
    report = CHIP.report(5, cpu=(0x1a, model, 0))
    result = verify(tmp_path, report=report, cert=None, chain=None, root=None, crl=None, expect=7)
    assert result["product"] == product and result["reported_tcb"] == {}
    assert "upgrade nsev, or give --cert, --chain, --root and --crl" in result["reasons"][0]
    assert "tcb" in checks_with("not-made", verify(tmp_path, report=report, cert=der(CHIP.vcek(product=product))))


@pytest.mark.parametrize("encode", [
    lambda data: data.hex().encode(),
    lambda data: ("0x" + data.hex().upper() + "\n").encode(),
    lambda data: "\r\n".join(textwrap.wrap(data.hex(" "), 60)).encode("utf-8-sig"),
    lambda data: (data.hex(":") + "\r\n").encode("utf-16"),
    base64.b64encode,
    lambda data: base64.encodebytes(data).replace(b"\n", b"\r\n"),
    lambda data: base64.urlsafe_b64encode(data).rstrip(b"="),
])
def test_files_as_people_save_them(tmp_path, encode):
    files = {"report": CHIP.report(), "cert": der(CHIP.vcek())}
    chain = b"\xef\xbb\xbfsubject=x\n" + pem(CHIP.root, CHIP.intermediate).replace(b"\n", b"\r\n  ")
    encoded, at = {name: encode(data) for name, data in files.items()}, ("--at", int(time.time()))
    assert verify(tmp_path, *at, chain=chain, **encoded) == verify(tmp_path, *at, **files)


@pytest.mark.parametrize("cause, arguments, files", [
    ("report: truncated: it has 1183 bytes", [], {"report": CHIP.report()[:-1]}),
    ("report: oversized: it has 1185 bytes", [], {"report": CHIP.report() + b"\0"}),
    ("larger than the limit", [], {"report": bytes(2 << 20)}),
    ("unknown report version 1;", [], {"report": CHIP.report(1)}),
    ("unknown report version 6;", [], {"report": CHIP.report(6)}),
    ("the file is empty", [], {"report": b""}),
    ("odd number", [], {"report": CHIP.report().hex().encode()[:-1]}),
    ("report:2: ", [], {"report": b"AAAA\n<html>"}),
    ("cert: truncated", [], {"cert": der(CHIP.vcek())[:-1]}),
    ("cert: oversized", [], {"cert": der(CHIP.vcek()) + b"\0"}),
    ("unknown certificate version", [], {"cert": der(CHIP.vcek()).replace(b"\xa0\3\2\1\2", b"\xa0\3\2\1\7")}),
    ("no certificate", [], {"cert": CHIP.report()}),
    ("no VCEK or VLEK", [], {"cert": der(CHIP.root)}),
    ("PEM block has no end", [], {"chain": pem(CHIP.intermediate, CHIP.root)[:-40]}),
    ("more than 16", [], {"chain": pem(CHIP.root) * 17}),
    ("no revocation list", [], {"crl": der(CHIP.root)}),
    ("--measurement has 64 hexadecimal digits; give 96", ["--measurement", "00" * 32], {}),
    ("--measurement has 0", ["--measurement", ""], {}),
    ("--report-data has 0", ["--report-data", ""], {}),
    ("not hexadecimal", ["--report-data", "nonce"], {}),
    ("give either it or them", ["--measurement", "00" * 48, "--domain", "x.xml"], {}),
    ('did you mean "ucode"?', ["--min-tcb", "milan:ucod=1"], {}),
    ("as in bl=3", ["--min-tcb", "milan:8"], {}),
    ("as in milan:snp=8", ["--min-tcb", "snp=8"], {}),
    ("as in milan:snp=8", ["--min-tcb", "snp=8", "--product", "milan,genoa"], {}),
    ("as in milan:0x2", ["--mitigations", "0x2"], {}),
    ('did you mean "Genoa-X"?', ["--min-tcb", "genoa_x:snp=8"], {}),
    ("--product does not allow", ["--min-tcb", "turin:snp=8", "--product", "milan"], {}),
    ('did you mean "Genoa"?', ["--product", "milan,genao"], {}),
    ("hexadecimal mask", ["--mitigations", "milan:0"], {}),
    ('did you mean "alias-check"?', ["--platform-info", "alias-chek"], {}),
    ("both on and off", ["--platform-info", "smt,no-smt"], {}),
    ("add --id-key or --author-key", ["--image-id", "01"], {}),
    ("no ID block", ["--id-key", "00" * 48], {}),
    ("--signer", ["--signer", "none"], {}),
    ('"void" must be true or false', [], {"record": b'{"format": 1, "launch": 1.0, "void": "true"}'}),
    ("add --record", ["--launch", "1"], {}),
])
def test_bad_input(tmp_path, cause, arguments, files):
    result = verify(tmp_path, *arguments, expect=2, **files)
    assert cause in result["reasons"][0] and not result["valid"]


@pytest.fixture
def launch(tmp_path):
    """Verifies against guest.xml a launch whose digest was made with the given options, and gives the result."""
    for name, contents in {"OVMF.fd": firmware(), "vmlinuz": b"kernel", "initrd": b"initrd"}.items():
        (tmp_path / name).write_bytes(contents)
    (tmp_path / "guest.xml").write_text(domain(
        request="attestation='hardware'", type="kvm", kernel="vmlinuz", extra="<cpu><model>EPYC-Milan</model></cpu>",
        os="<loader>OVMF.fd</loader><initrd>initrd</initrd><cmdline>quiet</cmdline>"))

    def verify_launch(*changes, expect, record=None, **fields):
        launched = tenant_json(tmp_path, "measure", "guest.xml", *changes)
        write_json(tmp_path / "record", launch=1, inputs=launched["inputs"])
        return verify(tmp_path, "--domain", "guest.xml", *["--record", "record"] * bool(record), expect=expect,
                      report=CHIP.report(measurement=bytes.fromhex(launched["digest"]), **fields))
    return verify_launch


def test_a_domain_gives_measurement_policy_and_host_data(launch):
    assert {"measurement", "kernel", "policy", "host-data"} <= checks_with("passed", launch(expect=0))
    assert checks_with("failed", launch(expect=5, policy=0x130000, host_data=b"x")) == {"policy", "host-data"}


def test_a_mismatch_names_the_input(launch):
    assert "nsevctl launch show" in launch("--append", "init=/bin/sh", expect=5)["reasons"][0]
    assert launch("--append", "init=/bin/sh", record=True, expect=5)["reasons"][1:] == [
        'the command line differs: expected "quiet", but the host launched "init=/bin/sh"']


def test_debug_swap_is_named_without_a_record(launch):
    """Field report 15."""
    difference, = launch("--guest-features", "0x21", expect=5)["differences"]
    assert "DebugSwap on" in difference and "--guest-features 0x21" in difference


ID_KEY, AUTHOR_KEY = (bytes([2, 0, 0, 0, fill]).ljust(0x404, b"\0") for fill in (1, 2))
ID_BLOCK = base64.b64encode(struct.pack("<48s16s16sIIQ", b"", b"family", b"image", 1, 7, 0x30000)).decode()
ID_AUTH = base64.b64encode((bytes(0x240) + ID_KEY).ljust(0x880, b"\0") + AUTHOR_KEY).decode()
AS_SIGNED = {"family": b"family", "image": b"image", "svn": 7, "id_key": hashlib.sha384(ID_KEY).digest(),
             "author_key": hashlib.sha384(AUTHOR_KEY).digest(), "key_info": 5}
ID_ELEMENT = f"""<launchSecurity type='sev-snp' authorKey='yes' vcek='no'><policy>0x30000</policy>
                 <idBlock>{ID_BLOCK}</idBlock><idAuth>{ID_AUTH}</idAuth></launchSecurity>"""
ID_ARGUMENT = ("<qemu:commandline><qemu:arg value='-object'/><qemu:arg value='sev-snp-guest,id=s,"
               f"id-block={ID_BLOCK},id-auth={ID_AUTH},author-key-enabled=on,vcek-disabled=on'/></qemu:commandline>")


@pytest.mark.parametrize("form", ["element", "rendered as arguments", "own arguments"])
def test_a_domains_id_block_and_signer_are_expected(tmp_path, form):
    (tmp_path / "OVMF.fd").write_bytes(firmware())
    xml = domain(request=None if form == "own arguments" else "", type="kvm", extra="<cpu><model>EPYC-v4</model></cpu>"
                 + (ID_ARGUMENT if form == "own arguments" else ID_ELEMENT))
    (tmp_path / "guest.xml").write_text(render(xml, on="kyutech-snp") if form == "rendered as arguments" else xml)
    digest = bytes.fromhex(tenant_json(tmp_path, "measure", "guest.xml", "--firmware", "OVMF.fd")["digest"])

    def failures(expect=5, chip=None, **changes):
        return checks_with("failed", verify(
            tmp_path, "--domain", "guest.xml", "--firmware", "OVMF.fd", "--skip", "kernel", expect=expect,
            cert=der(CHIP.vcek(chip=chip)), report=CHIP.report(measurement=digest, **{**AS_SIGNED, **changes})))

    assert failures(expect=0) == set()
    for change in {"family": b"x"}, {"image": b"x"}, {"svn": 8}, {"id_key": b""}, {"author_key": b""}:
        assert failures(**change) == {"id-block"}
    assert failures(chip=CHIP.ID, key_info=1) == {"signer"}
