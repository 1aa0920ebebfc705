# SPDX-License-Identifier: LGPL-2.1-or-later
"""The package nsev-qemu has what operators expect, and nothing of the emulated machine."""

import json
import shlex
import socket
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import eventually, run
from lab import debian, encryption, packages, qemu
from lab.guests import SMALL_FIRMWARE, STOCK_FIRMWARE, Guest, guest_arguments
from lab.machine import virtio
from lab_harness import check_disk_and_network, check_vsock

# As libvirt has it.
SANDBOX = "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny".split()
BOARD = ["-nodefaults", "-display", "none", "-machine", "q35"]
CID = 42


def unpacked(root):
    """Returns a command that runs the package's program with the package's modules."""
    run("dpkg-deb", "--extract", packages.qemu_package(), root)
    return ["env", f"QEMU_MODULE_DIR={root / qemu.MODULES}", str(root / f"usr/bin/nsev-{qemu.PROGRAM}")]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("nsev-qemu"))


@contextmanager
def started(program, *arguments):
    with subprocess.Popen([*program, *BOARD, *SANDBOX, "-bios", SMALL_FIRMWARE, "-S", *arguments]) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def connected(path):
    with socket.socket(socket.AF_UNIX) as client:
        eventually(lambda: client.connect_ex(str(path)) == 0)
        client.settimeout(60)
        with client.makefile("rwb") as stream:
            def exchange(message, size):
                stream.write(message)
                stream.flush()
                return stream.read(size)

            yield exchange


def test_it_is_debian_13s_current_qemu_with_debians_patches(program):
    version = debian.source_version("qemu")
    assert f"version {version.partition('+')[0]} (nsev, from Debian {version})" in run(*program, "--version").stdout
    assert run("dpkg-deb", "--field", packages.qemu_package(), "Version").stdout.startswith(f"{version}+nsev")
    # Only Debian's patches name its packages.
    without_modules = run("env", "QEMU_MODULE_DIR=/nonexistent", program[-1], *BOARD, "-vga", "qxl", expect=1)
    assert "qemu-system-modules-spice" in without_modules.stderr


def test_it_has_nested_sev_and_not_the_emulated_machine(program):
    def machine_parts(*command):
        listed = "".join(run(*command, "-device", name).stdout for name in ("help", "max-x86_64-cpu,help"))
        return [part for part in ("amd-psp", "sev-min-asid") if part in listed]

    assert machine_parts(qemu.emulator()) == ["amd-psp", "sev-min-asid"]
    assert machine_parts(*program) == []
    assert {"sev-nested", "sev-passthrough-guest"} <= set(run(*program, "-object", "help").stdout.split())


def test_its_files_are_apart_from_debians_and_rbd_is_optional():
    def field(name):
        return run("dpkg-deb", "--field", packages.qemu_package(), name).stdout

    files = [line.split()[-1] for line in run("dpkg-deb", "--contents", packages.qemu_package()).stdout.splitlines()]
    assert [file for file in files if not file.endswith("/") and "nsev-qemu" not in file] == []
    assert "librbd1" in field("Recommends") and "librbd1" not in field("Depends") and "libseccomp2" in field("Depends")


def test_vnc_shows_a_display(program, tmp_path):
    with started(program, "-name", "web", "-device", "VGA", "-vnc", f"unix:{tmp_path}/vnc"), \
            connected(tmp_path / "vnc") as exchange:
        # The version, no authentication, and a shared session.
        assert exchange(exchange(b"", 12), 2) == b"\1\1"
        assert exchange(b"\1", 4) == bytes(4)
        width, height, name_size = struct.unpack(">HH16xI", exchange(b"\1", 24))
        assert (width, height, exchange(b"", name_size)) == (640, 480, b"QEMU (web)")


@pytest.mark.parametrize("video", ["virtio-vga", "qxl-vga"])
def test_spice_serves_a_machine_with_virt_installs_devices(program, tmp_path, video):
    devices = f"""-spice unix=on,addr={tmp_path}/spice,disable-ticketing=on -device {video}
        -audiodev spice,id=audio -device ich9-intel-hda -device hda-duplex,audiodev=audio
        -device qemu-xhci -device usb-tablet -chardev spicevmc,id=usb,name=usbredir -device usb-redir,chardev=usb
        -device virtio-serial-pci -chardev spicevmc,id=agent,name=vdagent
        -device virtserialport,chardev=agent,name=com.redhat.spice.0 -device virtio-rng-pci"""
    with started(program, *devices.split()), connected(tmp_path / "spice") as exchange:
        # Version 2.2 of the protocol, and a link to the main channel.
        link = struct.pack("<4s3I I2B3I", b"REDQ", 2, 2, 18, 0, 1, 0, 0, 0, 18)
        assert struct.unpack("<4s12xI", exchange(link, 20)) == (b"REDQ", 0)


def test_an_rbd_disk_calls_its_monitor(program):
    with socket.create_server(("127.0.0.1", 0)) as monitor:
        monitor.settimeout(60)
        with started(program, "-blockdev", "rbd,node-name=disk,pool=pool,image=image,auth-client-required.0=none,"
                     f"server.0.host=127.0.0.1,server.0.port={monitor.getsockname()[1]}"):
            connection, _ = monitor.accept()
            with connection:
                assert connection.recv(6, socket.MSG_WAITALL) == b"ceph v"


