# SPDX-License-Identifier: LGPL-2.1-or-later
"""The commands of ./dev that use the lab or its builds."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from . import command, demo, experiments, hosts, kernel_checks, kernel_packages, linux, ovmf, packages, qemu, xen
from .command import positive, state_directory
from .common import HYPERVISORS, TOP, VARIANTS
from .experiment_report import BASELINE
from .fleet import demo as fleet_demo
from .guests import MECHANISMS

SERIES = {"qemu": qemu.SERIES, "kernel": linux.SERIES, "edk2": ovmf.SERIES, "xen": xen.SERIES}
STEPWISE_BUILDS = {"kernel": kernel_checks.build_each_step, "xen": xen.build_each_step}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="./dev")
    commands = top.add_subparsers(required=True)

    command.add_options(commands.add_parser("lab", allow_abbrev=False, description=command.DESCRIPTION), "l1")

    show = commands.add_parser("lab-demo", allow_abbrev=False,
                               description="Run guests in an encrypted L1, and show who can read whose memory.")
    show.add_argument("--variant", choices=VARIANTS, default="sev-snp", help="of L1 and its guests (default: sev-snp)")
    show.add_argument("--hypervisor", choices=HYPERVISORS, default="kvm", help="that L1 runs (default: kvm)")
    show.add_argument("--json", action="store_true", help="print the result as JSON")
    show.add_argument("--state", metavar="DIR", type=Path, help="keep the logs here")
    show.add_argument("--time-limit", metavar="SECONDS", type=int, default=hosts.MACHINE_SECONDS,
                      help="stop the machine after this long (default: %(default)s)")
    show.set_defaults(run=run_demo, parser=show)

    fleet = commands.add_parser("fleet-demo", allow_abbrev=False,
                                description="Fill three rehearsed hosts through a real OpenStack.")
    fleet.add_argument("--json", action="store_true", help="print the result as JSON")
    fleet.add_argument("--state", metavar="DIR", type=Path, help="keep the logs here, in a new or empty directory")
    fleet.set_defaults(run=run_fleet_demo, parser=fleet)

    measure = commands.add_parser("experiments", allow_abbrev=False,
                                  description="Run the paper's workloads in an L2 of each kind, and count L0's exits.")
    measure.add_argument("--here", action="store_true", help="use this host as L0, and not the emulated machine")
    measure.add_argument("--variant", choices=(BASELINE, *VARIANTS), action="append",
                         help=f"only this; {BASELINE} is unencrypted nesting; may be repeated")
    measure.add_argument("--hypervisor", choices=HYPERVISORS, default="kvm", help="that L1 runs (default: kvm)")
    measure.add_argument("--mechanism", choices=MECHANISMS, help="only this")
    measure.add_argument("--scale", choices=experiments.SCALES, help="(default: full with --here, and else small)")
    measure.add_argument("--runs", metavar="N", type=positive, help="boot each guest so often (default: by the scale)")
    measure.add_argument("--json", action="store_true", help="print every run's figures as JSON")
    measure.add_argument("--state", metavar="DIR", type=Path, help="keep the logs here")
    measure.add_argument("--time-limit", metavar="SECONDS", type=positive, default=4 * 3600,
                         help="stop each L1 after this long (default: %(default)s)")
    measure.set_defaults(run=run_experiments, parser=measure)

    pack = commands.add_parser("packages", allow_abbrev=False,
                               description="Build the Debian packages that an L0 or an L1 needs.")
    pack.add_argument("--kernel-config", choices=kernel_packages.CONFIGS, default="server",
                      help="Debian's with the modules of EPYC servers and VMs (the default), Debian's with all of "
                           "them, or the lab's, which is only for the emulated machine")
    pack.add_argument("--output", metavar="DIR", type=Path, default=TOP / "build/packages",
                      help="where they go, in place of their earlier versions (default: build/packages)")
    pack.set_defaults(run=run_packages)

    series = commands.add_parser("series", description="Work on a patch series.").add_subparsers(required=True)
    for action, does in ("edit", "turn a series into git commits"), ("export", "turn those commits into the series"):
        convert = series.add_parser(action, help=does)
        convert.add_argument("project", choices=SERIES)
        convert.add_argument("repository", metavar="DIR", type=Path)
        convert.set_defaults(run=run_series, action=action)
    check = series.add_parser("check", help="build and link a project after each of its patches")
    check.add_argument("project", choices=STEPWISE_BUILDS)
    check.set_defaults(run=run_series_check)
    return top


def run_demo(options: argparse.Namespace) -> int:
    with state_directory(options) as state:
        demo.run(options.hypervisor, options.variant, state, options.time_limit, options.json)
    return 0


def run_fleet_demo(options: argparse.Namespace) -> int:
    with state_directory(options) as state:
        if (state / "controller").exists():
            options.parser.error(f"{state} has an earlier fleet; remove it, or give another --state")
        fleet_demo.run(state, options.json)
    return 0


def run_experiments(options: argparse.Namespace) -> int:
    if options.scale == "full" and not options.here:
        options.parser.error("the emulated machine is too small for --scale full; add --here, or use --scale small")
    if (options.hypervisor, options.mechanism) == ("xen", "virtualization"):
        options.parser.error("every guest of Xen's has L1's key; leave --mechanism out")
    scale = experiments.SCALES[options.scale or ("full" if options.here else "small")]
    offered = experiments.variants_here(options.hypervisor) if options.here else []
    variants = options.variant or [BASELINE, *(offered or VARIANTS)]
    plan = experiments.Plan(list(dict.fromkeys(variants)), [options.mechanism] if options.mechanism else [*MECHANISMS],
                            replace(scale, runs=options.runs or scale.runs), options.here, options.time_limit,
                            options.hypervisor)
    with state_directory(options) as state:
        experiments.run(plan, state, options.json)
    return 0


def run_packages(options: argparse.Namespace) -> int:
    print(*packages.make_all(options.kernel_config, options.output), sep="\n")
    return 0


def run_series(options: argparse.Namespace) -> int:
    series = SERIES[options.project]
    (series.edit if options.action == "edit" else series.export)(options.repository.resolve())
    return 0


def run_series_check(options: argparse.Namespace) -> int:
    STEPWISE_BUILDS[options.project]()
    return 0


sys.exit(command.main(parser()))
