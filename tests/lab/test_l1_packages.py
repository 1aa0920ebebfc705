# SPDX-License-Identifier: LGPL-2.1-or-later
"""docs/install.md from end to end: the packages in L0 and in an attested L1, under systemd, udev and AppArmor."""

import json
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import TOP, domain, run
from lab import images, linux, system_image
from lab.common import wait_until
from lab.guests import GUEST_ARGUMENTS, MECHANISMS
from lab.installed import KERNEL_ARGUMENTS, L1_ADDRESS, InstalledL0, InstalledL1
from lab_harness import LAB_ENVIRONMENT, SECONDS_WITH_BUILDS, lab_command
from nesting import pool
from unlocking import READY, KeyHolder

SECONDS = 2 * 3600
STEP_SECONDS = 1800
ASIDS, WINDOW_MIB = 2, 1024
BOOT = "/var/lib/libvirt/boot"
OURS = "nsev nsev-qemu nsev-ovmf"
NSEV = "{urn:nsev:guest:1}"


class Owner(KeyHolder):
    """Of L1. It takes all that is measured from the packages."""

    def __init__(self, home, packages):
        super().__init__(home, DOMAIN="l1.xml")
        home.mkdir()
        for pattern in "linux-image-*.deb", "nsev-ovmf_*.deb":
            run("dpkg-deb", "--extract", *packages.glob(pattern), home / "unpacked")
        kernel, = home.glob("unpacked/boot/vmlinuz-*")
        self.release_name = kernel.name.removeprefix("vmlinuz-")
        shutil.copy(kernel, home / "vmlinuz")
        shutil.copy(home / "unpacked/usr/share/nsev/OVMF.amdsev.fd", home)
        self.run("make-disk", system_image.disk(), timeout=STEP_SECONDS)
        self.run("make-initrd", self.release_name, "unpacked")
        self.write_domain(WINDOW_MIB)

    def write_domain(self, window_mib):
        """The example, cut down to the lab."""
        l1 = ElementTree.parse(TOP / "examples/l1.xml")
        l1.find(f".//{NSEV}nested").set("asids", str(ASIDS))
        l1.find(f".//{NSEV}window").set("size-mib", str(window_mib))
        l1.find("memory").text, l1.find("vcpu").text = "3", "2"
        l1.find("cpu").set("check", "none")
        line = l1.find("os/cmdline")
        line.text = f"{re.sub('address=[0-9.]*', f'address={L1_ADDRESS}', line.text)} {KERNEL_ARGUMENTS}"
        disk, interface = l1.find("devices/disk"), l1.find("devices/interface")
        disk.set("type", "block")
        disk.find("source").attrib = {"dev": "/dev/vdb"}
        interface.set("type", "bridge")
        interface.find("source").attrib = {"bridge": "lab0"}
        ElementTree.SubElement(l1.find("devices/serial"), "log", file="/var/log/libvirt/qemu/l1-console.log")
        l1.write(self.home / "l1.xml")


def install(host, directory):
    host.sh(f"DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends {directory}/*.deb")


def check_doctor(host, *must_pass):
    report = json.loads(host.sh("nsevctl doctor --json", None).stdout)
    assert [check for check in report["checks"] if check["status"] in ("warn", "fail")] == []
    assert {check["name"] for check in report["checks"] if check["status"] == "pass"} >= set(must_pass)


def check_confined(host, name):
    """By libvirt as Debian sets it up, with no change to its configuration."""
    program, label, user = host.read(f"""cd /proc/$(cat /run/libvirt/qemu/{name}.pid)
        readlink exe; cat attr/current; stat -c %U task""").splitlines()
    assert (program, user) == ("/usr/bin/nsev-qemu-system-x86_64", "libvirt-qemu")
    assert re.fullmatch(r"libvirt-[-0-9a-f]{36} \(enforce\)", label)
    assert host.read("stat -c '%G %a' /dev/sev") == "kvm 660"


def await_console(host, name, text):
    def console():
        return host.sh(f"cat /var/log/libvirt/qemu/{name}-console.log", None).stdout

    wait_until(lambda: re.search(f"{text}|Kernel panic", console()), STEP_SECONDS, 20)
    assert text in console()


def start_l1(l0, owner):
    for name in "vmlinuz", "initrd", "l1.xml":
        shutil.copy(owner.home / name, l0.state)
    l0.sh(f"install -D -m 644 -t {BOOT}/l1 /lab/vmlinuz /lab/initrd; nsevctl create /lab/l1.xml")
    check_confined(l0, "l1")
    assert pool(l0, "asid-es-snp")["used"] == 1 + ASIDS
    await_console(l0, "l1", READY)


