# SPDX-License-Identifier: LGPL-2.1-or-later
"""The steps of docs/install.md, from the packages to an attested L1."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

from harness import TOP, run
from lab.common import wait_until
from lab.installed import KERNEL_ARGUMENTS, L1_ADDRESS, InstalledL1
from lab_harness import LAB_ENVIRONMENT, SECONDS_WITH_BUILDS, lab_command
from nesting import pool
from unlocking import READY, KeyHolder

KERNEL_CONFIG = os.environ.get("NSEV_KERNEL_CONFIG", "lab")
BUILD_SECONDS = SECONDS_WITH_BUILDS * (1 if KERNEL_CONFIG == "lab" else 12)
STEP_SECONDS = 1800
ASIDS, WINDOW_MIB = 2, 1024
BOOT = "/var/lib/libvirt/boot"
NSEV = "{urn:nsev:guest:1}"


def make_packages(directory):
    made = run(*lab_command("packages", "--kernel-config", KERNEL_CONFIG, "--output", directory),
               env=LAB_ENVIRONMENT, timeout=BUILD_SECONDS).stdout
    # The hosts are given all that is in the directory, and have no use for the lab's own package.
    *for_hosts, for_developers = map(Path, made.splitlines())
    assert for_developers.match("lab/nsev-lab_*.deb")
    for_developers.unlink()
    return for_hosts


class Owner(KeyHolder):
    """Of L1. It takes all that is measured from the packages."""

    def __init__(self, home, packages, disk):
        super().__init__(home, DOMAIN="l1.xml")
        home.mkdir()
        for pattern in "linux-image-*.deb", "nsev-ovmf_*.deb":
            run("dpkg-deb", "--extract", *packages.glob(pattern), home / "unpacked")
        kernel, = home.glob("unpacked/boot/vmlinuz-*")
        self.release_name = kernel.name.removeprefix("vmlinuz-")
        shutil.copy(kernel, home / "vmlinuz")
        shutil.copy(home / "unpacked/usr/share/nsev/OVMF.amdsev.fd", home)
        self.run("make-disk", disk, timeout=STEP_SECONDS)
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
    assert host.read("stat -c '%G %a' /dev/sev") == "libvirt-qemu 660"


def await_console(host, name, pattern, seconds=STEP_SECONDS):
    def console():
        return host.sh(f"cat /var/log/libvirt/qemu/{name}-console.log", None).stdout

    wait_until(lambda: re.search(f"{pattern}|Kernel panic", console()), seconds, 20)
    assert re.search(pattern, console())


def start_l1(l0, owner):
    for name in "vmlinuz", "initrd", "l1.xml":
        shutil.copy(owner.home / name, l0.state)
    l0.sh(f"install -D -m 644 -t {BOOT}/l1 /lab/vmlinuz /lab/initrd; nsevctl create /lab/l1.xml")
    check_confined(l0, "l1")
    assert pool(l0, "asid-es-snp")["used"] == 1 + ASIDS
    await_console(l0, "l1", READY)


def unlock(l0, owner):
    """Returns L1, once it has booted."""
    def ask(request):
        return l0.read(f"echo {shlex.quote(request.strip())} | busybox nc -w 300 {L1_ADDRESS} 7000")

    evidence = ask(owner.challenge())
    # L0 puts the windows on the command line, where they are measured with the rest.
    owner.write_domain(WINDOW_MIB // 2)
    assert owner.objections(evidence) == ["measurement"]
    owner.write_domain(WINDOW_MIB)
    assert ask(owner.release(evidence).stdout) == "unlocked"

    l1 = InstalledL1(l0, "l1")
    assert wait_until(l1.answers, STEP_SECONDS, 20)
    return l1
