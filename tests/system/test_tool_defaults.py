# SPDX-License-Identifier: LGPL-2.1-or-later
"""What virt-install and libvirt add to a domain unasked, and how rendering mends it."""

import json
import shlex
import xml.etree.ElementTree as ET

import pytest

from harness import Sandbox, domain, host, nsevctl, plan, run, write_json

OWN_KEY = [("bare-metal", "sev"), ("bare-metal", "sev-es"), ("bare-metal", "sev-snp"), ("nested-snp", "sev-snp")]
PASSTHROUGH = [("nested-sev", "sev"), ("nested-es", "sev-es"), ("nested-snp", "sev-snp")]
WITHOUT_SPICE = {"features": {"spice": False, "qxl": False, "usb-redir": False, "vnc": True}}
# virt-install picks q35 only if it knows QEMU's version, which the libvirt here does not tell.
UEFI = "--osinfo debian11 --machine q35 --boot uefi"
# What virt-install picks by itself where the distribution's QEMU has SPICE.
SPICE = "--graphics spice --video qxl --channel spicevmc --redirdev usb,type=spicevmc"


class Tools:
    """virt-install and a libvirt that believes that it has SEV, with no nsev between them."""

    def __init__(self, sandbox, directory):
        self.sandbox, self.directory = sandbox, directory
        run("qemu-img", "create", "-f", "qcow2", directory / "disk.qcow2", "1M")

    def virt_install(self, options):
        """The XML of the first boot, if it differs, and that of the definition."""
        printed = self.sandbox.run("virt-install", "--name", "guest", "--memory", "1024", "--import", "--print-xml",
                                   "--arch", "x86_64", "--virt-type", "qemu", "--disk", self.directory / "disk.qcow2",
                                   "--network", "user", *shlex.split(options)).stdout
        return [xml + "</domain>" for xml in printed.split("</domain>")[:-1]]

    def stored(self, xml):
        self.sandbox.virsh("define", "/dev/stdin", stdin=xml)
        try:
            return self.sandbox.virsh("dumpxml", "guest").stdout
        finally:
            self.sandbox.virsh("undefine", "--nvram", "guest")

    def render(self, xml, on, variant, *options):
        """Checks that libvirt takes the rendering, and that neither it nor what libvirt makes of it changes again."""
        facts = write_json(self.directory / "host.json", **json.loads(host(on).read_text()), qemu=WITHOUT_SPICE)
        settings = write_json(self.directory / "nsevd.json", nested_emulator="/usr/bin/qemu-system-x86_64")
        rendered = nsevctl("render", "-", "--host-facts", facts, "--settings", settings, "--variant", variant,
                           *options, stdin=xml).stdout
        stored = self.stored(rendered)
        for again in rendered, stored:
            verdict = plan(again, "--settings", settings, on=facts)
            assert (verdict["changes"], verdict["warnings"]) == ([], [])
        return ET.fromstring(stored)


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as sandbox:
        sandbox.terminate_nsevd()
        sandbox.environment["NSEV_FILTER"] = ""
        sandbox.pretend_libvirt_has_sev()
        yield Tools(sandbox, tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="module")
def uefi(tools):
    return tools.virt_install(f"{UEFI} --cloud-init disable=on {SPICE}")


@pytest.fixture(scope="module")
def generic(tools):
    return tools.virt_install(f"--osinfo generic --boot kernel=/absent,cmdline=quiet --cloud-init disable=on {SPICE}")


def values(root, path, attribute):
    return [node.get(attribute) for node in root.iterfind(path)]


def assert_has_no_spice(root):
    assert values(root, "devices/graphics", "type") == ["vnc"]
    assert values(root, "devices/video/model", "type") == ["virtio"]
    assert "spice" not in ET.tostring(root.find("devices"), encoding="unicode")


@pytest.mark.parametrize("on, variant", OWN_KEY)
def test_a_uefi_guest_gets_firmware_and_devices_that_can_run(tools, uefi, on, variant):
    assert "<tpm" in uefi[-1]
    for xml in uefi:
        root = tools.render(xml, on, variant)
        assert_has_no_spice(root)
        assert values(root, "devices/memballoon", "model") == ["none"]
        if variant == "sev":
            assert values(root, "os/loader", "type") == ["pflash"]
            assert (root.find("devices/tpm") is not None) == ("<tpm" in xml)
        else:
            assert values(root, "os/loader", "type") == ["rom"]
            assert [root.find(path) for path in ("os/nvram", "features/smm", "devices/tpm")] == [None] * 3


