# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a host's QEMU and kernel can do: how it is found, and the XML that it rules out."""

import ctypes
import json
import subprocess
import xml.etree.ElementTree as ET

import pytest

from harness import BIN, Sandbox, domain, eventually, host, nsevctl, plan, run, write_json
from machine import ALL, ES, SEV, SNP, Machine, troubles, variants

QEMU = "/usr/bin/qemu-system-x86_64"


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def facts_with(directory, on="bare-metal", **members):
    return write_json(directory / "host.json", **{**json.loads(host(on).read_text()), **members})


def qemu_takes(*arguments):
    return run(QEMU, "-nodefaults", "-display", "none", "-machine", "q35", "-accel", "tcg", "-S", "-monitor", "stdio",
               *arguments, stdin="quit\n", expect=None).returncode == 0


def test_the_probe_says_of_the_installed_qemu_what_running_it_shows():
    qemu = json.loads(nsevctl("probe", "--json").stdout)["qemu"]
    assert f"version {qemu['version']} " in run(QEMU, "--version").stdout
    for feature, arguments in {
        "spice": ["-spice", "port=0,disable-ticketing=on"], "qxl": ["-device", "qxl-vga"], "vnc": ["-vnc", "none"],
        "virtio-gpu": ["-device", "virtio-gpu-pci"], "slirp": ["-netdev", "user,id=n,restrict=on"],
        "sev-passthrough": ["-object", "sev-passthrough-guest,help"], "sev-snp": ["-object", "sev-snp-guest,help"],
    }.items():
        assert qemu["features"][feature] == qemu_takes(*arguments), feature
    formats = run(QEMU, "-drive", "format=help").stdout.split()
    assert all(qemu["features"][name] == (name in formats) for name in ("rbd", "iscsi", "vmdk", "qcow", "ssh"))


def test_qemu_answers_where_no_memory_may_be_writable_and_executable():
    """As in nsevd's unit."""
    def deny_write_execute():
        if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) != 0:  # PR_SET_MDWE
            raise OSError

    try:
        probed = run(BIN / "nsevctl", "probe", "--json", preexec_fn=deny_write_execute)
    except subprocess.SubprocessError:
        pytest.skip("needs Linux 6.3")
    assert json.loads(probed.stdout)["qemu"]["features"]["sev-snp"]


def test_nsevd_answers_while_a_new_qemu_keeps_the_probe_waiting(tmp_path):
    wrapper, asked = tmp_path / "qemu", tmp_path / "asked"
    with Sandbox(tmp_path / "sandbox") as sandbox:
        sandbox.run("cp", QEMU, tmp_path / "real-qemu")
        sandbox.restart_nsevd("--state-dir", tmp_path / "real")
        sandbox.settle()
        wrapper.write_text(f"""#!/bin/sh
            case "$*" in *stdio) touch {asked}; while [ -e {asked} ]; do sleep 0.05; done; esac
            exec {tmp_path}/real-qemu "$@"
            """)
        wrapper.chmod(0o755)
        sandbox.run("mount", "--bind", wrapper, QEMU)
        with subprocess.Popen([*map(str, sandbox.enter), "nsevctl", "reconcile"], env=sandbox.environment) as reconcile:
            eventually(asked.exists)
            assert sandbox.json("list")["guests"] == [] and reconcile.poll() is None
            asked.unlink()
        assert reconcile.returncode == 0


def disk(driver="", source="file='/d'", below=""):
    return f"<disk><driver {driver}/><source {source}/>{below}<target dev='vda' bus='virtio'/></disk>"


@pytest.mark.parametrize("section, feature, device", [
    ("qemu", "vnc", "<graphics type='vnc'/>"),
    ("qemu", "spice", "<channel type='spicevmc'/>"),
    ("qemu", "qxl", "<video><model type='qxl'/></video>"),
    ("qemu", "usb-host", "<hostdev mode='subsystem' type='usb'/>"),
    ("qemu", "tpm", "<tpm><backend type='emulator'/></tpm>"),
    ("qemu", "9p", "<filesystem/>"),
    ("qemu", "virtiofs", "<filesystem><driver type='virtiofs'/></filesystem>"),
    ("qemu", "slirp", "<interface type='user'/>"),
    ("qemu", "io_uring", disk("io='io_uring'")),
    ("qemu", "rbd", disk(source="protocol='rbd'")),
    ("qemu", "curl", disk(below="<backingStore><source protocol='https'/></backingStore>")),
    ("qemu", "vmdk", disk(below="<backingStore><format type='vmdk'/></backingStore>")),
    ("kernel", "vhost-net", "<interface type='bridge'><driver name='vhost'/></interface>"),
    ("kernel", "vhost-vsock", "<vsock model='virtio'/>"),
    ("kernel", "io_uring", disk("io='io_uring'")),
])
def test_a_device_is_refused_only_where_the_facts_deny_what_it_needs(tmp_path, section, feature, device):
    xml = domain(devices=device)
    reason, = plan(xml, on=facts_with(tmp_path, **{section: {"features": {feature: False}}}), expect=3)["reasons"]
    assert reason.startswith(f"<stdin>:11: <{ET.fromstring(device).tag}> needs {feature}, which this host's")
    assert plan(xml, on=facts_with(tmp_path, **{section: {"features": {feature: True}}}))["admitted"]


