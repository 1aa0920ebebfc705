# SPDX-License-Identifier: LGPL-2.1-or-later
"""Boots the emulated machine, and runs one command in it."""

import ctypes
import os
import shlex
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from . import cache, linux, parts, streams, xen
from .common import TOP, VARIANTS, LabError

MEMORY_MIB = 3072
CPUS = 2
# How many times more slowly the machine's clock runs while a CPU is busy.
SLOW_CLOCK = 4
# The TSC counts that clock's nanoseconds.
TSC_KHZ = 1_000_000
# Of each kind. So few that tests can use them all up.
ASIDS = 4
# What each has beyond QEMU's model of that name and the features that SEV needs.
MODELS: dict[str, list[str]] = {
    "milan": [], "genoa": ["la57", "v-vmsave-vmload", "vnmi", "tsc-scale", "vmcb-clean", "sev-tsc-aux"]}
# Long enough that a command's caller has to wait for it. These are not figures of any hardware.
PSP_DELAYS: dict[str, list[str]] = {"milan": [], "genoa": ["command-ns=100000", "byte-ns=10"]}

# A busy host would make Linux lose faith in the TSC and in the timer.
# Looking for further PCI root buses and for a keyboard would cost thousands of exits.
COMMON_ARGUMENTS = ("console=ttyS0 quiet mitigations=off no_timer_check nowatchdog pci=lastbus=0 "
                    "initcall_blacklist=i8042_init")
KERNEL_ARGUMENTS = f"{COMMON_ARGUMENTS} panic=-1 tsc=reliable cgroup_disable=memory"
MITIGATED_ARGUMENTS = KERNEL_ARGUMENTS.replace(" mitigations=off", "")
# OVMF opens the ports below this one, and would swallow input that is waiting there.
FIRST_PORT = 8
SHELL_ARGUMENTS = ["-chardev", "stdio,id=shell,signal=off", "-device", f"virtconsole,chardev=shell,nr={FIRST_PORT}"]
PR_SET_PDEATHSIG = 1


def built_programs() -> Path:
    path = Path(os.environ.get("NSEV_BIN", TOP / "build")).resolve()
    # The root image has no sanitizer libraries.
    return path.parent if path.name == "sanitized" else path


def usual_model() -> str:
    return os.environ.get("NSEV_LAB_CPU", "milan")


@dataclass
class Machine:
    """A host: L0, or through lab.l1 an L1."""
    variant: str
    stock: bool
    # Logs go here, and it is /lab inside.
    state: Path
    # Empty for an interactive shell.
    command: list[str] = field(default_factory=list)
    nsevd_options: list[str] = field(default_factory=list)
    # Leave libvirtd and nsevd out.
    bare: bool = False
    seconds: int | None = None
    level: str = "L0"
    # For an L1 that is Xen, its options. The command then runs in dom0.
    xen_options: str | None = None
    memory_mib: int = MEMORY_MIB
    asids: int = ASIDS
    also_shared: list[Path] = field(default_factory=list)
    # Give the command a terminal, as a shell has, in place of three streams.
    on_terminal: bool = False
    # Let the CPUs take turns, and the clock follow their instructions, so that counts depend less on this computer.
    counted_time: bool = False
    model: str = field(default_factory=usual_model)
    gdb_port: int | None = None
    # From lab.own_builds, in place of the lab's.
    own_kernel: Path | None = None
    own_qemu: Path | None = None
    own_firmware: Path | None = None
    # More for the emulator: devices, properties of its CPU and its Secure Processor, and events for machine.log.
    devices: list[str] = field(default_factory=list)
    cpu_properties: list[str] = field(default_factory=list)
    psp_properties: list[str] = field(default_factory=list)
    traces: list[str] = field(default_factory=list)
    # The working directory, and where nsev's programs are.
    directory: Path = field(default_factory=Path.cwd)
    binaries: Path = field(default_factory=built_programs)
    # QEMU's arguments for an installed system, in place of the lab's own root image, kernel and init.
    system: list[str] = field(default_factory=list)


def platform_arguments(machine: Machine) -> list[str]:
    levels = VARIANTS[:VARIANTS.index(machine.variant) + 1]
    es_asids = machine.asids if "sev-es" in levels else 0
    if machine.model not in MODELS:
        raise LabError(f"the lab has no CPU {machine.model!r}; set NSEV_LAB_CPU to {' or '.join(MODELS)}")
    model = f"EPYC-{machine.model.capitalize()}"
    features = ["x2apic", "svm", "npt", "vgif", "nrip-save", "lbrv", "flushbyasid", "decodeassists", *levels,
                *MODELS[machine.model]]
    # Told that REP MOVSB is fast, Linux would choose it even for a few bytes, and under TCG it is not.
    cpu = [f"{model},model-id=AMD {model} Processor (emulated by QEMU TCG)",
           "check=off,hypervisor=off,erms=off,fsrm=off,phys-bits=48",
           # That of the chips that were sold, for which AMD gives firmware levels. QEMU's Genoa has an earlier one.
           "stepping=1",
           *(f"{name}=on" for name in features),
           f"sev-min-asid={es_asids + 1}", f"sev-max-asid={es_asids + machine.asids}", *machine.cpu_properties]
    fuses = (parts.get(f"{machine.model}-chip") / "fuses").read_text()
    return [str(parts.get("emulator")), "-cpu", ",".join(cpu),
            "-device", f"amd-iommu,pt=off,intremap=off,snp={'on' if 'sev-snp' in levels else 'off'}",
            "-device", ",".join([f"amd-psp,fuses={fuses}", *PSP_DELAYS[machine.model], *machine.psp_properties])]