@pytest.mark.parametrize("variant", ["sev-es", "sev-snp"])
def test_libvirts_choice_of_secure_boot_is_taken_back(tools, variant):
    xml, = tools.virt_install(f"{UEFI} --graphics none")
    expanded = tools.stored(xml)
    assert "secure='yes'" in expanded and "<smm state='on'/>" in expanded

    warnings = " ".join(plan(expanded, "--variant", variant)["warnings"])
    assert "loses Secure Boot" in warnings and "guest_VARS.fd" in warnings and "no TPM" in warnings
    root = tools.render(expanded, "bare-metal", variant)
    assert values(root, "os/loader", "type") == ["rom"]
    assert [root.find(path) for path in ("os/nvram", "os/firmware", "features/smm")] == [None] * 3


def test_secure_boot_that_was_asked_for_is_refused(tools):
    xml, = tools.virt_install(f"{UEFI},firmware.feature0.name=secure-boot,"
                              "firmware.feature0.enabled=yes")
    assert "<feature> asks for Secure Boot" in plan(xml, expect=3)["reasons"][0]


@pytest.mark.parametrize("on, variant", PASSTHROUGH)
def test_a_passthrough_guest_of_an_unknown_system_gets_devices_that_can_run(tools, generic, on, variant):
    first, final = (tools.render(xml, on, variant, "--l1=trusted", "--mechanism=passthrough") for xml in generic)
    assert (first.findtext("os/cmdline"), final.findtext("os/cmdline")) == ("ds=nocloud quiet", "quiet")
    for root in first, final:
        assert_has_no_spice(root)
        found = (values(root, "devices/disk/target", "bus"), values(root, "devices/interface/model", "type"),
                 values(root, "devices/controller[@type='usb']", "model")[0])
        assert found == ((["sata", "sata"], ["virtio"], "qemu-xhci") if variant == "sev-snp" else
                         (["ide", "ide"], ["e1000"], "ich9-ehci1"))


def test_launch_security_as_virt_install_writes_it(tools):
    for options, variant, policy in ("sev,policy=0x07", "sev-es", 7), ("sev-snp", "sev-snp", 0x30000):
        xml, = tools.virt_install(f"{UEFI} --launchSecurity {options}")
        assert int(tools.render(xml, "bare-metal", variant).findtext("launchSecurity/policy"), 16) == policy


def test_a_display_without_a_card_gets_one_that_passthrough_can_use(tools):
    xml = domain(request="l1='trusted'", kernel="/absent", devices="<graphics type='vnc'/>")
    assert values(tools.render(xml, "nested-es", "sev-es"), "devices/video/model", "type") == ["virtio"]


def test_what_the_owner_adds_to_a_rendered_domain_is_never_mended(tmp_path):
    facts = write_json(tmp_path / "host.json", **json.loads(host("nested-snp").read_text()), qemu=WITHOUT_SPICE)

    def edited(request, devices):
        xml = nsevctl("render", "-", "--host-facts", facts, stdin=domain(request=request, kernel="/absent")).stdout
        return xml.replace("</devices>", f"{devices}</devices>")

    spice = edited("", "<graphics type='spice' autoport='yes'/>")
    assert "<graphics> needs spice" in plan(spice, on=facts, expect=3)["reasons"][0]
    vga = edited("l1='trusted' mechanism='passthrough'", "<graphics type='vnc'/><video><model type='vga'/></video>")
    assert "frame buffer" in plan(vga, on=facts, expect=3)["reasons"][0]
    tpm = edited("", "<tpm model='tpm-crb'><backend type='emulator'/></tpm>").replace("<kernel>/absent</kernel>", "")
    assert plan(tpm, on=facts)["changes"] == []


@pytest.mark.parametrize("display", ["<graphics type='spice' autoport='yes' passwd='longer than eight'/>",
                                     "<graphics type='spice' autoport='yes' defaultMode='secure'/>",
                                     "<graphics type='spice' autoport='yes'><listen type='none'/></graphics>",
                                     "<graphics type='spice' autoport='yes'><listen type='address' address='::'/>"
                                     "</graphics>"])
def test_a_spice_display_that_was_set_up_is_not_opened_by_vnc(tmp_path, display):
    facts = write_json(tmp_path / "host.json", **json.loads(host("bare-metal").read_text()), qemu=WITHOUT_SPICE)
    reason, = plan(domain(devices=display), on=facts, expect=3)["reasons"]
    assert "<graphics> needs spice, which this host's QEMU lacks; use type='vnc'" in reason
