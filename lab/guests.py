# SPDX-License-Identifier: LGPL-2.1-or-later
"""Guests of a running L0 or L1: their domain XML, starting them, and running scripts in them."""

import re
import shlex
import shutil
from pathlib import Path
from typing import Any, Self

from . import ovmf
from .common import LabError, Word, wait_until
from .hosts import Host, Result
from .machine import COMMON_ARGUMENTS

BOOT_SECONDS = 600
LIVENESS_SECONDS = 60
STOCK_FIRMWARE, SMALL_FIRMWARE = "/usr/share/ovmf/OVMF.fd", "/usr/share/qemu/qboot.rom"
LAB_KERNEL, STOCK_KERNEL = "/lab/vmlinuz", "/lab/stock-vmlinuz"
MECHANISMS = ("virtualization", "passthrough")
NULL_CONSOLE = "<console type='null'><target type='virtio'/></console>"


def guest_arguments(bounce_mib: int) -> str:
    """QEMU gives every virtqueue 1024 entries, so each that receives keeps up to 4 MiB of bounce buffers."""
    return f"{COMMON_ARGUMENTS} swiotlb={bounce_mib * 512}"


# Enough for a disk and a network card. Each page that a guest shares slows its boot.
BOUNCE_MIB = 8
GUEST_ARGUMENTS = guest_arguments(BOUNCE_MIB)


