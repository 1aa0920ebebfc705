# SPDX-License-Identifier: LGPL-2.1-or-later
"""Servers as their users see them, beside what each host's nsevd and libvirt say of them."""

import json
import shlex
import time
import urllib.request
from collections import Counter
from contextlib import contextmanager

from harness import eventually
from lab.fleet.api import Api

PREFIX = "CUSTOM_NSEV_REHEARSED_"
STOCK_DRIVER = "OS_DEFAULT__COMPUTE_DRIVER=libvirt.LibvirtDriver"
PROTECTIONS = {"own-key-snp": ("virtualization", "sev-snp"), "shared-key-snp": ("passthrough", "sev-snp"),
               "own-key-es": ("virtualization", "sev-es"), "shared-key-es": ("passthrough", "sev-es")}
# What nsevd calls a guest, by its server's status.
STATES = {"ACTIVE": "running", "RESCUE": "running", "PAUSED": "paused"}
SECONDS = 180


def settles(observe, expected):
    """Nova tells Placement of a change only at its next periodic task, and of inventories before traits."""
    deadline = time.monotonic() + SECONDS
    while (seen := observe()) != expected() and time.monotonic() < deadline:
        time.sleep(0.5)
    assert seen == expected()


def printed_flavors(text):
    """The extra specs in the commands of nsev-nova-flavors, by the kind of protection."""
    commands = map(shlex.split, text.replace("\\\n", "").splitlines())
    return {words[-1].partition(".")[0]: dict(word.split("=") for word in words if "=" in word) for words in commands}


class Server:
    def __init__(self, fleet, user, uuid):
        self.fleet, self.user, self.uuid, self.path = fleet, user, uuid, f"compute/servers/{uuid}"

    def wait(self):
        self.shown = self.fleet.cloud.await_server(self.uuid, self.fleet.seconds)
        self.status, self.host = self.shown["status"], self.shown["OS-EXT-SRV-ATTR:host"]
        self.domain = self.shown["OS-EXT-SRV-ATTR:instance_name"]
        return self

    def expect(self, status):
        assert self.wait().status == status, (self.shown.get("fault"), self.shown["metadata"])
        return self

    def act(self, action, arguments=None, admin=False):
        (self.fleet.admin if admin else self.user).call("POST", f"{self.path}/action", {action: arguments})
        return self

    def refusal(self):
        """As the server's own user reads it."""
        return self.user.get(self.path)["server"]["metadata"].get("nsev_refusal", "")

    def guest(self):
        return self.fleet.hosts[self.host].json("show", self.uuid)

    def virsh(self, command, *arguments):
        return self.fleet.hosts[self.host].run("virsh", "--quiet", command, self.uuid, *arguments).strip()

    def console(self):
        return self.user.post(f"{self.path}/action", **{"os-getConsoleOutput": {}})["output"]

    def hello(self):
        """What it answers over Neutron's network, at the address that it got by DHCP."""
        def fetch():
            try:
                return opener.open(f"http://{self.shown['addresses']['guests'][0]['addr']}/", timeout=2).read().decode()
            except OSError:
                return None

        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return eventually(fetch, SECONDS)

    def delete(self):
        self.user.call("DELETE", self.path)


