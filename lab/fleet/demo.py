# SPDX-License-Identifier: LGPL-2.1-or-later
"""Fills three rehearsed hosts through the openstack client, and shows where each server went."""

import json
from pathlib import Path
from typing import Any

from ..common import TOP, LabError, output, say
from . import cloud
from .cloud import Cloud, example_host

# Each tenant's servers and their flavors, in order. The hosts have three SNP key slots between them.
SERVERS = [("bank", "ledger", "own-key-snp"), ("bank", "vault", "own-key-snp"), ("shop", "till", "own-key-snp"),
           ("shop", "web", "shared-key-snp"), ("shop", "build", "shared-key-es"), ("bank", "archive", "own-key-snp")]
COLUMNS = ["name", "project", "status", "host", "mechanism", "variant"]


def hosts() -> dict[str, dict[str, Any]]:
    return {"snp-l1": example_host("nested-snp", asid_max=1, asid_min_sev=2),
            "bare-metal": example_host("bare-metal", asid_max=10, asid_min_sev=3),
            "es-l1": example_host("nested-es")}


def create_flavors(fleet: Cloud, wanted: set[str]) -> None:
    commands = {}
    for host in fleet.hosts.values():
        for command in host.flavors("small", "--ram=256", "--disk=1").replace("\\\n", "").splitlines():
            commands[command.split()[-1]] = command
    fleet.shell("admin", "\n".join(commands[f"{flavor}.small"] for flavor in wanted))


def why_refused(fleet: Cloud, flavor: str) -> str:
    """From Placement, since Nova says only that it found no host."""
    specs = json.loads(fleet.shell("admin", 'openstack flavor show -f json "$1"', flavor))["properties"]
    trait, = (key.removeprefix("trait:") for key in specs if key.startswith("trait:"))
    full = []
    for provider in fleet.admin.get(f"placement/resource_providers?required={trait}")["resource_providers"]:
        path = f"placement/resource_providers/{provider['uuid']}"
        used = fleet.admin.get(f"{path}/usages")["usages"]
        full += [f"{provider['name']} has used {used[name]} of {pool['total']} {name}"
                 for name, pool in fleet.admin.get(f"{path}/inventories")["inventories"].items()
                 if used[name] + int(specs.get(f"resources:{name}", 0)) > pool["total"] - pool["reserved"]]
    return "; ".join(sorted(full))


def create_server(fleet: Cloud, project: str, name: str, flavor: str) -> dict[str, Any]:
    say(f"{project}: openstack server create --flavor {flavor} --image linux --network guests {name}")
    uuid = fleet.shell(project, 'openstack server create -f value -c id --image linux --network guests "$@"',
                       "--flavor", flavor, name).strip()
    server = fleet.await_server(uuid)
    row = {"name": name, "project": project, "flavor": flavor, "status": server["status"],
           "host": server["OS-EXT-SRV-ATTR:host"], "mechanism": None, "variant": None}
    if server["status"] != "ACTIVE":
        return row | {"reason": f"{server['fault']['message'].strip()} {why_refused(fleet, flavor)}"}

    # From that host's nsevd, and not from what the flavor asked for.
    guest = fleet.hosts[row["host"]].json("show", uuid)
    return row | {key: guest[key] for key in ("mechanism", "variant", "evidence")}


def show(servers: list[dict[str, Any]]) -> None:
    rows = [[name.upper() for name in COLUMNS], *([server[name] or "-" for name in COLUMNS] for server in servers)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    for server in servers:
        if "reason" in server:
            print(f"\n{server['name']} was refused: {server['reason']}")
    print("\nThe hosts were rehearsed, so NOTHING WAS ENCRYPTED.")


def run(state: Path, as_json: bool) -> None:
    guest = Path(output(TOP / "tools/guest-image").strip())
    with cloud.running(state, hosts()) as fleet:
        fleet.add_network()
        fleet.add_kernel_image("linux", guest / "vmlinuz", guest / "initrd", "console=ttyS0 quiet")
        create_flavors(fleet, {flavor for _, _, flavor in SERVERS})
        servers = [create_server(fleet, project, name, f"{flavor}.small") for project, name, flavor in SERVERS]

    if as_json:
        print(json.dumps({"servers": servers}, indent=2))
    else:
        show(servers)
    if [server["name"] for server in servers if server["status"] != "ACTIVE"] != [SERVERS[-1][1]]:
        raise LabError("only the last server should have been refused; run this with --state DIR to keep the logs")
