# SPDX-License-Identifier: LGPL-2.1-or-later
"""docs/install.md from end to end: the packages in L0 and in an attested L1, under systemd, udev and AppArmor."""

import json
import shlex
import shutil

import pytest

from harness import TOP, domain, run
from installing import (ASIDS, BOOT, BUILD_SECONDS, KERNEL_CONFIG, STEP_SECONDS, WINDOW_MIB, Owner, await_console,
                        check_confined, check_doctor, make_packages, start_l1, unlock)
from lab import cache, images, kernel_packages, linux, system_image
from lab.common import environment
from lab.guests import GUEST_ARGUMENTS, MECHANISMS
from lab.installed import InstalledL0
from nesting import pool

SECONDS = 2 * 3600
OURS = "nsev nsev-qemu nsev-ovmf"


def install(host, directory):
    host.sh(f"DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends {directory}/*.deb")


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
    l0.sh(f"apt-get purge --yes {OURS} linux-{{image,headers}}-{owner.release_name}")
    assert l0.read("find /boot /etc /usr /var/lib -xdev -name '*nsev*'") == ""
    assert l0.read("virsh list --all --name") == ""


@pytest.mark.xdist_group("installed")
@pytest.mark.timeout(BUILD_SECONDS + SECONDS)
def test_the_packages_make_an_l0_and_an_l1_that_runs_both_mechanisms(tmp_path):
    state = tmp_path / "l0"
    made = make_packages(state / "packages")
    assert {file.name.partition("_")[0] for file in made} >= set(OURS.split())
    # The hosts need their kernel's modules to boot at all.
    kernel = [file for file in made if file.name.startswith("linux-")]
    image = system_image.make(tmp_path / "image", kernel, {})
    owner = Owner(tmp_path / "owner", state / "packages", image.disk)
    for file in kernel:
        file.unlink()

    def boot():
        return InstalledL0(state, image, owner.home / "disk.img", SECONDS)

    with boot() as l0:
        at_first = changes_to_debian(l0)
        install(l0, "/lab/packages")
        l0.power_off()

    with boot() as l0:
        check_doctor(l0, "l0", "l0-emulator", "measured-firmware", "device-acl", "hook", "nsevd")
        start_l1(l0, owner)
        l1 = unlock(l0, owner)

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


@pytest.mark.timeout(BUILD_SECONDS)
def test_the_headers_build_a_module_for_the_packaged_kernel(tmp_path):
    headers, image = kernel_packages.packages(KERNEL_CONFIG)
    root = tmp_path / "root"
    run("dpkg-deb", "--extract", image, root)
    run("dpkg-deb", "--extract", headers, root)
    modules, = root.glob("lib/modules/*")

    # It calls what only our patches declare and export.
    build = cache.Build("a module", tmp_path / "module")
    linked = (modules / "build").readlink().relative_to("/")
    linux.build_module(build, TOP / "tests/lab/module/requests.c", root / linked)
    ours, packaged = (run("modinfo", "--field", "vermagic", module, env=environment()).stdout
                      for module in (build.out / "requests.ko", next(modules.rglob("kvm.ko*"))))
    assert ours == packaged and ours.startswith(modules.name)
