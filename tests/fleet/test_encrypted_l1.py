# SPDX-License-Identifier: LGPL-2.1-or-later
"""Nova's compute host is an SNP L1 on the emulated machine, and nothing in it is rehearsed."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from fleet_harness import Fleet, printed_flavors
from harness import TOP, eventually, run
from lab import machine, parts
from lab.fleet import cloud, root
from lab.guests import GUEST_ARGUMENTS
from lab.hosts import L0, L1
from lab.l1 import Resources
from lab_harness import tenant

SECONDS = 600
NAME, RAM = "l1", 256
# Nova is slow in the emulated machine, whose clock also falls behind the controller's.
PATIENCE = [f"OS_DEFAULT__{name}={SECONDS}" for name in (
    "SERVICE_DOWN_TIME", "RPC_RESPONSE_TIMEOUT", "REPORT_INTERVAL", "UPDATE_RESOURCES_INTERVAL",
    "SYNC_POWER_STATE_INTERVAL")] + ["OS_OSLO_MESSAGING_RABBIT__HEARTBEAT_TIMEOUT_THRESHOLD=0"]
ON_KVM = ["OS_LIBVIRT__VIRT_TYPE=kvm", "OS_LIBVIRT__CPU_MODE=host-passthrough", "OS_LIBVIRT__CPU_MODELS=",
          "OS_WORKAROUNDS__SKIP_CPU_COMPARE_AT_STARTUP=true", "OS_LIBVIRT__MEM_STATS_PERIOD_SECONDS=0"]


def uplink(tap):
    return ["-netdev", f"tap,id=uplink,ifname={tap},script=no,downscript=no",
            *machine.virtio("net", "netdev=uplink", "romfile=", f"mac=52:54:00:00:01:0{tap[1]}")]


def disk(path):
    return ["-drive", f"id=nova,file={path},format=raw,if=none,readonly=on", *machine.virtio("blk", "drive=nova")]


def attesting_initrd(directory):
    shutil.copy(Path(__file__).with_name("attesting-init"), directory)
    shutil.copy(parts.get("guest-initrd"), directory / "initrd")
    run("sh", "-c", "echo attesting-init | cpio --quiet -o -H newc >>initrd", cwd=directory)
    return directory / "initrd"


def start_nova(l1, running):
    """Returns the flavors that it prints."""
    state, address = running.prepare_host(NAME)
    shutil.copytree(state / "nova", l1.state / "nova")
    shutil.copy(TOP / "nova-driver/nsev-nova-flavors", l1.state / "nova")
    inside = shlex.join(map(str, root.inside(Path("/tmp/openstack"), Path("/lab/nova"))))
    return printed_flavors(l1.read(f"""echo {NAME} >/proc/sys/kernel/hostname
        ip link set eth0 up; ip address add {address}/24 dev eth0
        mkdir -p /tmp/openstack /var/lib/libvirt/nova; mount -o ro /dev/vdb /tmp/openstack
        mount -t tmpfs -o size=4G nova /var/lib/libvirt/nova
        {inside} /opt/compute {NAME} {address} {shlex.join(PATIENCE + ON_KVM)}
        {inside} /srv/nsev-nova-flavors small --ram={RAM} --disk=1"""))


@pytest.mark.timeout(3 * SECONDS)
def test_a_tenant_attests_its_server(tmp_path):
    parts.build_all()
    image, kernel, initrd = tmp_path / "openstack.img", parts.get("kernel") / "vmlinuz", attesting_initrd(tmp_path)
    command_line, nonce = f"{GUEST_ARGUMENTS} rdinit=/attesting-init", os.urandom(64).hex()

    with cloud.running(tmp_path, {}, {"controller": PATIENCE}) as running:
        # By now Python has compiled much of it.
        run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", running.tree, image, "3G")
        run("sh", "-ec", "ip tuntap add l0 mode tap; ip link set l0 up master services")
        with L0(tmp_path / "l0", "sev-snp", bare=True, devices=uplink("l0") + disk(image)) as l0:
            l0.sh("ip link set eth0 up master lab0; ip tuntap add l1 mode tap; ip link set l1 up master lab0")
            l1 = L1(l0, Resources(arguments=uplink("l1") + disk("/dev/vdb")))
            fleet = Fleet(running, start_nova(l1, running), RAM, SECONDS)
            running.await_host(NAME, SECONDS)
            assert "CUSTOM_NSEV_EMULATED_OWN_KEY_SNP" in fleet.placement(NAME, "traits")

            fleet.image = running.add_kernel_image(nonce, kernel, initrd, command_line)
            server = fleet.start("own-key-snp-attested")
            eventually(lambda: " end" in l1.read("cat /var/lib/libvirt/nova/instances/*/console.log"), SECONDS)
            (tmp_path / "report").write_text(re.search(r"report (\w+) end", server.console())[1])

            guest = l1.json(f"show {server.uuid}")
            assert (guest["mechanism"], guest["tenant"]) == ("virtualization", server.user.project_id)
            assert sum(l1.real_asids()[1].values()) == 1
            cpu = [re.search(rf"^{name}\s*: (\d+)", l1.read("cat /proc/cpuinfo"), re.MULTILINE)[1]
                   for name in ("cpu family", "model", "stepping")]

            server.delete()
            eventually(lambda: not fleet.servers(), SECONDS)
            assert l1.json("list")["guests"] == [] and l0.complaints() == ""

    def verify(line, data, expect):
        return tenant("verify", tmp_path / "report", "--variant", "sev-snp", "--firmware", parts.get("OVMF.amdsev.fd"),
                      "--kernel", kernel, "--initrd", initrd, "--append", line, "--vcpu-type", ",".join(cpu),
                      "--report-data", data, expect=expect)["valid"]

    assert verify(command_line, nonce, 0)
    assert not verify(f"{command_line} init=/bin/sh", nonce, 5) and not verify(command_line, "00", 5)