def test_what_another_program_serves_needs_nothing_of_qemu(tmp_path):
    facts = facts_with(tmp_path, qemu={"features": {"slirp": False, "9p": False, "rbd": False}})
    assert plan(domain(devices="<interface type='user'><backend type='passt'/></interface>"
                               "<filesystem><driver type='virtiofs'/></filesystem>"), on=facts)["admitted"]
    settings = write_json(tmp_path / "nsevd.json", emulators=["/opt/qemu"])
    own = domain(devices="<emulator>/opt/qemu</emulator>" + disk(source="protocol='rbd'"))
    assert plan(own, "--settings", settings, on=facts)["admitted"]


def test_an_l1_is_held_to_its_own_qemu(tmp_path):
    xml = domain(devices=disk(source="protocol='iscsi'"))
    l1 = xml.replace("/></metadata>", "><nsev:nested asids='1'/></nsev:guest></metadata>")
    facts = facts_with(tmp_path, "l0", l0={"qemu": {"features": {"iscsi": False}}})
    assert plan(xml, on=facts)["admitted"] and "needs iscsi" in plan(l1, on=facts, expect=3)["reasons"][0]
    facts = facts_with(tmp_path, "l0", l0={"qemu": {"features": {"sev-nested": False}}})
    assert "lacks nsev's patches" in plan(l1, on=facts, expect=3)["reasons"][0]


def test_a_machine_type_from_a_later_qemu_is_mended_only_where_nsev_swaps_the_emulator(tmp_path):
    xml = domain(devices=f"<emulator>{QEMU}</emulator>").replace("'q35'", "'pc-q35-11.1'")
    assert "newer than this host's QEMU" in \
        plan(xml, on=facts_with(tmp_path, qemu={"version": "11.0.3"}), expect=3)["reasons"][0]
    for version, machine in ("10.0.13", "q35"), ("11.1.0", "pc-q35-11.1"), ("11.0.50", "pc-q35-11.1"):
        facts = facts_with(tmp_path, "nested-snp", qemu={"version": version})
        rendered = nsevctl("render", "-", "--host-facts", facts, stdin=xml).stdout
        assert ET.fromstring(rendered).find("os/type").get("machine") == machine


@pytest.mark.parametrize("version, device, admitted", [
    (None, "<hostdev type='pci'/>", False), ("10.0.13", "<hostdev type='pci'/>", False),
    ("10.1.0", "<hostdev type='pci'/>", True), ("10.1.0", "<interface type='vdpa'/>", False)])
def test_an_snp_guest_gets_a_host_device_from_qemu_10_1(tmp_path, version, device, admitted):
    assert plan(domain(devices=device), on=facts_with(tmp_path, qemu={"version": version}),
                expect=None)["admitted"] == admitted


def with_policy(policy):
    return f"<launchSecurity type='sev-snp'><policy>{policy:#x}</policy></launchSecurity>"


@pytest.mark.parametrize("release, smt, admitted", [
    ("6.12.57+deb13-amd64", 0, []),
    ("6.17.0-5-generic", 0, [0x20000, 0x130000]),
    ("6.17.0-5-generic", 1, [0x130000]),
    ("7.3.8", 0, [0x20000, 0x130000, 0x830000, 0x1030000]),
])
def test_the_snp_policy_is_held_to_what_the_kernel_takes(machine, release, smt, admitted):
    machine.write("proc/sys/kernel/osrelease", f"{release}\n")
    machine.write("sys/devices/system/cpu/smt/active", f"{smt}\n")
    machine.parameters(ciphertext_hiding_asids="8")
    machine.probe()
    for policy in 0x30000, 0x10000, 0x20000, 0x130000, 0x830000, 0x1030000, 0x2030000, 0x4030000:
        verdict = plan(domain(extra=with_policy(policy)), on=machine.facts, expect=None)
        assert verdict["admitted"] == (policy in [0x30000, *admitted]), hex(policy)
        assert verdict["admitted"] or f"<policy> {policy:#x}" in verdict["reasons"][0]


