# SPDX-License-Identifier: LGPL-2.1-or-later
"""virt-install, virt-clone, virt-xml and virsh edit, as Debian ships them."""

import xml.etree.ElementTree as ElementTree

import pytest

from harness import NSEV, Sandbox, domain, eventually, guest_image, host, write_json

IMAGES = "/var/lib/libvirt/images"


def request(**attributes):
    pairs = {"xmlns": "urn:nsev:guest:1", **attributes}
    return [word for name, value in pairs.items() for word in ("--xml", f"./metadata/guest/@{name}={value}")]


def virt_install(sandbox, *arguments, virt_type="qemu", **options):
    return sandbox.run("virt-install", "--name", "guest", "--memory", "256", "--osinfo", "debian11", "--import",
                       "--virt-type", virt_type, "--disk", "size=0.01", "--noautoconsole", *arguments, **options)


def boot_kernel():
    return "--boot", f"kernel={guest_image()}/vmlinuz,initrd={guest_image()}/initrd,kernel_args=console=ttyS0 quiet"


def definition(sandbox, name="guest"):
    return ElementTree.fromstring(sandbox.virsh("dumpxml", "--inactive", name).stdout)


def assert_runs_and_starts_again(sandbox, mechanism, name="guest"):
    for launch in range(2):
        if launch:
            sandbox.virsh(f"destroy {name}; start {name}")
        guest = eventually(lambda: (guest := sandbox.guests()[name])["confirmed"] and guest)
        assert (guest["state"], guest["mechanism"], guest["problems"]) == ("running", mechanism, [])


@pytest.mark.parametrize("arguments", [
    [], ["--boot", "uefi"], ["--cloud-init", "disable=on"], ["--boot", "uefi", "--cloud-init", "disable=on"],
    ["--osinfo", "generic"]], ids=" ".join)
def test_virt_install_makes_a_guest_with_its_own_key(sandbox, arguments):
    virt_install(sandbox, *request(tenant="bank"), *arguments)
    assert_runs_and_starts_again(sandbox, "virtualization")


@pytest.mark.parametrize("arguments", [[], ["--cloud-init", "disable=on"]], ids=" ".join)
def test_virt_install_makes_a_passthrough_guest(sandbox, arguments):
    virt_install(sandbox, *request(l1="trusted"), *boot_kernel(), *arguments)
    assert_runs_and_starts_again(sandbox, "passthrough")


def test_virt_installs_own_metadata_stays(sandbox):
    uuid = "0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"
    virt_install(sandbox, *request(), "--metadata", f"title=Ledger,description=a <b> & c,uuid={uuid}", "--noreboot")
    root = definition(sandbox)
    assert (root.findtext("title"), root.findtext("description")) == ("Ledger", "a <b> & c")
    assert {element.tag.partition("}")[2] for element in root.find("metadata")} == {"libosinfo", "guest"}
    assert sandbox.guests()["guest"]["uuid"] == uuid


@pytest.mark.parametrize("arguments, reason", [
    (request(l1="trustd"), 'did you mean "trusted"?'),
    (request(introspection="yes"), "introspection"),
    (["--xml", "./metadata/guest/@l1=untrusted"], "urn:nsev:guest:1")], ids=["malformed", "refused", "near-miss"])
def test_virt_install_shows_the_reason_and_leaves_nothing(sandbox, arguments, reason):
    assert reason in virt_install(sandbox, *arguments, expect=1).stderr
    assert sandbox.virsh("list", "--all", "--name").stdout.split() == sandbox.run("ls", IMAGES).stdout.split() == []


def test_virt_installs_launch_security_is_the_owners(tmp_path, plain_qemu):
    with Sandbox(tmp_path) as sandbox:
        sandbox.pretend_libvirt_has_sev(plain_qemu)
        sandbox.restart_nsevd("--host-facts", host("bare-metal"), "--state-dir", tmp_path / "real", "--settings",
                              write_json(tmp_path / "settings.json", emulators=[str(plain_qemu)]))
        options = ["--boot", f"uefi,emulator={plain_qemu}", "--machine", "q35", "--cpu", "EPYC", "--noreboot"]
        debuggable = virt_install(sandbox, *request(), *options, "--launchSecurity", "sev,policy=0x6", virt_type="kvm",
                                  expect=1)
        assert "nsev refuses" in debuggable.stderr and "debug" in debuggable.stderr

        virt_install(sandbox, *request(), *options, "--launchSecurity", "sev,policy=0x7", virt_type="kvm")
        guest = sandbox.guests()["guest"]
        assert (guest["mechanism"], guest["variant"], guest["problems"]) == ("virtualization", "sev-es", [])
        assert definition(sandbox).findtext("launchSecurity/policy") == "0x0007"


@pytest.mark.parametrize("trust, mechanism", [("untrusted", "virtualization"), ("trusted", "passthrough")])
def test_a_clone_runs_beside_its_original(sandbox, trust, mechanism):
    virt_install(sandbox, *request(l1=trust), *boot_kernel(), "--noreboot")
    sandbox.run("virt-clone", "--original", "guest", "--name", "clone", "--auto-clone")
    sandbox.virsh("start guest; start clone")
    assert_runs_and_starts_again(sandbox, mechanism, "clone")
    guests = sandbox.guests()
    assert guests["guest"]["uuid"] not in sandbox.virsh("dumpxml", "clone").stdout
    assert mechanism == "virtualization" or guests["guest"]["gpa"] != guests["clone"]["gpa"]


def test_virt_xml_edits_a_guest_and_its_request(sandbox):
    virt_install(sandbox, *request(), *boot_kernel(), "--noreboot")
    for edit in (["--edit", "--memory", "384,maxmemory=384"], ["--add-device", "--network", "default"],
                 ["--add-device", "--disk", "size=0.01"], ["--edit", "--xml", "./metadata/*[2]/@l1=trusted"]):
        sandbox.run("virt-xml", "guest", *edit)
    refused = sandbox.run("virt-xml", "guest", "--edit", "--qemu-commandline=-S", expect=1)
    assert "nsev refuses" in refused.stderr

    sandbox.virsh("start", "guest")
    assert sandbox.guests()["guest"]["memory_kib"] == 384 << 10
    assert definition(sandbox).find(f"metadata/{NSEV}guest").get("l1") == "trusted"
    assert_runs_and_starts_again(sandbox, "virtualization")


def test_virsh_edit_renders_or_keeps_the_definition(sandbox, kernel, tmp_path):
    def edit(script, **options):
        editor = tmp_path / "editor"
        editor.write_text(f"#!/bin/sh\nexec sed -i '{script}' \"$1\"\n")
        editor.chmod(0o755)
        # virsh asks on its terminal whether to try again.
        return sandbox.run("sh", "-c", "while printf n; do sleep 0.2; done | "
                           f"VISUAL={editor} script -qec 'virsh edit guest' /dev/null", **options)

    sandbox.virsh("define", "/dev/stdin", stdin=domain(request="l1='trusted'", kernel=kernel))
    before = sandbox.virsh("dumpxml", "guest").stdout
    assert 'did you mean "untrusted"?' in edit('s/"trusted"/"untrustd"/', expect=1).stdout
    assert sandbox.virsh("dumpxml", "guest").stdout == before

    edit('s/"trusted"/"untrusted"/')
    sandbox.virsh("start", "guest")
    assert_runs_and_starts_again(sandbox, "virtualization")
