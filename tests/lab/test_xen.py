# SPDX-License-Identifier: LGPL-2.1-or-later
"""Xen as an encrypted guest of Debian's own kernel, QEMU and OVMF. Its dom0 is xen/pv-probe.c."""

import errno
import re
import shlex

import pytest

import pv_probe
from bare_guests import start_in_background
from lab import encryption, xen
from lab.common import wait_until
from lab.guests import STOCK_FIRMWARE
from lab.search import count_in_memory
from nesting import kill

SERIAL_PORT = 4401
BOOT_SECONDS = 500
CRASHED = "Panic on CPU|Hardware Dom0"
# The serial port's input goes to Xen's debug keys, and an NMI is only counted. Each character of output costs exits.
OPTIONS = "console=com1 com1=115200 conswitch=ax loglvl=info nmi=ignore dom0_mem=32M,max:32M dom0_max_vcpus=1 noreboot"
# Xen patches its own code from an NMI handler, in two passes.
NMIS_WHILE_BOOTING, NMIS_FROM_THE_DEVICE = 2, 2
EVERYWHERE = {"Xen answers a plain CPUID": True, "the device's answer": ~0x12345678 % 2**32, "a single step": 1,
              "setting a breakpoint": 0, "done": 1,
              **{f"{name} needs the FPU": True for name in ("XSAVE", "XRSTOR", "SHA", "EMMS")}}
UNENCRYPTED = {"encryption": 0, "a private page is mapped with the C-bit": False,
               "mapping a private page without the C-bit": 0}
ENCRYPTED = {
    "encryption": pv_probe.ENCRYPTION_LEAF,
    "a private page is mapped with the C-bit": True, "mapping a private page without the C-bit": errno.EBUSY,
    "mapping a shared page with the C-bit": errno.EBUSY,
    "sharing a mapped page": errno.EBUSY, "sharing a page of Xen's": errno.EBUSY,
    "sharing it with a mapped neighbour": errno.EBUSY, "unsharing a private page": errno.EBUSY,
    "sharing": 0, "unsharing a mapped page": errno.EBUSY, "Xen will not clear a shared page": True,
    "unsharing": 0, "Xen will not clear a private page": False, "a cleared page": 0,
}


class Xen:
    def __init__(self, l0, variant, xpti):
        self.l0, self.name = l0, f"xen{next(l0.numbers)}"
        xen.make_image(l0.state / "xen.efi", f"{OPTIONS} xpti={int(xpti)}", pv_probe.build_for_dom0(l0.state))
        self.pid = start_in_background(l0, f"""qemu-system-x86_64 -nodefaults -display none -accel kvm -cpu host \\
            -machine q35 -smp 2 -m 256 -bios {STOCK_FIRMWARE} -kernel /lab/xen.efi \\
            -device edu,addr=5,dma_mask=0xffffffff \\
            -chardev socket,id=com1,host=127.0.0.1,port={SERIAL_PORT},server=on,wait=off,logfile={self.log} \\
            -serial chardev:com1 {shlex.join(encryption.own_key(variant) if variant else [])}""")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        kill(self.l0, self.pid)

    @property
    def log(self):
        return f"/lab/log/{self.name}.log"

    def await_output(self, pattern):
        """Returns all that Xen has written by then."""
        wait_until(lambda: re.search(f"{pattern}|{CRASHED}", self.l0.log(self.name)), BOOT_SECONDS, 0.5)
        text = self.l0.log(self.name)
        assert re.search(pattern, text), text
        return text

    def output(self):
        return self.await_output(pv_probe.DONE)

    def results(self):
        return pv_probe.results(self.output())

    def what_l0_finds(self):
        names = "secret", "marker"
        inverted = [pv_probe.secret(self.output(), name) for name in names]
        return {name for name, count in zip(names, count_in_memory(self.l0, *inverted)) if count}

    def count_nmis(self):
        """Of the first CPU. The debug key's input is lost if its connection closes too soon."""
        self.l0.sh(f"exec 3<>/dev/tcp/127.0.0.1/{SERIAL_PORT}; printf n >&3; grep -q 'd0v0: NMI' <&3")
        return int(re.findall(r"CPU\s+NMI\s+\(XEN\)\s+0\s+(\d+)", self.await_output("d0v0: NMI"))[0])


def protection(variant, xpti):
    return {"memory-encryption": int.from_bytes(variant.encode(), "little"), "xpti": xpti,
            "a hypercall switches page tables": xpti}


def test_xen_keeps_its_domains_memory_from_l0(machine):
    """A #VC comes on other page tables with XPTI, so one of the two variants that have #VC turns it on."""
    variant, xpti = machine.variant, machine.variant == "sev-es"
    with Xen(machine, variant, xpti) as l1:
        assert l1.results() == EVERYWHERE | ENCRYPTED | protection(variant, xpti)
        assert f"encrypted by AMD {variant.upper()}," in l1.await_output("Brought up 2 CPUs")
        assert l1.what_l0_finds() == {"marker"}
        # Under ES, each comes only if Xen has said that it is done with the last.
        assert l1.count_nmis() == NMIS_WHILE_BOOTING + NMIS_FROM_THE_DEVICE


@pytest.mark.variants("sev")
def test_the_same_xen_runs_unencrypted(machine):
    with Xen(machine, None, xpti=False) as l1:
        assert l1.results() == EVERYWHERE | UNENCRYPTED | protection("none", False)
        assert l1.what_l0_finds() == {"secret", "marker"}
