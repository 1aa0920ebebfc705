# SPDX-License-Identifier: LGPL-2.1-or-later
"""What nsevctl makes of a recorded Xen host and of its guests' XML. The lab's tests have the real Xen."""

import json

import pytest

from harness import TOP, host, nsevctl, plan, run, write_json
from machine import ALL, Machine, pools, troubles

EXAMPLE = (TOP / "examples/xen.xml").read_text()
ENCRYPTION = "xen/hypfs/pv-domain/0/memory-encryption"
DOM0_MEMORY = "sys/devices/system/xen_memory/xen_memory0/target_kb"
KERNEL = "/var/lib/libvirt/images/nsev/shop/vmlinuz"
IMAGE_TOOL = TOP / "lab/packaging/nsev-xen-image"


class Xen(Machine):
    """An SNP L1 of 16 GiB, of which dom0 has 2."""

    def __init__(self, root):
        self.root, self.options = root, {}
        self.write("sys/devices/system/xen_cpu/uevent")
        self.write(ENCRYPTION, "sev-snp\n")
        self.write("xen/hypfs/pv-defaults/xpti", "0\n")
        self.write(DOM0_MEMORY, f"{2 << 20}\n")
        self.write("etc/libvirt/hooks/libxl.d/nsev", "content", mode=0o755)
        self.boot_with("console=none")

    def boot_with(self, options):
        self.write("xen/info",
                   f"total_memory           : 16384\nxen_commandline        : {options}\ncc_compiler : gcc\n")


@pytest.fixture
def xen(tmp_path):
    return Xen(tmp_path)


def with_xpti(setting):
    return EXAMPLE.replace('l1="trusted"/>', f'l1="trusted"><nsev:xen {setting}/></nsev:guest>')


def reasons(xml, *arguments, on="xen-snp", expect=3):
    return "\n".join(plan(xml, *arguments, on=on, expect=expect)["reasons"])


@pytest.mark.parametrize("variant", ALL)
def test_it_offers_passthrough_alone_and_charges_only_memory(xen, variant):
    xen.write(ENCRYPTION, f"{variant}\n")
    facts = xen.probe()
    assert (facts["stack"], facts["l1"]["variant"], "virtualization" in facts) == ("xen", variant, False)
    assert pools(facts) == {"memory-passthrough": 16384 - 2048 - 256 - 64}

    decision = plan(EXAMPLE, on=xen.facts)
    assert (decision["mechanism"], decision["variant"]) == ("passthrough", variant)
    assert (decision["charges"], decision["gpa"], decision["changes"]) == ({"memory-passthrough": 1024}, [], [])


@pytest.mark.parametrize("spoil, cause, failing", [
    (lambda xen: xen.remove(ENCRYPTION), "boot the nsev-xen package", {"stack", "guests"}),
    (lambda xen: xen.write(ENCRYPTION, "none\n"), "this Xen is unprotected", {"stack", "guests"}),
    (lambda xen: xen.write(DOM0_MEMORY, f"{16 << 20}\n"), "lower dom0_mem", {"guests"}),
    (lambda xen: xen.remove("xen/info"), "size of pool memory-passthrough is unknown", {"guests"}),
])
def test_a_host_that_cannot_protect_a_guest_says_why(xen, spoil, cause, failing):
    assert "fail" not in troubles(xen.doctor()).values()
    spoil(xen)
    xen.probe()
    assert cause in reasons(EXAMPLE, on=xen.facts, expect=None)
    assert {name for name, status in troubles(xen.doctor(expect=3)).items() if status == "fail"} == failing


@pytest.mark.parametrize("options, status", [
    ("console=none", "pass"), ("console=com1 console=none dom0_mem=1G", "pass"), ("console=none console=com1", "warn"),
    ("console=nonesuch", "warn"), ("dom0_mem=1G", "warn"), ("sync_console=none", "warn")])
def test_doctor_warns_of_a_console(xen, options, status):
    xen.boot_with(options)
    assert xen.doctor()["xen-console"]["status"] == status


