# SPDX-License-Identifier: LGPL-2.1-or-later
"""The key service's client and its cache, against a server on loopback. Field report 16 is about these."""

import json
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from evidence import KeyService, SnpChip, checks_with, der, environment_for, pem, tenant_json
from harness import BIN, eventually, nsevctl, run, shared_data, write_json

CHIP = SnpChip()
CHAIN, CRL = "/vcek/v1/Milan/cert_chain", "/vcek/v1/Milan/crl"
ONLY_ORIGIN = "--skip=measurement,kernel,report-data,min-tcb"


def vcek_path(tcb=CHIP.TCB, product="Milan"):
    return "/vcek/v1/{}/{}?blSPL={}&teeSPL={}&snpSPL={}&ucodeSPL={}".format(product, CHIP.ID.hex(), *tcb)


@pytest.fixture
def kds(tmp_path):
    (tmp_path / "report").write_bytes(CHIP.report())
    (tmp_path / "root").write_bytes(pem(CHIP.root))
    with KeyService() as server:
        server.files = {CHAIN: pem(CHIP.intermediate, CHIP.root), vcek_path(): der(CHIP.vcek()), CRL: der(CHIP.crl())}
        yield server


def verify(tmp_path, kds, *arguments, **options):
    return tenant_json(tmp_path, "verify", "report", "--root", "root", ONLY_ORIGIN, *arguments, kds=kds, **options)


def test_real_reports_are_looked_up_as_amd_expects(tmp_path, kds):
    data = shared_data("snp")
    for entry in json.loads((data / "expected.json").read_text())["reports"]:
        signer, product = entry["signer"].lower(), entry["product"]
        arguments = ["verify", data / entry["report"], "--at", entry["verify_at_unix"], "--allow-debug", ONLY_ORIGIN,
                     "--skip=revocation,vmpl"]
        chain = data / f"ca/{product.lower()}/{signer}_cert_chain.pem"
        kds.files = {f"/{signer}/v1/{product}/cert_chain": chain.read_bytes(),
                     entry["kds_path"]: (data / entry["certificate"]).read_bytes()}
        if signer == "vlek":
            assert "only its cloud provider" in tenant_json(tmp_path, *arguments, kds=kds, expect=7)["reasons"][0]
            arguments += ["--cert", data / entry["certificate"]]
        assert tenant_json(tmp_path, *arguments, kds=kds)["product"] == product
        assert tenant_json(tmp_path, *arguments)["valid"]


def test_fifty_waiters_make_one_fetch_and_the_copy_lasts(tmp_path, kds):
    kds.open.clear()
    with ThreadPoolExecutor(50) as pool:
        waiters = [pool.submit(verify, tmp_path, kds, "--timeout", 200) for _ in range(50)]
        eventually(lambda: kds.requests)
        kds.open.set()
    assert all("revocation" in checks_with("passed", waiter.result()) for waiter in waiters)
    assert kds.requests == [CHAIN, vcek_path(), CRL]
    assert "revocation" in checks_with("passed", verify(tmp_path, None))
    assert (tmp_path / f"cache/nsev/kds/v1/vcek/Milan/{CHIP.ID.hex()}/bl=3,tee=0,snp=8,ucode=115").exists()


def test_the_address_is_a_setting(tmp_path, kds):
    """With a root of its own, nsevctl would not go to AMD's address even if it overlooked the setting."""
    def verify_with(url, expect):
        settings = write_json(tmp_path / "settings.json", kds={"url": url})
        return nsevctl("verify", tmp_path / "report", "--root", tmp_path / "root", "--settings", settings,
                       ONLY_ORIGIN, env=environment_for(tmp_path), expect=expect)

    assert "must begin with https://" in verify_with("file:///etc", 2).stderr
    verify_with(kds.url + "/", 0)
    assert kds.requests == [CHAIN, vcek_path(), CRL]


def test_offline_asks_nothing(tmp_path, kds):
    result = verify(tmp_path, kds, "--offline", expect=7)
    assert not result["valid"] and "--chain" in result["reasons"][0] and kds.requests == []


def test_a_short_refusal_is_waited_out(tmp_path, kds):
    kds.troubles = [(429, {"Retry-After": "1"}), (500, {})]
    assert verify(tmp_path, kds)["valid"]
    assert kds.requests == [CHAIN] * 3 + [vcek_path(), CRL]


def test_429_means_try_later_for_every_process(tmp_path, kds):
    kds.troubles = [(429, {"Retry-After": "900"})]
    for _ in range(3):
        result = verify(tmp_path, kds, expect=8)
        assert not result["valid"] and 300 < int(re.search(r"try again in (\d+) s", result["reasons"][0])[1]) <= 901
    assert kds.requests == [CHAIN]
    with KeyService() as mirror:
        mirror.files = kds.files
        assert verify(tmp_path, mirror)["valid"]


def test_the_back_off_grows(tmp_path, kds):
    kds.troubles = [(503, {})] * 9
    verify(tmp_path, kds, "--timeout", 6, expect=8)
    assert 1 <= len(kds.requests) <= 3  # after waits of 1 and 2 s; the next would be 4