@pytest.mark.variants("sev-es")
def test_an_encrypted_guest_uses_what_comes_from_the_hosts_kernel(machine):
    """In the machine, as a container may forbid io_uring and NUMA binding, and has no vhost."""
    guest = Guest(machine, None)
    arguments = [
        *unpacked(machine.state / "nsev-qemu"), *BOARD, *SANDBOX, "-accel", "kvm", "-cpu", "host", "-m", "256",
        *encryption.own_key("sev"), "-bios", STOCK_FIRMWARE, "-kernel", "/lab/vmlinuz", "-initrd", "/lab/initrd",
        "-append", guest_arguments(bounce_mib=32), "-serial", f"file:/lab/log/{guest.name}.log",
        "-object", "memory-backend-ram,id=ram,size=256M,host-nodes=0,policy=bind", "-machine", "memory-backend=ram",
        "-drive", f"id=uring,if=none,format=raw,file=/lab/{guest.disk.name},aio=io_uring",
        *virtio("blk", "drive=uring"),
        "-drive", "id=aio,if=none,format=raw,file=/dev/vda,readonly=on,cache=none,aio=native",
        *virtio("blk", "drive=aio"),
        "-netdev", "tap,id=tap,ifname=vhost0,script=no,downscript=no,vhost=on",
        *virtio("net", "netdev=tap", "romfile=", f"mac=52:54:00:00:00:{guest.number:02x}"),
        "-netdev", "user,id=user,restrict=on,net=10.0.2.0/24", *virtio("net", "netdev=user", "romfile="),
        "-device", f"vhost-vsock-pci,guest-cid={CID},iommu_platform=on"]
    pid = int(machine.read(f"""ip tuntap add vhost0 mode tap; ip link set vhost0 up master lab0
        {shlex.join(arguments)} >/var/log/libvirt/qemu/{guest.name}.log 2>&1 &
        echo $!"""))
    try:
        guest.is_alive = lambda: machine.sh(f"kill -0 {pid}", None).returncode == 0
        guest.await_shell()
        check_disk_and_network(guest)
        check_vsock(guest, CID)
        first_blocks = "head -c 1048576 /dev/{} | sha256sum"
        assert guest.sh(first_blocks.format("vdb")) == machine.read(first_blocks.format("vda"))
        assert "lease of 10.0.2.15 obtained" in guest.sh("ip link set eth1 up; udhcpc -i eth1 -n -q -s /bin/true")

        # QEMU would fall back from some of these with only a warning.
        assert machine.read(f"cat /var/log/libvirt/qemu/{guest.name}.log") == ""
        process = machine.read(f"cd /proc/{pid}; cat status maps numa_maps task/*/comm")
        for sign in "Seccomp:\t2", "[io_uring]", "/[aio]", "bind:0", f"vhost-{pid}":
            assert sign in process
    finally:
        machine.sh(f"kill -KILL {pid} || :; while [ -d /proc/{pid} ]; do sleep 0.2; done; ip link delete vhost0")


@contextmanager
def on_stdio(program, *arguments, chardev=""):
    """Gives the process, a function that sends QMP commands in one write, and one that receives a message."""
    command = [*program, "-machine", "none", "-display", "none", "-chardev", f"stdio,id=qmp{chardev}",
               "-mon", "qmp,mode=control", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        def send(*commands):
            print("\r\n".join(map(json.dumps, commands)), file=process.stdin, flush=True)

        def receive():
            return json.loads(process.stdout.readline())

        try:
            assert "QMP" in receive()
            yield process, send, receive
        finally:
            process.kill()


def test_a_reset_that_ends_the_guest_is_answered_first(program):
    """libvirt ends QEMU as soon as it hears of the shutdown, and would report the reset as failed."""
    with on_stdio(program, "-action", "reboot=shutdown", "-no-shutdown") as (_, send, receive):
        for name in "qmp_capabilities", "system_reset":
            send({"execute": name})
            assert receive() == {"return": {}}
        assert receive()["event"] == "SHUTDOWN"


@pytest.mark.parametrize("chardev", ["", ",mux=on"], ids=["plain", "multiplexed"])
@pytest.mark.parametrize("capabilities", [[], ["oob"]], ids=["in-band", "out-of-band"])
def test_commands_that_are_sent_at_once_are_all_answered_in_order(program, chardev, capabilities):
    # QEMU opens a multiplexer late, and the RESUME of a machine that starts at once may come before the greeting.
    with on_stdio(program, "-S", chardev=chardev) as (_, send, receive):
        send({"execute": "qmp_capabilities", "arguments": {"enable": capabilities}, "id": 0},
             *({"execute": "query-name", "id": number} for number in range(1, 500)))
        assert [receive() for _ in range(500)] == [{"return": {}, "id": number} for number in range(500)]


def test_a_command_is_not_read_byte_by_byte(program):
    """libvirt sends tens of kilobytes to start a guest."""
    size = 100_000
    with on_stdio(program) as (process, send, receive):
        send({"execute": "qmp_capabilities", "id": "x" * size})
        assert "return" in receive()
        counts = dict(line.split(": ") for line in Path(f"/proc/{process.pid}/io").read_text().splitlines())
        assert int(counts["syscr"]) < size / 10