def escaped(path: Path) -> str:
    return str(path).replace(",", ",,")


def virtio(kind: str, *properties: str) -> list[str]:
    """A device whose DMA goes through the IOMMU, as all must under SNP."""
    return ["-device", ",".join([f"virtio-{kind}-pci", "disable-legacy=on", "iommu_platform=on", *properties])]


def share(tag: str, path: Path, mode: str) -> list[str]:
    return ["-fsdev", f"local,id={tag},path={escaped(path)},security_model=none,multidevs=remap,"
            f"readonly={'on' if mode == 'ro' else 'off'}", *virtio("9p", f"fsdev={tag}", f"mount_tag={tag}")]


def share_arguments(machine: Machine) -> list[str]:
    """Each directory has the same path inside, so that arguments and symbolic links hold."""
    shares = {**dict.fromkeys([TOP, machine.binaries, *([] if parts.PACKAGED.exists() else [cache.ROOT])], "ro"),
              **dict.fromkeys([machine.directory, machine.state, *machine.also_shared], "rw")}
    arguments = share("lab", machine.state, "rw")
    for index, (path, mode) in enumerate(sorted(shares.items())):
        arguments += share(f"share{index}", path, mode)

    def array(words: list[str]) -> str:
        return f"({shlex.join(words)})"

    terminal = shutil.get_terminal_size()
    (machine.state / "settings").write_text("\n".join([
        f"shares={array([word for path, mode in sorted(shares.items()) for word in (str(path), mode)])}",
        f"command={array(machine.command)}", f"nsevd_options={array(machine.nsevd_options)}",
        *(f"{name}={shlex.quote(str(value))}" for name, value in dict(
            top=TOP, binaries=machine.binaries, directory=machine.directory, variant=machine.variant,
            bare=machine.bare, level=machine.level, on_terminal=machine.on_terminal,
            qemu=machine.own_qemu or ("" if machine.stock or machine.xen_options else parts.get("qemu")),
            firmware=machine.own_firmware or "",
            TERM=os.environ.get("TERM", "dumb"),
            terminal_columns=terminal.columns, terminal_rows=terminal.lines).items()), ""]))
    return arguments


def link(path: Path, target: Path) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def kernel_files(machine: Machine) -> dict[str, Path]:
    """By their names in /lab."""
    if own := machine.own_kernel:
        return {"vmlinuz": own / "vmlinuz", "initrd": own / "guest-initrd",
                "host-vmlinuz": own / "vmlinuz", "host-initrd": own / "host-initrd"}
    prefix = "stock-" if machine.stock else ""
    vmlinuz = parts.get(f"{prefix}kernel") / "vmlinuz"
    return {"vmlinuz": vmlinuz, "initrd": parts.get(f"{prefix}guest-initrd"),
            "host-vmlinuz": vmlinuz if machine.stock else parts.get("host-vmlinuz"),
            "host-initrd": parts.get(f"{prefix}host-initrd")}


def furnish(machine: Machine) -> None:
    """Puts in /lab what guests are made from."""
    for name, target in {**kernel_files(machine), "stock-vmlinuz": parts.get("stock-kernel") / "vmlinuz",
                         "stock-initrd": parts.get("stock-guest-initrd"),
                         "chip": parts.get(f"{machine.model}-chip"),
                         **{name: parts.get(name) for name in ("OVMF.amdsev.fd", "bin")}}.items():
        link(machine.state / name, target)
    (machine.state / "init").write_bytes((TOP / "lab/init/host").read_bytes())
    (machine.state / "status").unlink(missing_ok=True)
    (machine.state / "log").mkdir(exist_ok=True)


def board_arguments(state: Path) -> list[str]:
    return [
        "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-machine", "q35,sata=off,smm=off",
        "-chardev", f"file,id=kernel,path={escaped(state / 'log/console.log')}", "-serial", "chardev:kernel",
    ]


def boot_arguments(machine: Machine, command_line: str) -> list[str]:
    files = kernel_files(machine)
    if not machine.xen_options:
        return ["-kernel", str(files["host-vmlinuz"]), "-initrd", str(files["host-initrd"]), "-append", command_line]
    image = machine.state / "xen.efi"
    xen.make_image(image, machine.xen_options, files["host-vmlinuz"], command_line, files["host-initrd"])
    return ["-kernel", str(image)]


