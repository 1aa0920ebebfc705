# SPDX-License-Identifier: LGPL-2.1-or-later
"""nsevctl measure."""

import hashlib
import json
import lzma
import struct
import uuid

import pytest

from evidence import firmware, tenant, tenant_json
from harness import domain, render, run, shared_data, write_json

MILAN = "<cpu mode='custom'><model fallback='forbid'>EPYC-Milan-v2</model></cpu>"
BOOT = ["--kernel", "vmlinuz", "--initrd", "initrd", "--append", "quiet a=b"]


@pytest.fixture
def files(tmp_path):
    for name, contents in {"measured.fd": firmware(), "plain.fd": firmware(0x91, kernel_hashes=False),
                           "vmlinuz": b"a kernel", "initrd": b"an initrd"}.items():
        (tmp_path / name).write_bytes(contents)
    write_json(tmp_path / "settings.json",
               firmware={"default": str(tmp_path / "plain.fd"), "measured": str(tmp_path / "measured.fd")})
    return tmp_path


def guest(request="attestation='hardware'", cpu=MILAN, os="", extra="", vcpu="<vcpu>3</vcpu>"):
    return domain(request=request, type="kvm", vcpu=vcpu, kernel="vmlinuz", extra=cpu + extra,
                  os="<initrd>initrd</initrd><cmdline>quiet a=b</cmdline>" + os)


def measure(files, xml, *arguments, **options):
    return tenant_json(files, "measure", "-", "--settings", "settings.json", *arguments, stdin=xml, **options)


def by_options(files, variant, *arguments, image="measured.fd"):
    return tenant(files, "measure", "--variant", variant, "--firmware", image, "--vcpus", 3, "--vcpu-type",
                  "EPYC-Milan", *arguments).stdout.strip()


def test_every_qemu_vector():
    data = shared_data("measure")
    vectors = [v for v in json.loads((data / "vectors.json").read_text())["launch_digests"] if v["vmm"] == "qemu"]
    assert len(vectors) > 30
    for vector in vectors:
        arguments = ["measure", "--variant", vector["mode"].replace("snp", "sev-snp")]
        for key in "firmware", "kernel", "initrd", "append", "vcpus", "vcpu_type", "guest_features", "kvm_init":
            arguments += [] if vector[key] is None else ["--" + key.replace("_", "-"), vector[key]]
        if "error" in vector:
            assert "no room for kernel hashes" in tenant(data, *arguments, expect=2).stderr
            continue
        result = tenant_json(data, *arguments)
        assert result["digest"] == vector["digest"], vector["name"]
        assert result["inputs"].get("vcpu_signature") == vector["vcpu_sig"]


@pytest.mark.parametrize("variant, form", [("sev", []), ("sev-es", ["--kvm-init", "legacy", "--guest-features", "0"]),
                                           ("sev-snp", ["--kvm-init", "init2", "--guest-features", "1"])])
def test_a_domain_as_written_and_as_rendered(files, variant, form):
    xml = guest(f"attestation='hardware' variant='{variant}'")
    rendered = render(xml, "--settings", files / "settings.json")
    expected = by_options(files, variant, *BOOT, *form)

    assert measure(files, xml)["digest"] == expected
    # Rendered XML names its firmware, so it needs no settings.
    result = tenant_json(files, "measure", "-", stdin=rendered)
    assert result["digest"] == expected and result["assumptions"] == []
    assert "kernel was not measured" not in " ".join(result["not_measured"])


def test_snp_through_qemu_arguments(files):
    rendered = render(guest(), "--settings", files / "settings.json", on="kyutech-snp")
    assert "<launchSecurity" not in rendered
    assert measure(files, rendered)["digest"] == by_options(files, "sev-snp", *BOOT)


def test_without_kernel_hashes_it_says_so(files):
    result = measure(files, guest(request=""))
    assert result["digest"] == by_options(files, "sev-snp", image="plain.fd")
    assert "the kernel was not measured" in result["not_measured"][0]
    assert "the host chooses sev-snp" in result["assumptions"][0]


def test_the_owners_launch_security_and_loader(files):
    xml = guest(None, os="<loader type='rom'>measured.fd</loader>",
                extra="<launchSecurity type='sev' kernelHashes='yes'><policy>0x7</policy></launchSecurity>")
    result = measure(files, xml)
    assert result["digest"] == by_options(files, "sev-es", *BOOT) and result["inputs"]["policy"] == "0x7"
    measure(files, xml, "--variant", "sev-snp", expect=3)


@pytest.mark.parametrize("value, form", [("off", "init2"), ("on", "legacy"), ("auto", "legacy")])
def test_the_form_of_vmsa_follows_qemus_object(files, value, form):
    xml = guest(None, os="<loader>measured.fd</loader>", extra=f"""<qemu:commandline><qemu:arg value='-object'/>
        <qemu:arg value='sev-guest,id=s,policy=0x7,kernel-hashes=on,legacy-vm-type={value}'/></qemu:commandline>""")
    assert measure(files, xml)["digest"] == by_options(files, "sev-es", *BOOT, "--kvm-init", form)


