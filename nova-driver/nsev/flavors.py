# SPDX-License-Identifier: LGPL-2.1-or-later
"""Print the commands that create a flavor of one size for each kind of protection that this host offers."""

import argparse
import shlex
import sys

from . import bus, placement
from .bus import Result

# Passthrough and attestation need a kernel. nsevd only warns that it cannot read this one.
DOMAIN = """<domain type='kvm'><name>flavor</name><memory unit='MiB'>{ram}</memory><vcpu>{vcpus}</vcpu>
<os><type arch='x86_64' machine='q35'>hvm</type><kernel>/nonexistent</kernel></os></domain>"""


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(prog="nsev-nova-flavors", description=__doc__, allow_abbrev=False)
    options.add_argument("name", help="the end of each flavor's name, such as 'small'")
    options.add_argument("--ram", metavar="MIB", type=positive, required=True)
    options.add_argument("--vcpus", metavar="N", type=positive, default=1, help="(default: 1)")
    options.add_argument("--disk", metavar="GIB", type=positive, required=True)
    options.add_argument("--project", metavar="ID", default="default",
                         help="a project that the host's policy admits, if it refuses the tenant 'default'")
    return options


def command(capacity: Result, offer: str, attested: bool, options: argparse.Namespace) -> str:
    mechanism, variant = offer.split("/")
    stem = f"{placement.KEYS[mechanism]}_{placement.GENERATIONS[variant]}{'_ATTESTED' * attested}"
    name = f"{stem.lower().replace('_', '-')}.{options.name}"
    try:
        plan = bus.call("Render", DOMAIN.format_map(vars(options)),
                        {"tenant": options.project, **placement.request_options(offer, attested)})
    except bus.NsevError as error:
        print(f"nsev-nova-flavors: leaving out {name}: {error}", file=sys.stderr)
        return ""

    traits = [placement.offer_trait(capacity, offer), *[placement.name(capacity, "ATTESTED")] * attested]
    properties = [*(f"trait:{trait}=required" for trait in traits),
                  *(f"resources:{name}={amount}" for name, amount in placement.resources(capacity, plan).items())]
    # Such a guest's RAM is in L1's windows, which are not part of the memory that Nova counts.
    if "gpa" in plan["charges"]:
        properties.append("resources:MEMORY_MB=0")
    return " \\\n    ".join([
        f"openstack flavor create --ram {options.ram} --vcpus {options.vcpus} --disk {options.disk}",
        *(f"--property {text}" for text in properties), f"{shlex.quote(name)}\n"])


def main() -> None:
    options = parser().parse_args()
    try:
        capacity = bus.call("Capacity")
    except bus.NsevError as error:
        sys.exit(f"nsev-nova-flavors: {error}")

    kinds = [(offer, attested) for offer in capacity["offers"] for attested in (False, True)
             if not attested or offer == placement.ATTESTABLE]
    text = "".join(command(capacity, offer, attested, options) for offer, attested in kinds)
    if not text:
        sys.exit("nsev-nova-flavors: this host can run no protected server of that size; see 'nsevctl capacity'")
    print(text, end="")
