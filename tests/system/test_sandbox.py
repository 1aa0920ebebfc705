# SPDX-License-Identifier: LGPL-2.1-or-later
"""The sandbox runs ordinary XML, with pools, networks and bridges, and keeps all of that to itself."""

import os
import re
from pathlib import Path

import pytest

from harness import BIN, TOP, Sandbox, domain, eventually, guest_image, run

as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root keeps its rights when it enters a sandbox")
VIRT_INSTALL = ["virt-install", "--osinfo", "debian11", "--noautoconsole"]


def linux(image, console, devices):
    return domain("web", "l1='trusted'", kernel=image / "vmlinuz", memory="<memory unit='MiB'>256</memory>",
                  os=f"<initrd>{image}/initrd</initrd><cmdline>console=ttyS0 quiet guest=web</cmdline>",
                  devices=f"<serial type='file'><source path='{console}'/></serial>{devices}",
                  extra="<features><acpi/></features>")


def card(kind, source):
    return f"<interface type='{kind}'><source {kind}='{source}'/><model type='virtio'/></interface>"


def boot_sector(text):
    """Writes the text to the first serial port, and halts."""
    code = b"\xba\xf8\x03" + b"".join(b"\xb0%c\xee" % byte for byte in text) + b"\xfa\xf4"
    return code.ljust(510, b"\0") + b"\x55\xaa"


def fetch(sandbox, address):
    return eventually(lambda: sandbox.run("busybox", "wget", "-qO-", f"http://{address}/", expect=None).stdout)


@as_root
def test_a_guest_has_a_volume_the_default_network_and_a_bridge(sandbox, tmp_path):
    console, leases = tmp_path / "console", tmp_path / "leases"
    (tmp_path / "contents").write_text("the ledgers of a bank\n")
    sandbox.virsh(f"vol-create-as default data 1M; vol-upload data {tmp_path}/contents --pool default")
    sandbox.run("ip", "-batch", "-", stdin="link add br0 up type bridge\naddress add 10.1.0.1/24 dev br0\n")
    sandbox.run("dnsmasq", "--conf-file=/dev/null", "--port=0", "--interface=br0", "--bind-interfaces", "--no-ping",
                "--dhcp-range=10.1.0.7,10.1.0.7", f"--dhcp-leasefile={leases}", "--pid-file=/run/br0.pid")
    try:
        sandbox.nsevctl("create", "-", stdin=linux(
            guest_image(), console, card("network", "default") + card("bridge", "br0") +
            "<disk type='volume'><source pool='default' volume='data'/><target dev='vda'/></disk>"))
        lease = eventually(lambda: re.search(r"192\.168\.122\.\d+", sandbox.virsh("domifaddr", "web").stdout), 120)
        eventually(lambda: "10.1.0.7" in leases.read_text())
    finally:
        sandbox.run("pkill", "--pidfile", "/run/br0.pid")

    for address in lease[0], "10.1.0.7":
        assert fetch(sandbox, address).startswith("Hello from the shell of web")
    assert "/dev/vda begins with: the ledgers of a bank" in console.read_text()

    sandbox.reset()
    assert sandbox.virsh("net-dhcp-leases default; vol-list default").stdout.strip() == ""
    assert "br0" not in sandbox.run("ls", "/sys/class/net").stdout.split()