def host_arguments(machine: Machine, root: Path, command_line: str) -> list[str]:
    """What a host is made of at either level."""
    furnish(machine)
    return [
        *board_arguments(machine.state),
        "-drive", f"id=root,file={escaped(root)},format=raw,if=none,readonly=on", *virtio("blk", "drive=root"),
        *boot_arguments(machine, command_line), *virtio("serial"), *share_arguments(machine),
    ]


def kernel_arguments(machine: Machine) -> str:
    """gdb needs the kernel at the addresses of its symbols."""
    line = MITIGATED_ARGUMENTS if machine.model == "genoa" else KERNEL_ARGUMENTS
    # KASAN misjudges addresses in a #VC that comes while Linux has forgotten its five-level paging.
    line += " no5lvl" if linux.hosts_are_checked() else ""
    return line + (" nokaslr" if machine.gdb_port else "")


def l0_kernel_arguments(machine: Machine) -> str:
    """Linux would spend time on measuring the TSC's rate, and could get it wrong."""
    return f"{kernel_arguments(machine)} tsc_early_khz={TSC_KHZ}"


def clock_arguments(machine: Machine) -> list[str]:
    """By the real clock, a nested guest would do little but tick."""
    # Debian's KVM never wakes an ES vCPU whose SIPI has overtaken it, as happens when its thread is preempted.
    if machine.counted_time or (machine.stock and not machine.own_kernel and machine.variant != "sev"):
        return ["-accel", "tcg,thread=single", "-icount", "shift=1"]
    return ["-accel", f"tcg,thread=multi,slow-clock={SLOW_CLOCK}"]


def machine_arguments(machine: Machine) -> list[str]:
    return [
        *platform_arguments(machine), *clock_arguments(machine), "-smp", str(CPUS), "-m", str(machine.memory_mib),
        "-d", "guest_errors,unimp", "-D", str(machine.state / "log/machine.log"),
        *(word for event in machine.traces for word in ("-trace", event)),
        *(["-gdb", f"tcp:127.0.0.1:{machine.gdb_port}", "-S"] if machine.gdb_port else []),
        *(machine.system or host_arguments(machine, parts.get("root.img"), l0_kernel_arguments(machine))),
        *machine.devices, *shlex.split(os.environ.get("NSEV_LAB_QEMU", "")),
    ]


def port_arguments(number: int, backend: str) -> list[str]:
    return ["-chardev", f"{backend},id=fd{number}",
            "-device", f"virtserialport,chardev=fd{number},name=fd{number},nr={FIRST_PORT + number}"]


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def start(machine: Machine, ports: list[socket.socket | Path]) -> subprocess.Popen[bytes]:
    """`ports` are the command's three streams, of which the sockets become the emulator's. With none, the machine
    has our terminal."""
    arguments = [*machine_arguments(machine), *([] if ports else SHELL_ARGUMENTS)]
    for number, port in enumerate(ports):
        arguments += port_arguments(number, f"file,path={escaped(port)}" if isinstance(port, Path)
                                    else f"socket,fd={port.fileno()}")

    sockets = [port for port in ports if isinstance(port, socket.socket)]
    with (machine.state / "log/qemu.log").open("wb") as log:
        process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL if ports else None, stderr=log,
                                   pass_fds=[port.fileno() for port in sockets], preexec_fn=die_with_parent)
    for port in sockets:
        port.close()
    return process


def wait(machine: Machine, process: subprocess.Popen[bytes]) -> str:
    """Returns what to say of the machine if its command has left no status."""
    try:
        process.wait(machine.seconds)
    except subprocess.TimeoutExpired:
        return f"the machine was stopped after {machine.seconds} s, which --time-limit sets"
    finally:
        process.terminate()
        process.wait()
    return "the machine stopped before the command had ended"


def run(machine: Machine) -> int:
    """Returns the command's exit status."""
    if machine.on_terminal or not machine.command:
        return exit_status(machine, wait(machine, start(machine, [])))

    ours, theirs = socket.socketpair()
    files = streams.output_files(machine.state)
    process = start(machine, [theirs, *files])
    streams.start_thread(lambda: streams.relay_input(ours))
    with streams.following(files, process.terminate):
        complaint = wait(machine, process)
    return exit_status(machine, complaint)


def exit_status(machine: Machine, complaint: str) -> int:
    with suppress(FileNotFoundError, ValueError):
        return int((machine.state / "status").read_text())
    raise failure(machine, complaint)


def failure(machine: Machine, complaint: str) -> LabError:
    logs = (machine.state / "log" / name for name in ("console.log", "qemu.log"))
    tails = [line for log in logs if log.exists() for line in log.read_text(errors="replace").splitlines()[-30:]]
    return LabError("\n".join([*tails, complaint]))
