# SPDX-License-Identifier: LGPL-2.1-or-later
"""The steps of docs/install.md, from the packages to an attested L1."""

import json
import os
import re
import shlex
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import run
from lab import cloud_image, system_image
from lab.common import environment, wait_until
from lab.installed import KERNEL_ARGUMENTS, L1_SSH_PORT, SSH_PORT, InstalledL0, InstalledL1
from lab.machine import COMMON_ARGUMENTS
from lab_harness import LAB_ENVIRONMENT, SECONDS_WITH_BUILDS, chip, lab_command, trust_in_reports

KERNEL_CONFIG = os.environ.get("NSEV_KERNEL_CONFIG", "lab")
BUILD_SECONDS = SECONDS_WITH_BUILDS * (1 if KERNEL_CONFIG == "lab" else 12)
STEP_SECONDS = 1800
SITE_SECONDS = 4 * 3600
INSTALLED = [pytest.mark.nested, pytest.mark.xdist_group("installed"),
             pytest.mark.timeout(BUILD_SECONDS + SITE_SECONDS)]
ASIDS, WINDOW_MIB = 2, 1024
# Under emulation, a service that is only slow would be taken for hung.
PATIENCE = "systemd.default_timeout_start_sec=1h systemd.service_watchdogs=no systemd.mask=timers.target"
GUEST_APPEND = f"{COMMON_ARGUMENTS.removeprefix('console=ttyS0 ')} {PATIENCE}"
POLICY = json.dumps({"format": 1, "rules": [{"name": "default", "networks": ["default"]}]})
UPLOADS = "/var/lib/libvirt/images/nsev"


@dataclass
class Packages:
    for_hosts: list[Path]
    for_xen: Path
    for_tenants: Path

    @property
    def kernel(self):
        return [file for file in self.for_hosts if file.name.startswith("linux-")]


def make_packages(directory):
    made = run(*lab_command("packages", "--kernel-config", KERNEL_CONFIG, "--output", directory),
               env=LAB_ENVIRONMENT, timeout=BUILD_SECONDS).stdout
    *for_hosts, for_xen, for_nova, for_tenants, for_developers = map(Path, made.splitlines())
    assert for_xen.match("xen/nsev-xen_*.deb") and for_nova.match("nova/nsev-nova_*.deb")
    assert for_tenants.match("tenant/nsev-tenant_*.deb") and for_developers.match("lab/nsev-lab_*.deb")
    assert {file.name.partition("_")[0] for file in for_hosts} >= {"nsev", "nsev-qemu", "nsev-ovmf"}
    return Packages(for_hosts, for_xen, for_tenants)


class Account:
    """Somebody on the tenant's computer, who trusts the lab's root."""

    def __init__(self, computer, user):
        self.computer, self.user = computer, user
        self.home = computer.add_account(user)
        self.store = self.home / ".local/share/nsev"
        shutil.copytree(chip(), self.home / "chip", ignore=shutil.ignore_patterns("fuses"))
        self.trust = shlex.join(str(word).replace(str(chip()), "chip") for word in trust_in_reports())
        self.sh("mkdir -m 700 .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519")

    def sh(self, script, expect=0):
        return self.computer.sh(self.user, script, expect)

    def read(self, script):
        return self.sh(script).stdout.strip()

    def json(self, command, expect=0):
        return json.loads(self.sh(f"nsevctl {command} --json", expect).stdout)

    def deploy(self, arguments, expect=0):
        return self.json(f"deploy {arguments} {self.trust} --wait {STEP_SECONDS}", expect)

    def decisions(self, guest):
        return (self.store / f"guests/{guest}/decisions.log").read_text()

    def get_login(self, host, name, port):
        """The host's root makes an ordinary account that may manage guests."""
        key = (self.home / ".ssh/id_ed25519.pub").read_text().strip()
        host_key = host.read(f"""useradd --create-home --groups nsev-tenants {self.user}
            echo {key} | install -D /dev/stdin /home/{self.user}/.ssh/authorized_keys -m 644
            cat /etc/ssh/ssh_host_ed25519_key.pub""")
        self.sh(f"""printf '%s\\n' 'Host {name}' 'HostName 127.0.0.1' 'Port {port}' >>.ssh/config
            echo '[127.0.0.1]:{port} {host_key}' >>.ssh/known_hosts""")