def test_only_the_vcpus_present_at_launch_count(files):
    assert measure(files, guest(vcpu="<vcpu current='3'>8</vcpu>"))["digest"] == by_options(files, "sev-snp", *BOOT)


def test_options_overrule_the_domain(files):
    (files / "vmlinuz").rename(files / "elsewhere")
    assert "cannot read vmlinuz" in measure(files, guest(), expect=2)["reasons"][0]
    assert measure(files, guest(), "--kernel", "elsewhere")["digest"] == by_options(
        files, "sev-snp", *BOOT, "--kernel", "elsewhere")


@pytest.mark.parametrize("mode, remedy", [("host-passthrough", "lscpu"), ("host-model", "virsh dumpxml")])
def test_a_measured_guest_must_name_a_fixed_vcpu_model(files, mode, remedy):
    """Field report 15."""
    xml = guest(cpu=f"<cpu mode='{mode}'/>")
    reason, = measure(files, xml, expect=3)["reasons"]
    assert "<model>EPYC-Milan</model>" in reason and remedy in reason
    for spelling in "25,1,1", "0xA00F11", "epyc-milan":
        assert measure(files, xml, "--vcpu-type", spelling)["digest"] == by_options(files, "sev-snp", *BOOT)
    assert measure(files, xml, "--variant", "sev")["digest"] == by_options(files, "sev", *BOOT)


def test_a_passthrough_guest_has_no_measurement(files):
    rendered = render(guest("l1='trusted'"), on="nested-snp")
    assert "shares L1's key" in measure(files, rendered, expect=3)["reasons"][0]