class Guest:
    """A domain in a host. With `variant` None it is unencrypted, and none of nsevd's business."""
    disk_device = "/dev/vda"
    null_console = "/dev/hvc0"

    def __init__(self, machine: Host, variant: str | None, *, request: str = "", kernel: str | None = LAB_KERNEL,
                 memory: int = 384, vcpus: int = 2, devices: str = "", plain_firmware: str = STOCK_FIRMWARE,
                 elements: str = "", logs: str = "/lab/log", on_reboot: str = "destroy",
                 bounce_mib: int = BOUNCE_MIB, request_elements: str = "") -> None:
        self.machine, self.variant, self.kernel, self.memory, self.vcpus = machine, variant, kernel, memory, vcpus
        self.number = next(machine.numbers)
        self.name = f"guest{self.number}"
        self.program = "nsevctl" if variant else "virsh"
        self.measured = "hardware" in request
        self.prefix = "stock-" if kernel == STOCK_KERNEL else ""
        self.disk = machine.state / f"{self.name}.img"
        self.disk.write_bytes(bytes(4 << 20))

        ending = f">{request_elements}</n:guest>" if request_elements else "/>"
        metadata = f"<metadata><n:guest xmlns:n='urn:nsev:guest:1' variant='{variant}' {request}{ending}</metadata>"
        boot = (f"<kernel>{kernel}</kernel><initrd>/lab/{self.prefix}initrd</initrd>"
                f"<cmdline>{guest_arguments(bounce_mib)}</cmdline>")
        self.xml = machine.state / f"{self.name}.xml"
        self.common_xml = f"""<name>{self.name}</name>
  {metadata if variant else ""}
  <memory unit='MiB'>{memory}</memory>
  <vcpu>{vcpus}</vcpu>
  {elements}
  <on_reboot>{on_reboot}</on_reboot>"""
        self.xml.write_text(f"""<domain type='kvm'>
  {self.common_xml}
  <cpu mode='custom' check='none'><model>EPYC-Milan</model></cpu>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
    {"" if variant else f"<loader type='rom' stateless='yes'>{plain_firmware}</loader>"}
    {boot if kernel else ""}
  </os>
  <features><acpi/></features>
  <devices>
    <disk type='file'><source file='/lab/{self.disk.name}'/><target dev='vda' bus='virtio'/></disk>
    <interface type='bridge'>
      <source bridge='lab0'/><mac address='52:54:00:00:00:{self.number:02x}'/>
      <model type='virtio'/><driver name='qemu'/><rom enabled='no'/>
    </interface>
    <serial type='file'><source path='{logs}/{self.name}.log'/></serial>
    <controller type='usb' model='none'/>
    <memballoon model='none'/>
    {devices}
  </devices>
</domain>""")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def create(self, options: str = "", expect: int | None = 0) -> Result:
        return self.machine.sh(f"{self.program} create /lab/{self.xml.name} {options}", expect)

    def create_with_virsh(self) -> None:
        """nsevd hears of the definition and renders it, and vetoes a start that comes before that."""
        self.machine.sh(f"""virsh define /lab/{self.xml.name}
            until virsh dumpxml {self.name} | grep -q :rendered; do sleep 1; done
            virsh start {self.name}""")

    def destroy(self) -> None:
        self.machine.sh(f"nsevctl delete --force {self.name}" if self.variant else f"virsh destroy {self.name}", None)

    def is_alive(self) -> bool:
        return self.machine.sh(f"virsh domstate {self.name}", None).stdout.strip() == "running"

    def pid(self) -> int:
        """That of its QEMU."""
        return int(self.machine.read(f"cat /run/libvirt/qemu/{self.name}.pid"))

    def show(self) -> Any:
        return self.machine.json(f"show {self.name}")

    def console(self) -> str:
        return self.machine.log(self.name)

    def has_booted(self) -> bool:
        """For better or worse. This costs the machine nothing."""
        return bool(re.search("Hello from the shell|Kernel panic", self.console()))

    def await_shell(self) -> Self:
        wait_until(lambda: wait_until(self.has_booted, LIVENESS_SECONDS) or not self.is_alive(), BOOT_SECONDS)
        if "Hello from the shell" not in self.console():
            log = self.machine.sh(f"tail -n 30 /var/log/libvirt/qemu/{self.name}.log; dmesg | tail", None).stdout
            raise LabError(f"{self.console()}\n{log}{self.name} has not booted")
        return self

    def sh(self, script: str) -> str:
        """Runs a script in the guest, over the network."""
        wrapped = shlex.quote(f"(set -e; {script}\n) 2>&1 </dev/null; echo \"status $?\"; exit")
        out = self.machine.read(f"echo {wrapped} | timeout 300 busybox nc -w 60 10.0.0.{self.number} 23")
        text, _, status = out.rpartition("status ")
        if status != "0":
            raise LabError(f"in {self.name}, this failed:\n{script}\n{out}")
        return text.strip()

    def send(self, file: Path) -> str:
        """Copies a file into the guest, and returns its path there."""
        shutil.copy(file, self.machine.state / "sent")
        self.machine.sh("busybox nc -l -p 2001 </lab/sent >/dev/null 2>&1 &")
        self.sh(f"until nc 10.0.0.1 2001 -e dd of=/tmp/{file.name}; do sleep 1; done; chmod +x /tmp/{file.name}")
        return f"/tmp/{file.name}"

    def read(self, script: str) -> str:
        """As a host has it."""
        return self.sh(script)

    def inputs(self) -> list[Word]:
        """Options that point the tenant's commands at the tenant's own copies of what is measured."""
        if not self.measured:
            return ["--firmware", self.machine.fetch(STOCK_FIRMWARE)]
        copies = self.machine.state
        return ["--firmware", ovmf.amdsev(), "--kernel", copies / f"{self.prefix}vmlinuz",
                "--initrd", copies / f"{self.prefix}initrd"]


def l2(l1: Host, mechanism: str, *, request: str = "", devices: str = "", **options: Any) -> Guest:
    """A small guest of L1's variant. Under virtualization, all of its software is Debian's."""
    defaults: dict[str, Any]
    if mechanism == "passthrough":
        request += " l1='trusted' mechanism='passthrough'"
        defaults = {"kernel": LAB_KERNEL, "memory": 128}
    else:
        request += " l1='untrusted'"
        defaults = {"kernel": STOCK_KERNEL, "memory": 256, "bounce_mib": 2 * BOUNCE_MIB}
    return Guest(l1, l1.variant, request=request, devices=NULL_CONSOLE + devices, **defaults | options)
