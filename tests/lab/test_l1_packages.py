# SPDX-License-Identifier: LGPL-2.1-or-later
"""docs/install.md from end to end: the packages in L0 and in an attested L1, under systemd, udev and AppArmor."""

import json
import shlex
import shutil

import pytest

from harness import TOP, domain, run
from installing import (ASIDS, BUILD_SECONDS, KERNEL_CONFIG, SITE_SECONDS, STEP_SECONDS, WINDOW_MIB, await_console,
                        check_confined, check_doctor)
from lab import cache, images, kernel_packages, linux
from lab.common import environment
from lab.guests import GUEST_ARGUMENTS, MECHANISMS
from nesting import pool

BOOT = "/var/lib/libvirt/boot"

pytestmark = [pytest.mark.xdist_group("installed"), pytest.mark.timeout(BUILD_SECONDS + SITE_SECONDS)]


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


def test_the_packages_make_an_l0(site):
    check_doctor(site.l0, "l0", "l0-emulator", "measured-firmware", "device-acl", "hook", "nsevd")
    check_confined(site.l0, "l1")
    assert pool(site.l0, "asid-es-snp")["used"] == 1 + ASIDS


def test_the_packages_make_an_l1_that_runs_both_mechanisms(site):
    l1 = site.l1
    check_doctor(l1, "passthrough", "passthrough-firmware", "l1-debug", "l1-swap", "l1-ledger")
    assert (pool(l1, "asid-es-snp")["total"], pool(l1, "gpa")["total"]) == (ASIDS, WINDOW_MIB)
    check_selftest(l1)
    run_both_mechanisms(l1)
    for name in MECHANISMS:
        l1.sh(f"nsevctl delete --force {name}")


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
