# SPDX-License-Identifier: LGPL-2.1-or-later
"""An encrypted L1 in the emulated machine: the script that starts it in L0."""

import json
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from . import encryption, images, linux, machine, streams
from .common import VARIANTS
from .machine import Machine

FIRMWARE = "/usr/share/ovmf/OVMF.fd"
# KASAN keeps an eighth of a host's memory, and more for what has been freed.
KASAN_MIB = 512 if linux.hosts_are_checked() else 0
L0_MEMORY_MIB = 3584 + 3 * KASAN_MIB
# What L1 has above 4 GiB starts with its window for SNP passthrough guests.
LOW_MEMORY_MIB, WINDOW_BASE, WINDOW_MIB = 1536 + KASAN_MIB, 1 << 32, 512
# nsevd's defaults are for hosts and guests of many gigabytes.
DEFAULT_SETTINGS = {"format": 1, "gpa_granule_mib": 2, "host_reserve_mib": 384,
                    "memory_overhead_mib": dict.fromkeys(VARIANTS, 64)}
SETTINGS = "settings.json"
XEN_MEMORY_MIB, DOM0_MEMORY_MIB = 1280 + KASAN_MIB, 640 + KASAN_MIB
# Each character of output costs exits.
XEN_OPTIONS = (f"console=com1 com1=115200 loglvl=warning guest_loglvl=none bootscrub=0 spec-ctrl=no "
               f"dom0_mem={DOM0_MEMORY_MIB}M,max:{DOM0_MEMORY_MIB}M")


@dataclass
class Resources:
    """What L0 grants."""
    memory_mib: int = LOW_MEMORY_MIB + WINDOW_MIB
    # How much of that may lie below 4 GiB.
    low_memory_mib: int = LOW_MEMORY_MIB
    # How much of the rest is the window, if there is that much.
    window_mib: int = WINDOW_MIB
    cpus: int = machine.CPUS
    # With L1's own, these are all that the machine has.
    asids: int = machine.ASIDS - 1
    # None for QEMU's default.
    vmsas: int | None = None
    # False for ordinary nesting, to compare with.
    encrypted: bool = True
    # More for QEMU: properties of its encryption object, and arguments.
    properties: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)


@dataclass
class Launcher:
    """What L0 starts an L1 with. By default it is what the emulated machine's host has."""
    qemu: str = "qemu-system-x86_64"
    firmware: str = FIRMWARE
    root: Path = Path("/dev/vda")
    cbit: int = encryption.CBIT


def xen_resources(**changes: Any) -> Resources:
    return replace(Resources(memory_mib=XEN_MEMORY_MIB), **changes)


def encryption_arguments(l1: Machine, resources: Resources, cbit: int) -> list[str]:
    """To L0, Xen is a guest like any other."""
    vmsas = f",vmsas={resources.vmsas}" if resources.vmsas else ""
    nesting = ["-object", f"sev-nested,id=l1,asids={resources.asids},passthrough=on{vmsas}"]
    return [*encryption.own_key(l1.variant, resources.properties, cbit), *([] if l1.xen_options else nesting)]


def kernel_arguments(l1: Machine, resources: Resources) -> str:
    # In one area. With one for each CPU, idle virtqueues would nearly fill the first, whose few free buffers would
    # then be reused too soon for lab.search to find a marker in them.
    words = [machine.kernel_arguments(l1), "swiotlb=16384,1"]
    if l1.xen_options:
        return " ".join(words).replace("console=ttyS0", "console=hvc0")
    has_room = resources.memory_mib >= resources.low_memory_mib + resources.window_mib
    if resources.encrypted and l1.variant == "sev-snp" and has_room:
        words.append(f"sev_l1_window={resources.window_mib}M@{WINDOW_BASE:#x}")
    return " ".join(words)


def stream_arguments(l1: Machine) -> list[str]:
    """L1's command gets the streams of the script, whose standard error QEMU has as descriptor 3."""
    if not l1.command:
        return machine.SHELL_ARGUMENTS
    backends = ["stdio,signal=off", "file,append=on,path=/dev/stdout", "file,append=on,path=/dev/fd/3"]
    return [word for number, backend in enumerate(backends) for word in machine.port_arguments(number, backend)]


def with_default_settings(l1: Machine) -> Machine:
    if "--settings" in l1.nsevd_options:
        return l1
    (l1.state / SETTINGS).write_text(json.dumps(DEFAULT_SETTINGS))
    return replace(l1, nsevd_options=[*l1.nsevd_options, "--settings", f"/lab/{SETTINGS}"])


def prepare(l1: Machine, resources: Resources, launcher: Launcher | None = None) -> Path:
    """Returns the script. L0 must have `l1.state` under the same path."""
    l1 = replace(with_default_settings(l1), level="L1")
    launcher = launcher or (Launcher(root=images.dom0_image()) if l1.xen_options else Launcher())
    arguments = [
        launcher.qemu, "-accel", "kvm", "-cpu", "host", "-bios", launcher.firmware,
        "-smp", str(resources.cpus), "-m", str(resources.memory_mib),
        "-machine", f"max-ram-below-4g={resources.low_memory_mib}M",
        *(encryption_arguments(l1, resources, launcher.cbit) if resources.encrypted else []),
        *machine.host_arguments(l1, launcher.root, kernel_arguments(l1, resources)), *stream_arguments(l1),
        *resources.arguments]

    script = l1.state / "start"
    log = shlex.quote(str(l1.state / "log/qemu.log"))
    script.write_text(f"#!/bin/sh\nexec {shlex.join(arguments)} 3>&2 2>{log}\n")
    script.chmod(0o755)
    return script


def run(l1: Machine) -> int:
    """Boots the machine with nothing in L0 but L1, and returns the exit status of L1's command."""
    script = prepare(l1, Resources())
    command = streams.followed(script) if l1.command else [str(script)]
    l0 = Machine(l1.variant, False, l1.state / "l0", command, bare=True, seconds=l1.seconds,
                 memory_mib=L0_MEMORY_MIB, also_shared=[l1.state], on_terminal=not l1.command,
                 model=l1.model, gdb_port=l1.gdb_port)
    l0.state.mkdir(exist_ok=True)
    machine.run(l0)
    return machine.exit_status(l1, "L1 stopped before the command had ended")
