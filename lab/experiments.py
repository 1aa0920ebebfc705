# SPDX-License-Identifier: LGPL-2.1-or-later
"""./dev experiments: the paper's workloads in an L2 of each kind, on the emulated machine or on this host."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

from . import cache, experiment_report, images, l1, machine, qemu
from .common import LAB, VARIANTS, LabError, output, say
from .experiment_report import BASELINE, Figures
from .guests import LAB_KERNEL, NULL_CONSOLE, Guest, l2
from .hosts import Host
from .l1 import Launcher, Resources
from .machine import Machine
from .xen_l1 import DomU

WORKLOADS = LAB / "workloads"
# What the build compiles.
SOURCES = [LAB / "programs" / name for name in ("find-secrets.c", "keep-secret.c", "read-rmp.c")]
KVM_AMD = Path("/sys/module/kvm_amd/parameters")


@dataclass
class Scale:
    guest_mib: int
    runs: int
    hypercalls: int
    array_mib: int
    copies: int
    stream_mib: int
    requests: int
    builds: int


SCALES = {
    "smoke": Scale(192, runs=1, hypercalls=200, array_mib=1, copies=1, stream_mib=1, requests=2, builds=1),
    "small": Scale(256, runs=1, hypercalls=5000, array_mib=32, copies=4, stream_mib=8, requests=50, builds=8),
    "full": Scale(4096, runs=5, hypercalls=1_000_000, array_mib=1024, copies=20, stream_mib=8192, requests=20_000,
                  builds=3000),
}


@dataclass
class Plan:
    variants: list[str]
    mechanisms: list[str]
    scale: Scale
    # On this host, and not on the emulated machine.
    here: bool
    seconds: int
    hypervisor: str = "kvm"


def guest_disk() -> Path:
    """A tar file of what the workloads need in a guest beyond its initrd."""
    compiler, program = Path("/usr/bin/tcc"), WORKLOADS / "copy-memory.c"
    libraries = [Path(name) for name in re.findall(r"(/\S+) \(", output("ldd", compiler))]

    def make(build: cache.Build) -> None:
        for directory in "bin", "sources":
            (build.work / directory).mkdir()
        shutil.copy(compiler, build.work / "bin")
        build.run("cp", "--parents", "--dereference", *libraries, ".")
        build.run("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-s", "-o", "bin/copy-memory", program)
        for source in SOURCES:
            build.run(compiler, "-E", "-D_GNU_SOURCE", "-o", f"sources/{source.name}", source)
        build.run("tar", "-c", "--owner=0", "--group=0", "-f", build.out / "disk.tar", ".")

    return cache.artifact("workloads", "the workloads", [compiler, *libraries, program, *SOURCES], make) / "disk.tar"


def l1_firmware() -> Path:
    """The root image's, since this host's own may be too old for SNP."""
    def make(build: cache.Build) -> None:
        build.run("debugfs", "-R", f"dump {l1.FIRMWARE} OVMF.fd", images.root_image(), cwd=build.out)

    return cache.artifact("l1-firmware", "a copy of L1's firmware", [images.root_image()], make) / "OVMF.fd"


def variants_here(hypervisor: str) -> list[str]:
    """A host with SNP on lets only an SNP L1 have guests with keys of their own. Xen asks nothing of its host."""
    def is_on(name: str) -> bool:
        return (KVM_AMD / name).exists() and (KVM_AMD / name).read_text().strip() in ("Y", "1")

    if hypervisor == "xen":
        return [name for name in VARIANTS if is_on(name.replace("-", "_"))]
    if not is_on("nested_sev"):
        return []
    return ["sev-snp"] if is_on("sev_snp") else [name for name in ("sev", "sev-es") if is_on(name.replace("-", "_"))]


def check_here(plan: Plan) -> None:
    if not os.access("/sys/kernel/debug/kvm/exits", os.R_OK) or not os.access("/dev/kvm", os.W_OK):
        raise LabError("--here needs KVM, and its counters in /sys/kernel/debug; mount debugfs, and run this as root")
    if lacking := [variant for variant in plan.variants if variant not in (BASELINE, *variants_here(plan.hypervisor))]:
        raise LabError(f"this host cannot run an L1 on {lacking[0]}; see docs/install.md, or leave --here out")


def launcher(plan: Plan, variant: str) -> Launcher:
    result = Launcher(str(qemu.program()), str(l1_firmware()), images.root_image())
    if plan.hypervisor == "xen":
        result = Launcher(firmware=result.firmware, root=images.dom0_image())
    if plan.here and variant != BASELINE:
        result.cbit = json.loads(output(machine.built_programs() / "nsevctl", "probe", "--json"))["cbitpos"]
    return result


def resources(plan: Plan, variant: str) -> Resources:
    """Under KVM, a guest has to fit in the window, and also outside it."""
    scale = plan.scale
    if plan.hypervisor == "xen":
        return l1.xen_resources(memory_mib=l1.XEN_MEMORY_MIB + scale.guest_mib, encrypted=variant != BASELINE)
    low = l1.LOW_MEMORY_MIB
    window = max(scale.guest_mib, l1.WINDOW_MIB)
    rest = 0 if scale.guest_mib <= l1.WINDOW_MIB else 2 * scale.guest_mib
    return Resources(low + window + rest, low, window, asids=1, encrypted=variant != BASELINE)


def prepare(plan: Plan, description: Machine, variant: str) -> dict[str, Guest]:
    """Writes all that L0 and L1 need. Returns the guests by mechanism."""
    host, scale = Host(description), plan.scale
    guests: dict[str, Guest]
    if plan.hypervisor == "xen":
        managed = variant != BASELINE
        guests = {"passthrough" if managed else BASELINE: DomU(host, managed=managed, memory=scale.guest_mib)}
    elif variant == BASELINE:
        guests = {BASELINE: Guest(host, None, memory=scale.guest_mib, devices=NULL_CONSOLE, logs="/run")}
    else:
        guests = {mechanism: l2(host, mechanism, kernel=LAB_KERNEL, memory=scale.guest_mib, logs="/run")
                  for mechanism in plan.mechanisms}
    for guest in guests.values():
        shutil.copy(guest_disk(), guest.disk)

    words = [f"{guest.name} 10.0.0.{guest.number} {guest.program} {guest.disk_device}" for guest in guests.values()]
    settings = [f"{name}={value}" for name, value in asdict(scale).items()]
    (description.state / "plan").write_text("\n".join([*settings, f"guests=({shlex.join(words)})", ""]))
    l1.prepare(description, resources(plan, variant), launcher(plan, variant))
    return guests


def run_l0(plan: Plan, description: Machine) -> None:
    command = [str(WORKLOADS / "in-l0"), str(description.state)]
    if plan.here:
        subprocess.run(["timeout", str(plan.seconds), *command], stdin=subprocess.DEVNULL)
        return
    l0 = Machine(description.variant, plan.hypervisor == "xen", description.state / "l0", command, bare=True,
                 seconds=plan.seconds, memory_mib=l1.L0_MEMORY_MIB, also_shared=[description.state], counted_time=True)
    l0.state.mkdir(exist_ok=True)
    machine.run(l0)


def check_in_effect(shown: Path, variant: str, mechanism: str) -> None:
    rows = {row["name"]: row for row in json.loads(shown.read_text()).get("effect", [])}
    reported = [rows.get(name, {}).get("reported") for name in ("variant", "mechanism")]
    if reported != [variant, mechanism] or any(row["status"] != "same" for row in rows.values()):
        raise LabError(f"{mechanism} on {variant} was not shown to be in effect, so there is no report; see {shown}")


def measure(plan: Plan, variant: str, state: Path) -> dict[str, Figures]:
    """Boots one L1. Returns the figures by mechanism."""
    say("measuring " + ("unencrypted nesting" if variant == BASELINE else f"an L1 on {variant}"))
    state.mkdir(exist_ok=True)
    description = Machine("sev" if variant == BASELINE else variant, False, state, [str(WORKLOADS / "in-l1")],
                          level="L1", directory=state, xen_options=l1.XEN_OPTIONS if plan.hypervisor == "xen" else None)
    guests = prepare(plan, description, variant)
    run_l0(plan, description)
    if machine.exit_status(description, "L1 stopped before the workloads had ended") != 0:
        raise LabError("a workload failed; --state keeps the guests' logs")

    for mechanism, guest in guests.items():
        for run in range(plan.scale.runs if guest.variant else 0):
            check_in_effect(state / f"{guest.name}.{run}.json", variant, mechanism)
    figures = experiment_report.read_marks((state / "marks").read_text())
    return {mechanism: figures[guest.name] for mechanism, guest in guests.items()}


def run(plan: Plan, state: Path, as_json: bool) -> None:
    if plan.here:
        check_here(plan)
    configurations = [{"variant": variant, "mechanism": mechanism, "workloads": figures}
                      for variant in plan.variants
                      for mechanism, figures in measure(plan, variant, state / variant).items()]
    emulated = not plan.here or "QEMU TCG" in Path("/proc/cpuinfo").read_text()
    report = {"emulated": emulated, "hypervisor": plan.hypervisor, "scale": asdict(plan.scale),
              "configurations": configurations}
    print(json.dumps(report, indent=2) if as_json else experiment_report.tables(report))