@pytest.mark.parametrize("old, new, cause", [
    ('l1="trusted"', 'l1="untrusted"', "every guest of Xen's has this L1's key"),
    ("</domain>", "<launchSecurity type='sev'><policy>3</policy></launchSecurity></domain>", "has this L1's key"),
    ("type='xen'", "type='kvm'", "write type='xen'"),
    (">xen</type>", ">hvm</type>", "no HVM or PVH guest"),
    (">xen</type>", ">xenpvh</type>", "no HVM or PVH guest"),
    ("arch='x86_64'", "arch='i686'", "needs arch='x86_64'"),
    ("arch='x86_64'", "machine='xenfv'", "use machine='xenpv'"),
    ("<os>", "<bootloader>pygrub</bootloader><os>", "cannot check"),
    (f"<kernel>{KERNEL}</kernel>", "", "give it a <kernel>"),
    ("</os>", "<loader>/x</loader></os>", "has no firmware"),
    ("</domain>", "<on_crash>coredump-restart</on_crash></domain>", "as plain text"),
    ("<console", "<hostdev mode='subsystem' type='pci'/><console", "can reach no guest's memory"),
    ("type='network'", "type='hostdev'", "can reach no guest's memory"),
])
def test_what_cannot_work_is_refused_with_its_reason(old, new, cause):
    assert old in EXAMPLE and cause in reasons(EXAMPLE.replace(old, new, 1))


@pytest.mark.parametrize("flags, marked", [(1 << 13, True), (1 << 14, False)])
def test_the_kernel_needs_xens_mark_and_not_kvms(tmp_path, flags, marked):
    header = bytearray(0x300)
    header[0x202:0x208], header[0x236:0x238] = b"HdrS\x0f\x02", flags.to_bytes(2, "little")
    (tmp_path / "vmlinuz").write_bytes(header)
    warnings = plan(EXAMPLE.replace(KERNEL, str(tmp_path / "vmlinuz")), on="xen-snp")["warnings"]
    assert any("is not marked for an encrypted Xen" in warning for warning in warnings) != marked

    failure = run(IMAGE_TOOL, "--xen", __file__, "--kernel", tmp_path / "vmlinuz", tmp_path / "out", expect=2).stderr
    assert ("is not an EFI program" if marked else "is not marked") in failure
    assert [file.name for file in tmp_path.iterdir()] == ["vmlinuz"]


@pytest.mark.parametrize("arguments, cause", [
    (["out"], "give --kernel"), (["--kernel", "absent", "out"], "cannot read absent"),
    (["--kernel", "file", "file"], "is one of the inputs"), (["--kernel", "file", "/dev/null"], "not a regular file"),
    (["--kernel", "file", "--cmdline", "a#b", "out"], "cut a command line short"),
    (["--kernel", "file", "--options", "a\nkernel=b", "out"], "cut a command line short")])
def test_the_image_tool_refuses_bad_input(tmp_path, arguments, cause):
    (tmp_path / "file").write_text("kept")
    assert cause in run(IMAGE_TOOL, "--xen", __file__, *arguments, cwd=tmp_path, expect=2).stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "kept")]


def test_rendering_changes_only_the_record_and_is_valid_for_libvirt():
    rendered = nsevctl("render", "-", "--host-facts", host("xen-snp"), stdin=with_xpti('xpti="on"')).stdout
    assert 'stack="xen" mechanism="passthrough" variant="sev-snp"' in rendered and "<nsev:change" not in rendered
    assert nsevctl("render", "-", "--host-facts", host("xen-snp"), stdin=rendered).stdout == rendered
    run("virt-xml-validate", "-", "domain", stdin=rendered)


def test_xpti_is_given_where_a_guest_or_its_rule_asks_for_it(xen, tmp_path):
    xen.probe()
    strict = ["--policy", write_json(tmp_path / "policy.json", rules=[{"name": "strict", "require_xpti": True}])]
    assert json.loads(nsevctl("policy", "check", strict[1], "--json").stdout)["rules"][0]["require_xpti"]

    assert 'xpti="on" demands XPTI' in reasons(with_xpti('xpti="on"'), on=xen.facts)
    assert 'rule "strict" demands XPTI, which this Xen does not give' in reasons(EXAMPLE, *strict, on=xen.facts)
    assert 'remove xpti="off"' in reasons(with_xpti('xpti="off"'), *strict)
    for xml, arguments, on in ((EXAMPLE, strict, "xen-snp"), (with_xpti('xpti="on"'), [], "xen-snp"),
                               (with_xpti('xpti="off"'), [], xen.facts)):
        assert plan(xml, *arguments, on=on)["admitted"]


@pytest.mark.parametrize("setting", ["", 'xpti="yes"', 'xpti="on" pcid="on"', 'xtpi="on"'])
def test_a_mistaken_xen_element_is_refused(setting):
    failure = nsevctl("plan", "-", "--host-facts", host("xen-snp"), stdin=with_xpti(setting), expect=2).stderr
    assert 'takes only xpti="on" or xpti="off"' in failure


def test_kvm_refuses_what_only_xen_can_give():
    assert "<nsev:xen> has no effect under KVM" in reasons(with_xpti('xpti="on"'), on="nested-snp")