class Fleet:
    """`flavors` has the extra specs of each kind of protection."""

    def __init__(self, cloud, flavors, ram=256, seconds=SECONDS):
        self.cloud, self.hosts, self.admin, self.specs, self.ram = cloud, cloud.hosts, cloud.admin, flavors, ram
        self.users, self.seconds = {name: Api(name) for name in ("admin", "bank")}, seconds
        self.image = self.network = None
        self.flavors = {}

    def flavor(self, specs, **sizes):
        """`specs` is a kind of protection, or extra specs."""
        specs = self.specs[specs] if isinstance(specs, str) else specs
        key = json.dumps([specs, sizes])
        if key not in self.flavors:
            flavor = {"name": f"flavor-{len(self.flavors)}", "ram": self.ram, "vcpus": 1, "disk": 1, **sizes}
            self.flavors[key] = self.admin.post("compute/flavors", flavor=flavor)["flavor"]["id"]
            self.admin.post(f"compute/flavors/{self.flavors[key]}/os-extra_specs", extra_specs=specs)
        return self.flavors[key]

    def create(self, specs, network=False, admin=False, **members):
        """Only an administrator may name a host."""
        user = self.users["admin" if admin or "host" in members else "bank"]
        server = {"name": "server", "flavorRef": self.flavor(specs), "imageRef": self.image,
                  "networks": [{"uuid": self.network}] if network else "none", **members}
        return Server(self, user, user.post("compute/servers", server=server)["server"]["id"])

    def start(self, specs, **options):
        return self.create(specs, **options).expect("ACTIVE")

    def servers(self):
        return self.admin.get("compute/servers/detail?all_tenants=1")["servers"]

    def placement(self, host, what):
        """nsev's among a host's "traits", "inventories" or "usages", without the prefix."""
        provider, = self.admin.get(f"placement/resource_providers?name={host}")["resource_providers"]
        found = self.admin.get(f"placement/resource_providers/{provider['uuid']}/{what}")[what]
        if what == "traits":
            return {name.removeprefix(PREFIX) for name in found if "NSEV" in name}
        return {name.removeprefix(PREFIX): value for name, value in found.items() if "NSEV" in name and value}

    def pools(self, host, figure):
        return {pool["name"].upper().replace("-", "_") + ("_MIB" if pool["unit"] == "MiB" else ""): pool[figure]
                for pool in self.hosts[host].json("capacity")["pools"] if pool.get(figure)}

    def asked(self, server):
        """The mechanism and variant, or None."""
        specs = server["flavor"]["extra_specs"]
        return next((protection for kind, protection in PROTECTIONS.items()
                     if f"trait:{PREFIX}{kind.upper().replace('-', '_')}" in specs), None)

    def check_books(self):
        """Placement and each ledger agree, and nothing runs but Nova's servers, each with what it asked for."""
        for name in self.hosts:
            settles(lambda: self.placement(name, "usages"), lambda: self.pools(name, "used"))
        servers = self.servers()
        for name, host in self.hosts.items():
            here = {server["id"]: server for server in servers if server["OS-EXT-SRV-ATTR:host"] == name}
            guests = {guest["uuid"]: guest for guest in host.json("list")["guests"]}
            running = host.run("virsh", "list", "--uuid").split()
            assert Counter(running) == Counter(uuid for uuid in here if here[uuid]["status"] in STATES)
            for uuid in running:
                guest, server = guests.get(uuid), here[uuid]
                assert (guest and (guest["mechanism"], guest["variant"])) == self.asked(server)
                assert not guest or (guest["state"], guest["tenant"]) == (STATES[server["status"]], server["tenant_id"])

    def empty(self):
        for server in self.servers():
            self.admin.call("DELETE", f"compute/servers/{server['id']}")
        settles(self.servers, list)
        self.check_books()
        for host in self.hosts.values():
            settles(lambda: host.json("list")["guests"], list)

    @contextmanager
    def policy(self, hosts, **members):
        def load(text):
            for name in hosts:
                (self.hosts[name].state / "policy.json").write_text(text)
                self.hosts[name].run("nsevctl", "policy", "reload")

        original = (self.hosts[hosts[0]].state / "policy.json").read_text()
        load(json.dumps({"format": 1, **members}))
        try:
            yield
        finally:
            load(original)

    @contextmanager
    def gate(self, host, operation):
        """libvirt waits in that hook, just after nsev's own. Yields a function that waits for it to get there."""
        state = self.hosts[host].state
        script, reached = state / "libvirt/etc/hooks/qemu.d/z-gate", state / "reached"
        script.write_text(f'#!/bin/sh\ncat >/dev/null\n[ "$2" = {operation} ] || exit 0\ntouch {reached}\n'
                          f'while [ -e {reached} ]; do sleep 0.02; done\n')
        script.chmod(0o755)
        try:
            yield lambda: eventually(reached.exists, SECONDS)
        finally:
            script.unlink()
            reached.unlink(missing_ok=True)

    def nova_log(self, host):
        return (self.hosts[host].state / "nova/log/nova-compute.log").read_text()