def test_virt_install_and_virt_clone_keep_to_the_sandbox(tmp_path, monkeypatch):
    def machine():
        return [sorted(Path(directory).glob("*")) for directory in (
            "/sys/class/net", "/var/lib/libvirt/images", "/etc/libvirt/storage", "/etc/libvirt/qemu/networks")]

    home, disk, console = tmp_path / "home", tmp_path / "disks/first.img", tmp_path / "console"
    home.mkdir()
    disk.parent.mkdir()
    disk.write_bytes(boot_sector(b"booted").ljust(1 << 20, b"\0"))
    monkeypatch.setenv("HOME", str(home))
    before = machine()

    with Sandbox(tmp_path / "state") as sandbox:
        sandbox.run(*VIRT_INSTALL, "--pxe", "--name", "defaults")
        assert "defaults.qcow2" in sandbox.virsh("vol-list", "default").stdout
        assert sandbox.running() == {"defaults"}
        assert machine() == before
        sandbox.virsh("destroy", "defaults")

        sandbox.run(*VIRT_INSTALL, "--import", "--name", "first", "--disk", disk, "--noreboot",
                    "--serial", f"file,path={console}")
        assert sandbox.virsh("pool-list", "--name").stdout.split() == ["default", "disks"]
        sandbox.run("virt-clone", "--original", "first", "--name", "second", "--auto-clone")
        disk.unlink()
        sandbox.virsh("start", "second")
        # Since 5.0, virt-clone gives the clone a console file of its own.
        console = Path(re.search(r"<source path='(.*?)'", sandbox.virsh("dumpxml", "second").stdout)[1])
        eventually(lambda: "booted" in console.read_text())

        sandbox.reset()
        assert sandbox.virsh("pool-list --all --name; vol-list default").stdout.split() == ["default"]
    assert machine() == before and list(home.iterdir()) == []


@as_root
def test_networks_and_volumes_outlast_libvirtd_and_the_sandbox(tmp_path):
    def uuids(sandbox):
        assert sandbox.virsh("net-list --name; pool-list --name").stdout.split() == ["default", "default"]
        return sandbox.virsh("net-uuid default; pool-uuid default").stdout

    with Sandbox(tmp_path) as sandbox:
        first = uuids(sandbox)
        sandbox.virsh("vol-create-as default kept 1M")
        sandbox.run("sandboxctl", "kill", "libvirtd")
        sandbox.run("sandboxctl", "start", "libvirtd")
        assert uuids(sandbox) == first
    with Sandbox(tmp_path) as sandbox:
        assert uuids(sandbox) == first
        assert "kept" in sandbox.virsh("vol-list default").stdout


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_a_user_has_the_network_and_the_pool_too(tmp_path):
    """In a mount namespace, the user gets our files where it can read them, and /dev/net/tun as udev makes it."""
    as_nobody = """
        mount -t tmpfs tmpfs /run && mkdir /run/top /run/bin /run/image
        mount --bind "$1" /run/top && mount --bind "$2" /run/bin && mount --bind "$3" /run/image
        mount -t tmpfs -o mode=1777 tmpfs /tmp && cd /tmp && mkdir top bin image
        for name in top bin image; do mount --bind /run/$name $name; done
        mount -t tmpfs tmpfs /dev/net && mknod -m 666 /dev/net/tun c 10 200
        exec setpriv --reuid nobody --regid nogroup --clear-groups env -i PATH=/usr/bin HOME=/tmp NSEV_BIN=/tmp/bin \
            top/tools/sandbox -- bash -ec "$4"
        """
    inside = """
        virsh --quiet vol-create-as default data 1M
        ip link add br0 up type bridge
        nsevctl create - >&2
        bridge link | grep -c 'master br0'
        until address=$(virsh domifaddr web | grep -o '192[0-9.]*'); do [ $SECONDS -lt 120 ]; sleep 0.5; done
        until busybox wget -qO- "http://$address/"; do sleep 0.5; done
        """
    xml = linux(Path("/tmp/image"), "/tmp/console", card("network", "default") + card("bridge", "br0") +
                "<disk type='volume'><source pool='default' volume='data'/><target dev='vda'/></disk>")
    result = run("unshare", "--mount", "sh", "-ec", as_nobody, "-", TOP, BIN, guest_image(), inside, stdin=xml)
    assert result.stdout.startswith("1\nHello from the shell of web")


@pytest.mark.parametrize("arguments", [[], ["11"], ["-k", "sandbox"]])
def test_only_a_known_debian_is_made_for_the_tests(arguments):
    assert "knows only 13" in run(TOP / "dev", "test", "--debian", *arguments, expect=2).stderr
