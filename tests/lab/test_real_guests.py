# SPDX-License-Identifier: LGPL-2.1-or-later
"""docs/first-guest.md, word for word, in an installed L1: virt-install starts Debian 13 by each mechanism."""

import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from harness import TOP, domain
from installing import INSTALLED, KERNEL_CONFIG, await_console, check_confined, check_doctor
from lab.guests import MECHANISMS
from lab_harness import FEATURES

BOOT_SECONDS = 3600
IMAGE = "/var/lib/libvirt/images/debian-13.qcow2"
FILTER = "libnsev-filter.so"

pytestmark = INSTALLED


def commands(heading):
    """The shell block under one of the page's headings."""
    section = (TOP / "docs/first-guest.md").read_text().split(f"\n## {heading}\n")[1]
    return re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]


class RealGuest:
    PAGE = {"virtualization": ("bank", "A guest with its own key"), "passthrough": ("build", "A passthrough guest")}

    def __init__(self, l1, mechanism):
        self.l1, self.mechanism = l1, mechanism
        self.name, self.heading = self.PAGE[mechanism]

    def install(self):
        self.l1.sh(commands(self.heading))
        await_console(self.l1, self.name, r"Cloud-init v\. \S+ finished", BOOT_SECONDS)
        return self

    def log_in(self):
        return self.l1.read(f"guest={self.name}\n{commands('Logging in')}")

    def read(self, script):
        """Over SSH, as the page logs in."""
        find_address, ssh = commands("Logging in").splitlines()[:2]
        login = ssh.partition(' "')[0]
        return self.l1.read(f"guest={self.name}\n{find_address}\n{login} {shlex.quote(script)}")


@pytest.fixture(scope="module")
def l0(site):
    return site.l0


@pytest.fixture(scope="module")
def l1(site):
    """The cloud image comes on a disk of its own, as copying it through two levels would take minutes."""
    site.l0.sh("virsh attach-disk l1 /dev/vdb vdc --sourcetype block")
    site.l1.sh(f"""until [ -e /dev/vdc ]; do sleep 1; done
        mount /dev/vdc /mnt; touch {IMAGE}; mount --bind /mnt/debian-13.qcow2 {IMAGE}""")
    site.l1.sh(commands("What you need"))
    yield site.l1
    for guest in site.l1.json("list")["guests"]:
        site.l1.sh(f"nsevctl delete --force {guest['name']}")


@pytest.fixture(scope="module")
def guests(l1):
    """Gives the guest of a mechanism, which is installed once and then left running."""
    installed = {}

    def get(mechanism):
        if mechanism not in installed:
            installed[mechanism] = RealGuest(l1, mechanism).install()
        return installed[mechanism]

    return get


@pytest.fixture(params=MECHANISMS)
def guest(request, guests):
    return guests(request.param)


def test_the_filter_renders_and_refuses_in_a_confined_libvirtd(l1):
    xml = shlex.quote(domain("filtered", "l1='untrusted'", type="kvm"))
    # With no pause in which nsevd could replace the definition afterwards.
    defined = l1.read(f"echo {xml} >filtered.xml; virsh 'define filtered.xml; dumpxml filtered; undefine filtered'")
    assert "<launchSecurity type='sev-snp'" in defined
    refusal = l1.sh("sed -i s/untrusted/untrustd/ filtered.xml; virsh define filtered.xml", 1).stderr
    assert "untrustd" in refusal and "untrusted" in refusal

    label, *mapped = l1.read("cd /proc/$(systemctl show -P MainPID libvirtd); cat attr/current maps").splitlines()
    assert label == "libvirtd (enforce)"
    assert any(line.endswith(FILTER) for line in mapped)


def test_virt_install_starts_debian_encrypted(guest):
    # It is L1 that validates a passthrough guest's pages, and the guest's kernel acts as under ES.
    seen = "sev-es" if guest.mechanism == "passthrough" else "sev-snp"
    assert f"Memory Encryption Features active: {FEATURES[seen]}\n" in guest.log_in()
    shown = guest.l1.json(f"show {guest.name}")
    assert (shown["mechanism"], shown["variant"], shown["confirmed"]) == (guest.mechanism, "sev-snp", True)
    check_confined(guest.l1, guest.name)
    assert FILTER not in guest.l1.read(f"cat /proc/$(cat /run/libvirt/qemu/{guest.name}.pid)/maps")


def test_it_is_a_whole_system_on_an_overlay(guest):
    *facts, release, line = guest.read(""". /etc/os-release; echo $VERSION_ID; systemctl is-system-running --wait
        findmnt -no SOURCE /; findmnt -no SOURCE /boot/efi; cat /run/cloud-init/cloud-id; uname -r
        cat /proc/cmdline""").splitlines()
    assert facts == ["13", "running", "/dev/vda1", "/dev/vda15", "nocloud"]
    if guest.mechanism == "passthrough":
        assert release == guest.l1.read("uname -r")
    else:
        # Only GRUB says which image it has booted.
        assert re.fullmatch(r"6\.12\.\d+\+deb13-amd64", release) and line.startswith("BOOT_IMAGE=")

    disk = ElementTree.fromstring(guest.l1.read(f"virsh dumpxml {guest.name}")).find("devices/disk")
    assert (disk.find("driver").get("type"), disk.find("backingStore/source").get("file")) == ("qcow2", IMAGE)


def test_its_packets_go_through_vhost(guest):
    def wakeups():
        """Of the kernel's worker, which is among QEMU's threads."""
        return int(guest.l1.read(f"""cd /proc/$(cat /run/libvirt/qemu/{guest.name}.pid)/task
            awk '/^voluntary_ctxt/ {{ print $2 }}' $(dirname $(grep -l ^vhost- */comm))/status"""))

    before = wakeups()
    assert guest.read("echo hello") == "hello"
    assert wakeups() > before
    # QEMU keeps the worker even when it falls back to doing the work itself.
    query = {"execute": "x-query-virtio-status", "arguments": {"path": "/machine/peripheral/net0/virtio-backend"}}
    status = guest.l1.read(f"virsh qemu-monitor-command {guest.name} {shlex.quote(json.dumps(query))}")
    assert json.loads(status)["return"]["vhost-started"] is True


def test_the_kernel_has_mitigations_at_each_level_unless_it_is_the_labs(l0, l1, guests):
    """The lab's configuration has none, which shows that this can tell."""
    for level in l0, l1, guests("passthrough"):
        release, *verdicts = level.read("""uname -r
            cat /sys/devices/system/cpu/vulnerabilities/spectre_v[12]""").splitlines()
        assert (release.endswith("-nsev"), [verdict.startswith("Mitigation") for verdict in verdicts]) == (
            (False, [False, False]) if KERNEL_CONFIG == "lab" else (True, [True, True]))


def test_doctor_passes_with_both_running(l1, guests):
    for mechanism in MECHANISMS:
        guests(mechanism)
    check_doctor(l1, "filter", "hook", "passthrough", "in-effect")
