# SPDX-License-Identifier: LGPL-2.1-or-later
"""Prints the rows of ./dev bench fleet."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from fleet_harness import SECONDS, STOCK_DRIVER, Fleet, printed_flavors, settles
from harness import guest_image
from lab.common import wait_until
from lab.fleet import cloud

RUNS, HOSTS = 15, 1000
KINDS = {"own-key-snp": "its own key", "shared-key-snp": "a shared key"}
NOVAS_DEFAULTS = ["OS_DEFAULT__UPDATE_RESOURCES_INTERVAL=0", "OS_DEFAULT__SYNC_POWER_STATE_INTERVAL=600"]


def by_turns(label, target, ours, baseline):
    """`ours` takes a kind of protection. The first round warms the caches."""
    rounds = [[baseline(), *map(ours, KINDS)] for _ in range(1 + RUNS)][1:]
    plain, *protected = zip(*rounds)
    for name, figures in zip(KINDS.values(), protected):
        spreads = "; ".join(f"{min(values):.0f} to {max(values):.0f}" for values in (figures, plain))
        print(f"{label.format(name)} ({spreads})", "ms", *map(statistics.median, (figures, plain)), target, sep="\t",
              flush=True)


def start_ms(fleet, host, specs):
    start = time.monotonic()
    server = fleet.create(specs, host=host)
    wait_until(lambda: fleet.admin.get(server.path)["server"]["status"] != "BUILD", SECONDS, 0.05)
    elapsed = time.monotonic() - start
    server.expect("ACTIVE").delete()
    settles(fleet.servers, list)
    return elapsed * 1000


def copy_host(fleet, name):
    """Gives Placement more hosts, each with all that the driver has published for this one."""
    def provider(uuid, what):
        return f"placement/resource_providers/{uuid}/{what}"

    original, = fleet.admin.get(f"placement/resource_providers?name={name}")["resource_providers"]
    published = {what: fleet.admin.get(provider(original["uuid"], what)) for what in ("inventories", "traits")}
    for number in range(1, HOSTS):
        uuid = fleet.admin.post("placement/resource_providers", name=f"{name}-{number}")["uuid"]
        for generation, (what, body) in enumerate(published.items()):
            fleet.admin.call("PUT", provider(uuid, what), body | {"resource_provider_generation": generation})


def candidates_ms(fleet, kind=None):
    """With the query that Nova's scheduler makes of the flavor."""
    specs = [(*key.split(":"), value) for key, value in fleet.specs.get(kind, {}).items()]
    resources = {"VCPU": "1", "MEMORY_MB": "256", "DISK_GB": "1",
                 **{name: value for group, name, value in specs if group == "resources"}}
    query = ["limit=1000", "root_required=!COMPUTE_STATUS_DISABLED",
             "resources=" + ",".join(f"{name}:{amount}" for name, amount in resources.items() if amount != "0"),
             *(f"required={name}" for group, name, _ in specs if group == "trait")]
    start = time.monotonic()
    found = fleet.admin.get(f"placement/allocation_candidates?{'&'.join(query)}")["allocation_requests"]
    elapsed = time.monotonic() - start
    assert len(found) == HOSTS
    return elapsed * 1000


def main():
    guest, facts = guest_image(), cloud.example_host("nested-snp")
    overrides = {"nsev": NOVAS_DEFAULTS, "stock": [*NOVAS_DEFAULTS, STOCK_DRIVER]}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as state, \
            cloud.running(Path(state), dict.fromkeys(overrides, facts), overrides) as running:
        fleet = Fleet(running, printed_flavors(running.hosts["nsev"].flavors("small", "--ram=256", "--disk=1")))
        fleet.image = running.add_kernel_image("linux", guest / "vmlinuz", guest / "initrd", "console=ttyS0 quiet")
        by_turns("Starting a server with {}, against Nova's own driver", "1.1x at most",
                 partial(start_ms, fleet, "nsev"), partial(start_ms, fleet, "stock", {}))
        copy_host(fleet, "nsev")
        by_turns(f"Candidates among {HOSTS:,} hosts for {{}}, against a plain flavor", "1.5x at most",
                 partial(candidates_ms, fleet), partial(candidates_ms, fleet))


if __name__ == "__main__":
    main()