def test_facts_that_say_nothing_of_the_kernel_refuse_only_what_is_sure_to_fail():
    assert "Linux 6.12 refuses" in " ".join(plan(domain(extra=with_policy(0x830000)))["warnings"])
    for policy, words in (0x1030000, "ciphertext hiding, which is off"), (0x20000, "forbids SMT"), \
            (0x4030000, "0x4000000"):
        assert words in plan(domain(extra=with_policy(policy)), expect=3)["reasons"][0]


def test_the_kernels_devices_and_io_uring_are_found(machine):
    machine.write("proc/sys/kernel/osrelease", "6.12.0\n")
    machine.write("dev/vhost-net")
    for switch, offered in ("0", True), ("2", False):
        machine.write("proc/sys/kernel/io_uring_disabled", f"{switch}\n")
        assert machine.probe()["kernel"]["features"] == {"vhost-net": True, "vhost-vsock": False, "io_uring": offered}


def test_with_a_libvirt_that_cannot_say_qemu_is_asked_for_snp(machine):
    def libvirt_before_10_5(machine_type):
        machine.options["--domcaps"] = machine.write("domcaps.xml", f"""<domainCapabilities>
            <machine>{machine_type}</machine><features><sev supported='yes'/></features></domainCapabilities>""")

    libvirt_before_10_5("pc-q35-8.1")
    assert variants(machine.probe()) == [SEV, ES]
    assert machine.doctor()["qemu"]["remedy"] == "install QEMU 9.1 or later"
    machine.qemu("8.1.5", "sev-guest", "sev-snp-guest")  # a build with SNP added
    assert variants(machine.probe()) == ALL

    libvirt_before_10_5("pc-q35-rhel9.4.0")
    machine.qemu("8.2.0", "sev-guest")
    assert variants(machine.probe()) == [SEV, ES]


@pytest.mark.parametrize("family, model, tcb, offered", [
    (25, 1, 0xdb1a000000000004, True), (25, 1, 0xdb1b000000000004, False), (25, 17, 0x541c00000000000a, False),
    (26, 2, 0x5100000003010101, True), (26, 2, 0x5100000004010101, False), (26, 0x50, 0x51ff0000ff010101, True)])
def test_es_is_not_offered_where_the_firmware_forbids_it_beside_snp(machine, family, model, tcb, offered):
    machine.write("proc/cpuinfo", f"cpu family\t: {family}\nmodel\t\t: {model}\n")
    machine.firmware(tcb=(tcb, tcb))
    assert variants(machine.probe()) == (ALL if offered else [SEV, SNP])
    assert offered or "AMD-SB-3023" in machine.plan("variant='sev-es'", expect=3)["reasons"][0]
    machine.parameters(sev_snp="N\n")
    assert variants(machine.probe()) == [SEV, ES]


def test_a_failing_snp_status_is_reported(machine):
    machine.firmware(tcb=None)
    assert variants(machine.probe()) == [SEV, ES]
    assert "does not report SNP's status" in machine.doctor()["sev-device"]["message"]


@pytest.mark.parametrize("offline, snp, healthy", [("", "Y", True), ("16-31", "Y", False), ("3,32-127", "Y", False),
                                                   ("32-127", "Y", True), ("16-31", "N", True)])
def test_doctor_fails_an_snp_host_with_cpus_offline(machine, offline, snp, healthy):
    machine.parameters(sev_snp=snp)
    machine.write("sys/devices/system/cpu/present", "0-31\n")
    machine.write("sys/devices/system/cpu/offline", f"{offline}\n")
    report = machine.doctor(expect=0 if healthy else 3)
    assert healthy or (troubles(report) == {"cpus-online": "fail"} and "BIOS" in report["cpus-online"]["remedy"])


@pytest.mark.parametrize("members, cause", [
    ({"qemu": {"version": "10"}}, 'must be like "10.0.2"'),
    ({"qemu": {"features": {"spiec": True}}}, 'did you mean "spice"'),
    ({"kernel": {"snp_policy_allowed": "bffff"}}, "hexadecimal mask"),
    ({"kernel": {"snp_policy_allowed": "0x2ffff", "snp_policy_required": "0x30000"}}, "has a bit that")])
def test_bad_facts_are_named(tmp_path, members, cause):
    assert cause in nsevctl("probe", "--host-facts", facts_with(tmp_path, **members), expect=2).stderr
