# SPDX-License-Identifier: LGPL-2.1-or-later
"""XML that libvirt would take, and that would then fail in AppArmor, QEMU, the firmware or the guest's kernel."""

import json
import re
import struct
import xml.etree.ElementTree as ET
from base64 import b64encode
from pathlib import Path

import pytest

from evidence import firmware
from harness import Sandbox, domain, host, nsevctl, plan, render, run, write_json

OVMF = "/usr/share/ovmf/OVMF.fd"
UUID = "0d9c5a1e-7b52-4c0f-9a63-5e2f8d41b7c6"
SEV, ES, SNP = ALL = ["sev", "sev-es", "sev-snp"]


def fit_variants(xml, words):
    verdicts = {variant: plan(xml, "--variant", variant, expect=None) for variant in ALL}
    assert all(verdict["admitted"] or words in verdict["reasons"][0] for verdict in verdicts.values()), verdicts
    return [variant for variant in ALL if verdicts[variant]["admitted"]]


@pytest.mark.parametrize("on, variant", [("bare-metal", SEV), ("bare-metal", ES), ("bare-metal", SNP),
                                         ("kyutech-snp", SNP)])
def test_the_default_cpu_gets_rdrand_on_every_stack(on, variant):
    features = ET.fromstring(render(domain(), "--variant", variant, on=on)).findall("cpu/feature")
    assert [node.attrib for node in features] == [{"policy": "require", "name": "rdrand"}] * (variant != SEV)


@pytest.mark.parametrize("cpu, words, fit", [
    ("<model>Opteron_G5</model>", "<model> Opteron_G5 lacks RDRAND", [SEV]),
    ("<model>kvm64</model><feature policy='require' name='rdrand'/>", "", ALL),
    ("<model>EPYC</model><feature policy='disable' name='rdrand'/>", "<feature> turns rdrand off", [SEV])])
def test_an_owners_cpu_without_rdrand_is_refused(cpu, words, fit):
    assert fit_variants(domain(extra=f"<cpu>{cpu}</cpu>"), words) == fit


def ask_qemu(*commands):
    lines = run("qemu-system-x86_64", "-machine", "none", "-accel", "tcg", "-display", "none", "-qmp", "stdio",
                stdin="".join(map(json.dumps, [{"execute": "qmp_capabilities"}, *commands, {"execute": "quit"}])))
    return [answer["return"] for answer in map(json.loads, lines.stdout.splitlines()) if answer.get("return")]


def test_the_models_that_are_refused_are_those_to_which_qemu_gives_no_rdrand():
    models, = ask_qemu({"execute": "query-cpu-definitions"})
    names = [model["name"] for model in models if "alias-of" in model and model["name"] != "qemu64"]
    expansions = ask_qemu(*({"execute": "query-cpu-model-expansion",
                             "arguments": {"type": "static", "model": {"name": name}}} for name in names))
    assert len(names) == len(expansions) > 40
    for name, expansion in zip(names, expansions):
        verdict = plan(domain(extra=f"<cpu><model>{name}</model></cpu>"), expect=None)
        assert verdict["admitted"] == expansion["model"]["props"]["rdrand"], name


def apparmor_rules(xml):
    result = run("/usr/lib/libvirt/virt-aa-helper", "--dryrun", "--create", "--uuid", f"libvirt-{UUID}", stdin=xml,
                 expect=None)
    return result.stderr if result.returncode == 0 else None


@pytest.mark.parametrize("variant, snp_loader, loader", [
    (SNP, "rom", f"<loader type='rom'>{OVMF}</loader>"),
    (ES, "rom", f"<loader>{OVMF}</loader>"),
    (SNP, "pflash", f"<loader type='pflash' stateless='yes'>{OVMF}</loader>"),
    (SEV, "rom", f"<loader type='pflash'>{OVMF}</loader><nvram template='{OVMF}'>/var/lib/libvirt/vars.fd</nvram>")])
def test_an_owners_loader_passes_libvirts_apparmor_helper_once_rendered(tmp_path, variant, snp_loader, loader):
    """These are what the remedies for other loaders lead to."""
    xml = domain(uuid=UUID, type="kvm", os=loader)
    settings = write_json(tmp_path / "nsevd.json", firmware={"snp_loader": snp_loader})
    assert apparmor_rules(xml) is None
    assert f'"{OVMF}" rk,' in apparmor_rules(render(xml, "--variant", variant, "--settings", settings))


