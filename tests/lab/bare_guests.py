# SPDX-License-Identifier: LGPL-2.1-or-later
"""Small guests of an L1 without libvirt and nsevd, which take ten times as long to start one."""

import shlex
from pathlib import Path

from harness import run
from lab import encryption
from lab.guests import GUEST_ARGUMENTS, STOCK_FIRMWARE
from lab.l1 import WINDOW_BASE
from lab.search import Secret
from nesting import kill

TERMINATED = "the guest asked to be terminated (reason set 1, code 2)"
MONITOR_PORT = 4400
MONITOR = f"-name monitored-guest -monitor tcp:127.0.0.1:{MONITOR_PORT},server=on,wait=off"


def ask_monitor(host, *commands):
    """Of the QEMU that was started with MONITOR. Its name marks the end of the answers."""
    lines = shlex.join([*commands, "info name"])
    return host.read(f"exec 3<>/dev/tcp/127.0.0.1/{MONITOR_PORT}; printf '%s\\n' {lines} >&3; "
                     "sed '/^monitored-guest/q' <&3")


def assemble(source, image, *options):
    run("gcc", *options, "-c", "-o", f"{image}.o", Path(__file__).parent / source)
    run("objcopy", "--only-section=.text", "--output-target=binary", f"{image}.o", image)


def tiny_firmware(l1, behaviour):
    """See tiny-firmware.S. Returns its path in L1."""
    image = l1.state / f"{behaviour}.bin"
    assemble("tiny-firmware.S", image, f"-DBEHAVIOUR={behaviour}")
    return f"/lab/{image.name}"


def bare_qemu(l1, mechanism, *, base=WINDOW_BASE, memory=64, tiny=None, line=""):
    """`line` is more for the command line of a passthrough guest's kernel."""
    if mechanism == "virtualization":
        rest = ["-bios", STOCK_FIRMWARE, *encryption.own_key(l1.variant)]
    else:
        firmware = tiny_firmware(l1, tiny) if tiny else f"{l1.description.binaries}/passthrough.bin"
        rest = ["-bios", firmware, "-kernel", "/lab/vmlinuz", "-append", f"{GUEST_ARGUMENTS} {line}",
                *encryption.l1s_key(l1.variant, [(base, memory)])]
    return (f"nsev-qemu-system-x86_64 -nodefaults -display none -no-reboot -accel kvm -cpu host -m {memory} "
            f"-machine q35 {shlex.join(rest)}")


def launch_and_quit(l1, command, expect=0, monitor=""):
    return l1.sh(f"printf '%s\\n' '{monitor}' quit | {command} -S -monitor stdio", expect)


def start_in_background(l1, command):
    """Returns the process's id once the guest runs."""
    return int(l1.read(f"{command} -daemonize -pidfile /run/bare.pid; cat /run/bare.pid; rm /run/bare.pid"))


def start_bare(l1, mechanism):
    return start_in_background(l1, bare_qemu(l1, mechanism))


def run_tiny(l1, behaviour):
    """Returns what QEMU has said by the time that the guest ends, or has had its time."""
    command = bare_qemu(l1, "passthrough", memory=16, tiny=behaviour)
    return l1.sh(f"timeout 20 {command} -action panic=exit-failure", None).stderr


def assert_terminates(l1, behaviour="terminate"):
    command = bare_qemu(l1, "passthrough", memory=16, tiny=behaviour)
    assert TERMINATED in l1.sh(f"timeout 120 {command} -action panic=exit-failure", expect=1).stderr


class WatchedGuest:
    """A running passthrough guest with a secret, and with `planted` in the next page. It uses neither page itself."""

    def __init__(self, l1, tiny=None, planted=b""):
        self.l1, self.secret, self.log = l1, Secret(l1, "watched"), f"watched{next(l1.numbers)}"
        memory = 16 if tiny else 96
        # Just below the firmware's area.
        self.secret_address = (WINDOW_BASE if l1.variant == "sev-snp" else 0) + (memory - 4 << 20)
        self.planted_address = self.secret_address + 4096

        (l1.state / "planted").write_bytes(planted.ljust(4096, b"\0"))
        command = bare_qemu(l1, "passthrough", memory=memory, tiny=tiny, line=f"memmap=2M${self.secret_address:#x}")
        self.pid = start_in_background(l1, f"""{command} -no-shutdown -serial file:/lab/log/{self.log}.log \\
            {MONITOR} \\
            -device loader,force-raw=on,file={self.secret.file},addr={self.secret_address} \\
            -device loader,force-raw=on,file=/lab/planted,addr={self.planted_address}""")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill(self.l1, self.pid)

    def monitor(self, command):
        return ask_monitor(self.l1, command)

    def has_its_secret(self):
        self.monitor(f'pmemsave {self.secret_address} 4096 "/run/page"')
        return self.l1.sh(f"cmp /run/page {self.secret.file}", None).returncode == 0

    def serial_output(self):
        """It goes to a file of L0's."""
        return (self.l1.state / f"log/{self.log}.log").read_bytes()