def test_a_404_is_not_remembered(tmp_path, kds):
    kds.troubles = [(404, {})]
    assert "outages" in verify(tmp_path, kds, expect=7)["reasons"][0]
    assert verify(tmp_path, kds)["valid"]


def test_limits_on_time_and_size(tmp_path, kds):
    kds.open.clear()
    assert "timed out" in verify(tmp_path, kds, "--timeout", 1, expect=1)["reasons"][0]
    kds.open.set()
    kds.files[CHAIN] = bytes(1 << 20)
    assert "more than the limit" in verify(tmp_path, kds, expect=1)["reasons"][0]


def test_a_redirect_is_not_followed(tmp_path, kds):
    kds.troubles = [(302, {"Location": kds.url + CHAIN})]
    assert "answered 302" in verify(tmp_path, kds, expect=1)["reasons"][0]


def test_no_server(tmp_path, kds):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        kds.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "--chain" in verify(tmp_path, kds, expect=1)["reasons"][1]


@pytest.mark.parametrize("reply, code", [(b"<html>", 2), (der(CHIP.root), 7), (der(SnpChip().vcek()), 5)],
                         ids=["no certificate", "no VCEK", "another signer's"])
def test_a_bad_reply_is_not_kept(tmp_path, kds, reply, code):
    good, kds.files[vcek_path()] = kds.files[vcek_path()], reply
    assert not verify(tmp_path, kds, expect=code)["valid"]
    kds.files[vcek_path()] = good
    assert verify(tmp_path, kds)["valid"]


def test_the_root_is_never_taken_from_the_service(tmp_path, kds):
    assert checks_with("failed", tenant_json(tmp_path, "verify", "report", ONLY_ORIGIN, kds=kds, expect=5)) == {"root"}


def test_a_damaged_cache_is_mended(tmp_path, kds):
    verify(tmp_path, kds)
    for path in (tmp_path / "cache").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:100])
    assert verify(tmp_path, kds)["valid"] and len(kds.requests) == 6


def test_a_cache_that_cannot_be_written(tmp_path, kds):
    (tmp_path / "cache").write_text("in the way")
    assert any("cannot write to" in warning for warning in verify(tmp_path, kds)["warnings"])


def test_the_revocation_list_is_refreshed_daily(tmp_path, kds):
    verify(tmp_path, kds)
    os.utime(tmp_path / "cache/nsev/kds/v1/vcek/Milan/crl", (0, 0))
    del kds.files[CRL]
    assert "revocation" in checks_with("passed", verify(tmp_path, kds))
    kds.files[CRL] = der(CHIP.crl(revoked=[2]))
    assert checks_with("failed", verify(tmp_path, kds, expect=5)) == {"revocation"}


def test_no_revocation_list(tmp_path, kds):
    del kds.files[CRL]
    assert "revocation" in checks_with("skipped", verify(tmp_path, kds, "--skip=revocation"))
    assert CRL not in kds.requests
    result = verify(tmp_path, kds, expect=5)
    assert "revocation" in checks_with("not-made", result) and "404" in result["reasons"][0]


def test_a_new_tcb_retires_the_old_certificate(tmp_path, kds):
    """Field report 17: the key is the reported TCB's, whatever the current one is."""
    newer = (3, 0, 14, 115)
    kds.files[vcek_path(newer)] = der(CHIP.vcek(newer))

    def cached_after(**fields):
        (tmp_path / "report").write_bytes(CHIP.report(**fields))
        verify(tmp_path, kds)
        return [path.name for path in tmp_path.glob("cache/nsev/kds/v1/vcek/Milan/*/*")]

    assert cached_after(current=newer) == ["bl=3,tee=0,snp=8,ucode=115"]
    assert cached_after(tcb=newer) == ["bl=3,tee=0,snp=14,ucode=115"]
    assert len(cached_after()) == 2


def test_a_version_2_report_from_genoa(tmp_path, kds):
    (tmp_path / "report").write_bytes(CHIP.report(version=2))
    kds.files = {CHAIN: kds.files[CHAIN], "/vcek/v1/Genoa/cert_chain": kds.files[CHAIN],
                 "/vcek/v1/Genoa/crl": kds.files[CRL], vcek_path(product="Genoa"): der(CHIP.vcek(product="Genoa"))}
    assert verify(tmp_path, kds)["product"] == "Genoa"
    kds.requests.clear()
    assert verify(tmp_path, kds)["product"] == "Genoa" and kds.requests == []


def test_a_hidden_chip_id(tmp_path, kds):
    (tmp_path / "report").write_bytes(CHIP.report(chip=bytes(64)))
    assert "hides its chip id" in verify(tmp_path, kds, expect=7)["reasons"][0]
    (tmp_path / "cert").write_bytes(der(CHIP.vcek()))
    assert "chip" in checks_with("not-made", verify(tmp_path, kds, "--cert", "cert"))


def test_a_launch_cannot_wait_for_the_network():
    """Neither nsevd nor the hook has an HTTP client in it."""
    for program in "nsevd", "nsev-hook":
        assert b"curl_easy" not in (BIN / program).read_bytes()
    assert "libcrypto" not in run("readelf", "--dynamic", BIN / "nsev-hook").stdout