def test_a_writable_rom_is_refused():
    assert fit_variants(domain(os=f"<loader readonly='no'>{OVMF}</loader>"), "<loader readonly='no'>") == []


@pytest.mark.parametrize("request_, fit", [("attestation='hardware'", []), ("", ALL)])
def test_a_shim_may_not_come_before_a_measured_kernel(tmp_path, request_, fit):
    (tmp_path / "image").write_bytes(firmware(size=1 << 20))
    xml = domain(request=request_, kernel="/k", os=f"<loader>{tmp_path}/image</loader><shim>/shim.efi</shim>")
    assert fit_variants(xml, "<shim> is never measured") == fit


def without_snp_metadata(image):
    return image.replace(bytes.fromhex("666588dc4a989847"), bytes(8))


@pytest.mark.parametrize("image, request_, words, fit", [
    (lambda: Path(OVMF).read_bytes(), "", "", ALL),
    (lambda: Path(OVMF).read_bytes(), "attestation='hardware'", "no room for kernel hashes", []),
    (lambda: firmware(size=1 << 20), "attestation='hardware'", "", ALL),
    (lambda: Path("/usr/share/seabios/bios.bin").read_bytes(), "", "cannot boot an", []),
    (lambda: without_snp_metadata(firmware()), "", "cannot boot an sev-snp guest", [SEV, ES]),
    (lambda: Path(OVMF).read_bytes()[:65536], "", "cannot boot an", [SEV]),
    (lambda: firmware()[1:], "", "is damaged", []),
    (lambda: firmware().replace(b"ASEV", b"VESA"), "", "is damaged", []),
], ids=["ovmf", "ovmf-measured", "measured", "seabios", "before-snp", "before-es", "truncated", "damaged"])
def test_the_firmware_must_be_able_to_boot_the_variant(tmp_path, image, request_, words, fit):
    (tmp_path / "image").write_bytes(image())
    xml = domain(request=request_, kernel="/k", os=f"<loader>{tmp_path}/image</loader>")
    assert fit_variants(xml, words) == fit


def security(fields, type="sev-snp", policy=0x30000):
    inner = "".join(f"<{name}>{b64encode(value).decode() if isinstance(value, bytes) else value}</{name}>"
                    for name, value in fields.items())
    return f"<launchSecurity type='{type}'><policy>{policy:#x}</policy>{inner}</launchSecurity>"


def id_block(digest=bytes(48), version=1, policy=0x30000):
    return {"idBlock": struct.pack("<48s32xIIQ", digest, version, 0, policy), "idAuth": bytes(4096)}


@pytest.mark.parametrize("fields, words", [
    ({"hostData": bytes(31)}, "<hostData> holds 31 bytes; give it 32"),
    ({"hostData": "00" * 32}, "<hostData> holds 48 bytes"),
    ({"hostData": "A" * 43}, "<hostData> is not base64"),
    ({"hostData": ""}, "<hostData> holds 0 bytes"),
    ({"guestVisibleWorkarounds": bytes(8)}, "holds 8 bytes; give it 16"),
    ({**id_block(), "idBlock": bytes(48)}, "<idBlock> holds 48 bytes; give it 96"),
    ({**id_block(), "idAuth": bytes(4097)}, "<idAuth> holds 4097 bytes"),
    ({"idBlock": id_block()["idBlock"]}, "<idBlock> is of no use without <idAuth>"),
    ({"session": bytes(128)}, "<session> belongs to <launchSecurity type='sev'>"),
    (id_block(version=2), "not of version 1"),
    (id_block(policy=0x30001), "signed for policy 0x30001, but <policy> is 0x30000"),
])
@pytest.mark.parametrize("on", ["bare-metal", "kyutech-snp"])
def test_each_snp_field_is_checked(on, fields, words):
    reason, = plan(domain(extra=security(fields)), on=on, expect=3)["reasons"]
    assert words in reason


@pytest.mark.parametrize("fields, words", [
    ({"dhCert": bytes(2084), "session": bytes(128)}, None),
    ({"dhCert": bytes(2083), "session": bytes(128)}, "<dhCert> holds 2083 bytes"),
    ({"dhCert": bytes(2084), "session": bytes(127)}, "<session> holds 127 bytes"),
    ({"dhCert": bytes(2084)}, "without <session>"), ({"hostData": bytes(32)}, "libvirt would drop it")])
