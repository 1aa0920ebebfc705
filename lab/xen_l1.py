# SPDX-License-Identifier: LGPL-2.1-or-later
"""An L1 that is Xen, and its paravirtualized guests."""

from collections.abc import Iterable
from typing import Any

from . import l1
from .guests import LAB_KERNEL, Guest
from .hosts import L0, L1, Host

DOMU_ARGUMENTS = "console=hvc0 quiet mitigations=off nowatchdog initcall_blacklist=i8042_init"


class XenL1(L1):
    """Its scripts run in dom0. `options` follow the lab's own for Xen, and `changes` are to its Resources."""
    # Xen has the first.
    null_console = "/dev/hvc1"

    def __init__(self, l0: L0, options: str = "", *, bare: bool = False, **changes: Any) -> None:
        super().__init__(l0, l1.xen_resources(**changes), bare=bare, xen_options=f"{l1.XEN_OPTIONS} {options}")

    def find_in_guests(self, inverted: Iterable[str]) -> list[bool]:
        """Dom0 has none of that in its own memory. It maps each guest's pages, and asks Xen for the registers."""
        sought = list(inverted)
        found = [False] * len(sought)
        for domain in self.read("xenhypfs ls /pv-domain | awk '$NF != 0 { print $NF }'").split():
            in_memory = self.read(f"set -o pipefail; read-domain {domain} 0 {self.resources.memory_mib << 8} | "
                                  f"find-secrets - {' '.join(sought)}").split()
            in_registers = self.read(f"""/usr/lib/xen-4.*/bin/xenctx --all-vcpus {domain} >/tmp/registers
                for word in {' '.join(secret[:16] for secret in sought)}; do
                    grep -c $(printf %016x $((~0x$word))) /tmp/registers || :
                done""").split()
            found = [before or counts != ["0", "0"] for before, *counts in zip(found, in_memory, in_registers)]
        return found


class DomU(Guest):
    """With `managed` false it has no request. `xpti` is what its request says of that. Its disk is a file, unless
    it is given one of dom0's block devices."""
    disk_device = "/dev/xvda"

    def __init__(self, host: Host, *, managed: bool = True, request: str = "l1='trusted'", xpti: str = "",
                 kernel: str = LAB_KERNEL, memory: int = 128, block_device: str = "", **options: Any) -> None:
        super().__init__(host, host.variant if managed else None, request=request, kernel=kernel, memory=memory,
                         request_elements=f"<n:xen xpti='{xpti}'/>" if xpti else "", **options)
        kind, source = ("block", f"dev='{block_device}'") if block_device else ("file", f"file='/lab/{self.disk.name}'")
        self.xml.write_text(f"""<domain type='xen'>
  {self.common_xml}
  <os>
    <type arch='x86_64'>xen</type>
    <kernel>{kernel}</kernel><initrd>/lab/{self.prefix}initrd</initrd><cmdline>{DOMU_ARGUMENTS}</cmdline>
  </os>
  <devices>
    <disk type='{kind}'><source {source}/><target dev='xvda' bus='xen'/></disk>
    <interface type='bridge'><source bridge='lab0'/><mac address='52:54:00:00:00:{self.number:02x}'/></interface>
    <console type='pty'/>
  </devices>
</domain>""")

    def console(self) -> str:
        """As xenconsoled logs it."""
        return self.machine.log(f"guest-{self.name}")

    def domain_id(self) -> int:
        return int(self.machine.read(f"virsh domid {self.name}"))
