# SPDX-License-Identifier: LGPL-2.1-or-later
"""Hosts that boot an installed Debian, as an operator's do."""

import shlex
import socket
from pathlib import Path

from . import machine
from .hosts import JOB_SECONDS, L0, SERVER, Host
from .machine import Machine
from .system_image import Image

# Room to spare, since pages that the machine never touches cost nothing.
L0_MEMORY_MIB = 7936
# The lab's kernel has AppArmor off unless asked, and lab-jobs looks for eth0. See init/host for KVM's parameters.
# Mitigations are left to the kernel's configuration.
KERNEL_ARGUMENTS = (f"{machine.MITIGATED_ARGUMENTS} lsm=apparmor net.ifnames=0 "
                    "kvm.min_timer_period_us=200000 kvm.halt_poll_ns=0")
# L0's own sshd, and a port of L0's that is passed on to L1's.
SSH_PORT, L1_SSH_PORT = 22, 2222


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class InstalledL0(L0):
    """It changes the image's disk, which a later one can boot again. `disks` follow from /dev/vdb on.

    `ports` maps its SSH ports to ports of this machine's loopback interface. It can reach nothing itself.
    """

    def __init__(self, state: Path, image: Image, seconds: int, *disks: Path) -> None:
        self.disk = image.disk
        self.ports = {port: free_port() for port in (SSH_PORT, L1_SSH_PORT)}
        forwards = "".join(f",hostfwd=tcp:127.0.0.1:{ours}-:{its}" for its, ours in self.ports.items())
        (state / "log").mkdir(parents=True, exist_ok=True)
        (state / "serve").write_text(shlex.join(SERVER))

        system = [*machine.board_arguments(state), *machine.virtio("serial"), *machine.share("lab", state, "rw"),
                  "-netdev", f"user,id=net,restrict=on,ipv6=off{forwards}",
                  *machine.virtio("net", "netdev=net", "romfile="),
                  "-kernel", str(image.kernel), "-initrd", str(image.initrd),
                  "-append", f"{KERNEL_ARGUMENTS} root=/dev/vda rw"]
        for number, file in enumerate((image.disk, *disks)):
            system += ["-drive", f"id=disk{number},file={machine.escaped(file)},format=raw,if=none,cache=unsafe",
                       *machine.virtio("blk", f"drive=disk{number}")]
        super().__init__(state, "sev-snp", seconds=seconds, system=system, memory_mib=L0_MEMORY_MIB)

    def power_off(self) -> None:
        self.sh("systemd-run --on-active=1 systemctl poweroff")
        self.process.wait()


class InstalledL1(Host):
    """One that L0's libvirt runs as `name`. It shares no directory, so scripts and files go over the network."""

    def __init__(self, l0: InstalledL0, name: str, address: str) -> None:
        super().__init__(Machine(l0.variant, False, l0.state / name, level="L1"))
        self.l0, self.name, self.address = l0, name, address

    def kill(self) -> None:
        if self.l0.process.poll() is None:
            self.l0.sh(f"virsh destroy {self.name}", None)

    def answers(self) -> bool:
        return self.l0.sh(f"echo 'echo up; exit' | busybox nc -w 60 {self.address} 23", None).stdout == "up\n"

    def submit(self, job: str) -> str:
        script = shlex.quote((self.state / f"{job}.sh").read_text())
        (self.state / f"{job}.sent").write_text(
            f"cd /root; timeout {JOB_SECONDS} bash -ec {script} >/run/{job}.out 2>/run/{job}.err </dev/null; "
            f"echo $? >/run/{job}.status; exec tar -c -C /run {job}.out {job}.err {job}.status\n")
        return self.l0.sh(f"""cd /lab/{self.name}
            busybox nc {self.address} 23 <{job}.sent | tar -xm --no-same-owner
            cat {job}.status""", None).stdout

    def receive(self, source: str, target: str) -> None:
        """Copies what is in a directory of L0's to a new one of L1's."""
        self.l0.sh(f"""tar -cf /run/parcel -C {source} .
            {{ echo "mkdir -p {target}; head -c $(stat -c %s /run/parcel) | tar -x -C {target} && echo done; exit"
               cat /run/parcel; }} | busybox nc {self.address} 23 | grep -x done
            rm /run/parcel""")