def test_each_sev_field_is_checked(fields, words):
    verdict = plan(domain(extra=security(fields, "sev", 0x7)), expect=3 if words else 0)
    assert not words or words in verdict["reasons"][0]


def test_indented_base64_reaches_qemu_in_a_form_that_it_takes():
    def qemu_refuses(text):
        return "base64" in run("qemu-system-x86_64", "-object", json.dumps({
            "qom-type": "sev-snp-guest", "id": "s", "reduced-phys-bits": 1, "host-data": text}), "-machine", "none",
            "-display", "none", "-monitor", "stdio", stdin="quit\n", expect=None).stderr.lower()

    indented = f"\n      {'A' * 20}\n      {'A' * 23}=\n    "
    rendered = ET.fromstring(render(domain(extra=security({"hostData": indented}))))
    assert qemu_refuses(indented) and not qemu_refuses(rendered.findtext("launchSecurity/hostData"))


def test_nsevd_holds_its_own_firmware_and_an_id_blocks_digest_to_the_domain(tmp_path):
    def guest(vcpus, extra=""):
        return domain(request="variant='sev-snp'", vcpu=f"<vcpu>{vcpus}</vcpu>",
                      extra=f"<cpu><model>EPYC-Genoa</model></cpu>{extra}")

    digest = json.loads(nsevctl("measure", "-", "--json", "--firmware", OVMF, stdin=guest(2)).stdout)["digest"]
    signed = security(id_block(bytes.fromhex(digest)))
    assert "this machine's firmware" in " ".join(plan(guest(3, signed))["warnings"])

    with Sandbox(tmp_path / "sandbox") as sandbox:
        sandbox.restart_nsevd("--host-facts", host("bare-metal"), "--state-dir", tmp_path / "real", "--settings",
                              write_json(tmp_path / "nsevd.json", firmware={"measured": OVMF}))
        assert sandbox.json("plan", "-", stdin=guest(2, signed))["admitted"]
        assert "another firmware, CPU model or number of vCPUs" in \
            sandbox.json("plan", "-", stdin=guest(3, signed), expect=3)["reasons"][0]
        reason = sandbox.json("plan", "-", stdin=domain(request="attestation='hardware'", kernel="/k"),
                              expect=3)["reasons"][0]
        assert re.search("no room for kernel hashes.*correct firmware.measured", reason)


@pytest.mark.parametrize("machine, admitted", [("ubuntu-q35", True), ("ubuntu", True), ("pc-q35-noble", True),
                                               ("pc-q35-rhel9.6.0", True), ("microvm", False), ("isapc", False)])
def test_distributions_names_for_the_pc_machines_are_known(machine, admitted):
    assert plan(domain().replace("'q35'", f"'{machine}'"), expect=None)["admitted"] == admitted


@pytest.mark.parametrize("element, twice", [
    ("<hugepages/>", True), ("<allocation mode='immediate'/>", True),
    ("<allocation mode='ondemand'/>", False), ("<source type='memfd'/>", False)])
def test_an_snp_guest_whose_shared_memory_is_filled_is_charged_twice(element, twice):
    xml = domain(kernel="/k", extra=f"<memoryBacking>{element}</memoryBacking>")
    snp, es = (plan(xml, "--variant", variant) for variant in (SNP, ES))
    assert (snp["charges"]["memory-virtualization"], snp["charges"]["rmp"]) == (128 * (1 + twice) + 256, 128)
    assert [f"<{ET.fromstring(element).tag}> fills" in warning for warning in snp["warnings"]] == [True] * twice
    assert (es["charges"]["memory-virtualization"], es["warnings"]) == (128 + 256, [])


@pytest.mark.parametrize("elements, variant, admitted", [
    ("<locked/>", SNP, False), ("<allocation mode='immediate'/><locked/>", SNP, False),
    ("<hugepages/><locked/>", SNP, True), ("<locked/>", ES, True)])
def test_an_snp_guests_memory_is_locked_only_on_huge_pages(elements, variant, admitted):
    xml = domain(kernel="/k", extra=f"<memoryBacking>{elements}</memoryBacking>")
    result = plan(xml, "--variant", variant, expect=0 if admitted else 3)
    assert admitted or "<locked> keeps QEMU from freeing" in result["reasons"][0]


def test_the_lock_that_rendering_added_for_es_is_not_charged_under_snp():
    assert plan(render(domain(), "--variant", ES), "--variant", SNP)["charges"]["memory-virtualization"] == 128 + 256