def unlock(l0, owner):
    def ask(request):
        return l0.read(f"echo {shlex.quote(request.strip())} | busybox nc -w 300 {L1_ADDRESS} 7000")

    evidence = ask(owner.challenge())
    # L0 puts the windows on the command line, where they are measured with the rest.
    owner.write_domain(WINDOW_MIB // 2)
    assert owner.objections(evidence) == ["measurement"]
    owner.write_domain(WINDOW_MIB)
    assert ask(owner.release(evidence).stdout) == "unlocked"


def check_selftest(l1):
    printed = l1.read(f"nsevctl selftest --timeout {STEP_SECONDS}")
    report = json.loads(l1.read("cat nsev-selftest.json"))
    assert "emulated" in printed
    assert (report["passed"], report["emulated"], report["rehearsal"]) == (True, True, False)
    assert sorted((guest["mechanism"], guest["variant"], guest["passed"]) for guest in report["guests"]) == [
        (mechanism, "sev-snp", True) for mechanism in sorted(MECHANISMS)]
    assert l1.json("list")["guests"] == [] and l1.read(f"ls {BOOT}") == ""


def run_both_mechanisms(l1):
    """Side by side. The guest with a key of its own has its kernel measured, and so runs the other firmware."""
    (l1.l0.state / "guest").mkdir(exist_ok=True)
    shutil.copy(images.initrd(linux.lab_kernel(), "guest"), l1.l0.state / "guest")
    l1.receive("/lab/guest", BOOT)
    l1.sh(f"cp /boot/vmlinuz-$(uname -r) {BOOT}/vmlinuz")
    for name, request in zip(MECHANISMS, ("l1='untrusted' attestation='hardware'",
                                          "l1='trusted' mechanism='passthrough'")):
        xml = domain(name, request, type="kvm", memory="<memory unit='MiB'>256</memory>", kernel=f"{BOOT}/vmlinuz",
                     os=f"<initrd>{BOOT}/initrd</initrd><cmdline>{GUEST_ARGUMENTS}</cmdline>",
                     devices=f"<serial type='pty'><log file='/var/log/libvirt/qemu/{name}-console.log'/></serial>",
                     extra="<cpu mode='host-passthrough'/><features><acpi/></features>")
        l1.sh(f"echo {shlex.quote(xml)} | nsevctl create -")
        check_confined(l1, name)
        await_console(l1, name, "Hello from the shell")
    assert sorted((guest["mechanism"], guest["state"], guest["confirmed"]) for guest in l1.json("list")["guests"]) == [
        (mechanism, "running", True) for mechanism in sorted(MECHANISMS)]


def changes_to_debian(host):
    """Never nothing: the disk has no manual pages."""
    return host.read("dpkg --verify qemu-system-x86 libvirt-daemon-driver-qemu")


def go_back(l0, owner):
    l0.sh("nsevctl delete --force l1")
    assert pool(l0, "asid-es-snp")["used"] == 0
    l0.sh(f"apt-get purge --yes {OURS} linux-image-{owner.release_name}")
    assert l0.read("find /boot /etc /usr /var/lib -xdev -name '*nsev*'") == ""
    assert l0.read("virsh list --all --name") == ""


@pytest.mark.timeout(SECONDS_WITH_BUILDS + SECONDS)
def test_the_packages_make_an_l0_and_an_l1_that_runs_both_mechanisms(tmp_path):
    state = tmp_path / "l0"
    made = run(*lab_command("packages", "--kernel-config", "lab", "--output", state / "packages"),
               env=LAB_ENVIRONMENT, timeout=SECONDS_WITH_BUILDS).stdout.split()
    assert {Path(file).name.partition("_")[0] for file in made} >= set(OURS.split())
    owner = Owner(tmp_path / "owner", state / "packages")

    def boot():
        return InstalledL0(state, owner.home / "vmlinuz", owner.home / "disk.img", SECONDS)

    with boot() as l0:
        at_first = changes_to_debian(l0)
        install(l0, "/lab/packages")
        l0.power_off()

    with boot() as l0:
        check_doctor(l0, "l0", "l0-emulator", "measured-firmware", "device-acl", "hook", "nsevd")
        start_l1(l0, owner)
        unlock(l0, owner)

        l1 = InstalledL1(l0, "l1")
        assert wait_until(l1.answers, STEP_SECONDS, 20)
        l1.receive("/lab/packages", "/run/packages")
        install(l1, "/run/packages")
        # Under emulation, libvirt's first look at QEMU takes longer than doctor waits.
        l1.sh("systemctl restart libvirtd; virsh domcapabilities")
        check_doctor(l1, "passthrough", "passthrough-firmware", "l1-debug", "l1-swap", "l1-ledger")
        assert (pool(l1, "asid-es-snp")["total"], pool(l1, "gpa")["total"]) == (ASIDS, WINDOW_MIB)
        check_selftest(l1)
        run_both_mechanisms(l1)

        go_back(l0, owner)
        assert changes_to_debian(l0) == at_first
        assert l0.complaints() == ""