@pytest.mark.parametrize("image, arguments, cause", [
    (firmware()[:-1], [], "not whole pages"),
    (b"", [], "not whole pages"),
    (bytes(4096), [], "no table for sev-snp"),
    (firmware().replace(b"ASEV", b"BSEV"), [], "no signature"),
    (firmware()[:-50] + b"\xff\xff" + firmware()[-48:], [], "do not add up"),
    (firmware(), ["--vcpus", "0"], "give 1 to 4096"),
    (firmware(), ["--vcpu-type", "EPYC-Milano"], 'did you mean "EPYC-Milan"?'),
    (firmware(), ["--guest-features", "0x20"], "give 0x21"),
    (firmware(), ["--kvm-init", "legacy"], "always use init2"),
    (firmware(), ["--initrd", "initrd"], "add --kernel"),
    (firmware(), ["--kernel", "."], "Is a directory"),
    (firmware(), ["--variant", "snp"], 'did you mean "sev-snp"?'),
    (firmware(), ["--variant", "auto"], "there is nothing to measure"),
    (firmware(), ["--firmware", "/dev/zero"], "larger than the limit"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_bad_input(files, image, arguments, cause):
    (files / "image").write_bytes(image)
    result = tenant(files, "measure", "--variant", "sev-snp", "--firmware", "image", *arguments, expect=2)
    assert cause in result.stderr and result.stdout == ""


def es_vmsa(address):
    """An EPYC-Milan vCPU at reset, as KVM's legacy initialisation leaves it."""
    page = bytearray(4096)
    for index, attributes in enumerate([0x93, 0x9b, 0x93, 0x93, 0x93, 0x93, 0, 0x82, 0, 0x8b]):
        selector, base = (0xf000, address & 0xffff0000) if index == 1 else (0, 0)
        struct.pack_into("<HHIQ", page, 16 * index, selector, attributes, 0xffff, base)
    for offset, value in {0xd0: 0x1000, 0x148: 0x40, 0x158: 0x10, 0x160: 0x400, 0x168: 0xffff0ff0, 0x170: 2,
                          0x178: address & 0xffff, 0x268: 0x7040600070406, 0x310: 0xa00f11, 0x3e8: 1}.items():
        struct.pack_into("<Q", page, offset, value)
    return bytes(page)


@pytest.mark.parametrize("pool", [0, 1, 252])
def test_an_es_l1s_pool_follows_its_vcpus_as_zero_pages(files, pool):
    stream = (files / "plain.fd").read_bytes() + es_vmsa(0xfffffff0) + 2 * es_vmsa(0x80b004) + bytes(4096 * pool)
    assert by_options(files, "sev-es", "--vmsa-pool", pool, image="plain.fd") == hashlib.sha256(stream).hexdigest()


@pytest.mark.parametrize("variant, pool, words", [("sev", 1, "only an SEV-ES L1"), ("sev-snp", 1, "only an SEV-ES L1"),
                                                  ("sev-es", 253, "up to 252")])
def test_a_pool_that_no_l1_has_is_refused(files, variant, pool, words):
    assert words in tenant(files, "measure", "--variant", variant, "--firmware", "plain.fd", "--vmsa-pool", pool,
                           expect=2).stderr


def multiboot(at=0, checksum=-0x1badb002 - 3):
    return (bytes(at) + struct.pack("<IIi", 0x1badb002, 3, checksum)).ljust(8192, b"\xf4")


@pytest.mark.parametrize("variant", ["sev", "sev-snp"])
@pytest.mark.parametrize("kernel, kind", [
    (multiboot(), "a Multiboot"), (multiboot(8140), "a Multiboot"), (b"\x7fELF\2\1\1".ljust(4096, b"\0"), "an ELF"),
    (multiboot(checksum=0), None), (multiboot()[:0x202] + b"HdrS" + multiboot()[0x206:], None)],
    ids=["multiboot", "late header", "elf", "no header after all", "bzImage too"])
def test_a_kernel_that_qemu_would_not_hash_has_no_digest(files, variant, kernel, kind):
    result = tenant(files, "measure", "--variant", variant, "--firmware", "measured.fd", "--kernel", "-", stdin=kernel,
                    expect=3 if kind else 0)
    assert not kind or (f"{kind} kernel" in result.stderr and "bzImage" in result.stderr and result.stdout == "")


def with_volumes(contents, keep=None):
    section = uuid.UUID("ee4e5898-3914-4259-9d6e-dc7bd79403cf").bytes_le + struct.pack("<HH", 24, 1)
    return (section + lzma.compress(contents, lzma.FORMAT_ALONE, preset=0)[:keep]).ljust(65536, b"\xff") + firmware()


@pytest.mark.parametrize("variant", ["sev", "sev-es", "sev-snp"])
def test_firmware_that_would_boot_a_shim_has_no_digest_of_a_kernel(files, variant):
    (files / "holed.fd").write_bytes(with_volumes(bytes(12 << 20) + b"etc/boot/\0"))
    (files / "sound.fd").write_bytes(with_volumes(bytes(12 << 20) + b"etc/e820\0"))
    (files / "damaged.fd").write_bytes(with_volumes(bytes(range(256)), keep=40))

    result = tenant(files, "measure", "--variant", variant, "--firmware", "holed.fd", *BOOT, expect=3)
    assert "shim" in result.stderr and "nsev-ovmf" in result.stderr and result.stdout == ""
    assert by_options(files, variant, image="holed.fd")
    assert by_options(files, variant, *BOOT, image="sound.fd") != by_options(files, variant, *BOOT, image="damaged.fd")


def test_a_shim_before_a_measured_kernel_has_no_digest(files):
    assert "<shim>" in measure(files, guest(os="<shim>/shim.efi</shim>"), expect=3)["reasons"][0]
    assert measure(files, guest("", os="<shim>/shim.efi</shim>"))["digest"] == measure(files, guest(""))["digest"]


def test_firmware_in_a_container_has_no_digest(files):
    run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", files / "plain.fd", files / "plain.qcow2")
    (files / "guest.igvm").write_bytes(b"IGVM\1\0\0\0".ljust(4096, b"\0"))
    xml = guest("variant='sev'", os="<loader readonly='yes' type='pflash' format='qcow2'>plain.qcow2</loader>")
    assert "qemu-img convert" in measure(files, xml, expect=2)["reasons"][0]
    assert "IGVM" in measure(files, xml, "--firmware", "guest.igvm", expect=2)["reasons"][0]
    assert measure(files, xml, "--firmware", "plain.fd")["digest"] == by_options(files, "sev", image="plain.fd")


@pytest.mark.parametrize("arguments, cause", [
    (["-object", "igvm-cfg,id=i,file=/guest.igvm", "-machine", "igvm-cfg=i"], "IGVM"),
    (["-object", '{"qom-type":"igvm-cfg","id":"i","file":"/guest.igvm"}'], "IGVM"),
    (["-bios", "/other.fd"], "-bios"), (["--kernel", "/other"], "-kernel"), (["-initrd", "/other"], "-initrd"),
    (["-append", "init=/bin/sh"], "-append"), (["-shim", "/other"], "-shim")])
def test_qemu_arguments_that_launch_something_else_have_no_digest(files, arguments, cause):
    line = "".join(f"<qemu:arg value='{argument}'/>" for argument in arguments)
    assert cause in measure(files, guest(extra=f"<qemu:commandline>{line}</qemu:commandline>"), expect=3)["reasons"][0]


def test_reference_values_have_the_names_and_types_that_trustees_policy_reads(files):
    xml = guest(extra="<launchSecurity type='sev-snp'><policy>0x120137</policy></launchSecurity>")
    values = json.loads(tenant(files, "measure", "-", "--settings", "settings.json", "--trustee", "genoa",
                               stdin=xml).stdout)
    assert values == {
        "snp_launch_measurement": [measure(files, xml)["digest"]], "snp_bootloader": [*range(256)],
        "snp_tee_svn": [*range(256)], "snp_snp_svn": [*range(27, 256)], "snp_microcode": [*range(86, 256)],
        "snp_guest_abi_major": 1, "snp_guest_abi_minor": 0x37, "snp_smt_allowed": False, "snp_single_socket": True}
    assert "milan" in measure(files, xml, "--trustee", "milano", expect=2)["reasons"][0]
    assert "SNP" in measure(files, guest(), "--trustee", "milan", "--variant", "sev-es", expect=2)["reasons"][0]