class Provider(Account):
    def __init__(self, computer):
        super().__init__(computer, "provider")

    def build_l1(self, directory, packages):
        """From a system of this machine's release, for which the packages were built."""
        # The default reserve is for larger hosts, and would leave this L1 no room for a real guest.
        (self.home / "files/etc/nsev").mkdir(parents=True)
        (self.home / "files/etc/nsev/nsevd.json").write_text(json.dumps({"format": 1, "host_reserve_mib": 768}))
        (self.home / "files/etc/nsev/policy.json").write_text(POLICY)
        (self.home / "packages").mkdir()
        for file in packages.for_hosts:
            shutil.copy(file, self.home / "packages")
        shutil.move(system_image.make_disk(directory, {}, ""), self.home / "system.img")
        self.sh(f"""nsevctl image build l1 --as-l1 --from system.img --deb packages --files files \\
            --append '{KERNEL_ARGUMENTS} {PATIENCE}' --console
            rm system.img""")

    def deploy_l1(self, l0):
        self.get_login(l0, "cloud.example", l0.ports[SSH_PORT])
        return self.deploy(f"l1 --host provider@cloud.example --as-l1 --memory 3G --disk 2G --asids {ASIDS} "
                           f"--window {WINDOW_MIB}M")


def install(host, files):
    (host.state / "packages").mkdir()
    for file in files:
        shutil.copy(file, host.state / "packages")
    host.sh("DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends /lab/packages/*.deb")


def admit_tenants(l0):
    """As an L1's image and docs/install.md do."""
    rule = Path(__file__).parents[2] / "image/l1-system/etc/polkit-1/rules.d/50-nsev-tenants.rules"
    l0.sh(f"""groupadd nsev-tenants
        echo {shlex.quote(rule.read_text())} >/etc/polkit-1/rules.d/{rule.name}
        echo {shlex.quote(POLICY)} | install -D -m 644 /dev/stdin /etc/nsev/policy.json
        nsevctl policy reload
        virsh net-list --name | grep -x default || virsh net-start default""")


def changes_to_debian(host):
    """Never nothing: the disk has no manual pages."""
    return host.read("dpkg --verify qemu-system-x86 libvirt-daemon-driver-qemu")


class Site(ExitStack):
    def __init__(self, top, packages, provider):
        super().__init__()
        self.provider = provider
        with self.closing_on_failure():
            self.start_l0(top, packages)
            provider.build_l1(top / "l1-image", packages)
            self.start_l1()

    def closing_on_failure(self):
        guard = ExitStack()
        guard.push(lambda failure, *_: failure and self.close())
        return guard

    def start_l0(self, top, packages):
        # The host needs its kernel's modules to boot at all.
        image = system_image.make(top / "image", packages.kernel)
        spare = top / "cloud-image.img"
        run("mke2fs", "-q", "-t", "ext4", "-d", cloud_image.image().parent, spare, "2G", env=environment())
        with InstalledL0(top / "l0", image, SITE_SECONDS) as l0:
            self.changes_at_first = changes_to_debian(l0)
            install(l0, [file for file in packages.for_hosts if file not in packages.kernel])
            l0.power_off()
        self.l0 = self.enter_context(InstalledL0(top / "l0", image, SITE_SECONDS, spare))
        admit_tenants(self.l0)

    def start_l1(self):
        deployed = self.provider.deploy_l1(self.l0)
        self.l1_measurement = deployed["verification"]["measurement"]
        self.l1 = InstalledL1(self.l0, "l1", deployed["address"])
        self.l0.sh(f"systemd-run busybox nc -ll -p {L1_SSH_PORT} -e busybox nc {self.l1.address} 22")
        assert wait_until(self.l1.answers, STEP_SECONDS, 10)
        # Under emulation, libvirt's first look at QEMU takes longer than doctor waits.
        self.l1.sh("virsh domcapabilities")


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
