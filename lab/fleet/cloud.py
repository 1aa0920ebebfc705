# SPDX-License-Identifier: LGPL-2.1-or-later
"""The controller and its compute hosts. While they run, this thread is in their network namespace."""

import ctypes
import json
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..common import TOP, LabError, Word, output, say, wait_until
from ..machine import die_with_parent
from . import root
from .api import CONTROLLER, Api
from .hosts import NETWORKS, ComputeHost

CLONE_NEWNET = 0x40000000
GUEST_SUBNET = "10.23.1"
JOIN_SECONDS = 180


@contextmanager
def own_network() -> Iterator[None]:
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as earlier:
        if libc.unshare(CLONE_NEWNET) != 0:
            raise LabError(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            output("ip", "link", "set", "lo", "up")
            for number, (name, address) in enumerate(zip(NETWORKS, (CONTROLLER, f"{GUEST_SUBNET}.1"))):
                # Without an address of its own, a bridge changes it whenever a host comes or goes.
                output("ip", "link", "add", name, "up", "address", f"02:00:00:00:00:0{number}", "type", "bridge")
                output("ip", "address", "add", f"{address}/24", "dev", name)
            yield
        finally:
            libc.setns(earlier.fileno(), CLONE_NEWNET)


def example_host(name: str, **virtualization: int) -> dict[str, Any]:
    facts: dict[str, Any] = json.loads((TOP / f"examples/hosts/{name}.json").read_text())
    facts["virtualization"].update(virtualization)
    return facts


class Cloud:
    admin: Api

    def __init__(self, tree: Path, state: Path, cleanups: ExitStack) -> None:
        self.tree, self.state, self.cleanups = tree, state, cleanups
        self.hosts: dict[str, ComputeHost] = {}

    def start_controller(self, nova: list[str]) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
             *root.inside(self.tree, self.state / "controller"), "env", *nova, "/opt/controller"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, preexec_fn=die_with_parent)
        self.cleanups.callback(process.communicate)
        self.cleanups.callback(process.kill)
        return process

    def prepare_host(self, name: str) -> tuple[Path, str]:
        """Returns its state directory and its address."""
        state = self.state / name
        shutil.copytree(self.state / "controller/home/.ssh", state / "nova/home/.ssh")
        return state, f"{CONTROLLER}{len(self.hosts) + 1}"

    def add_host(self, name: str, facts: dict[str, Any], *nova: str) -> ComputeHost:
        state, address = self.prepare_host(name)
        (state / "facts.json").write_text(json.dumps(facts))
        (state / "policy.json").write_text('{"format": 1, "rules": [{}]}')
        host = self.hosts[name] = ComputeHost(name, address, self.tree, state, list(nova))
        host.power_on()
        self.cleanups.callback(host.cut_power)
        return host

    def await_host(self, name: str, seconds: int = JOIN_SECONDS) -> None:
        def can_be_chosen() -> bool:
            # Nova gives Placement a host's traits after its inventories.
            providers = self.admin.get(f"placement/resource_providers?name={name}&required=COMPUTE_NODE")
            return bool(providers["resource_providers"]) and any(
                (host["hypervisor_hostname"], host["state"]) == (name, "up")
                for host in self.admin.get("compute/os-hypervisors")["hypervisors"])

        if not wait_until(can_be_chosen, seconds, 1):
            raise LabError(f"{name} has not joined the fleet; see {self.state}/{name}/nova/log/nova-compute.log")

    def await_server(self, uuid: str, seconds: int = JOIN_SECONDS) -> dict[str, Any]:
        """Returns it as the administrator sees it, once Nova has no task for it."""
        server: dict[str, Any] = {}

        def is_at_rest() -> bool:
            server.update(self.admin.get(f"compute/servers/{uuid}")["server"])
            return server["status"] != "BUILD" and not server["OS-EXT-STS:task_state"]

        if not wait_until(is_at_rest, seconds, 0.5):
            raise LabError(f"the server {server['name']} is still {server['status']}; the logs are in {self.state}")
        return server

    def shell(self, user: str, script: str, *arguments: Word) -> str:
        """Runs commands of the openstack client. /srv is the controller's directory."""
        return output(*root.inside(self.tree, self.state / "controller"), "env", f"OS_CLOUD={user}", "bash", "-ec",
                      script, "bash", *arguments)

    def add_image(self, name: str, disk_format: str, data: bytes, **properties: str) -> str:
        container = disk_format if disk_format in ("aki", "ari") else "bare"
        image: str = self.admin.post("image/images", name=name, disk_format=disk_format, container_format=container,
                                     visibility="public", **properties)["id"]
        self.admin.call("PUT", f"image/images/{image}/file", data)
        return image

    def add_kernel_image(self, name: str, kernel: Path, initrd: Path, command_line: str, **properties: str) -> str:
        """With a disk that holds only its name."""
        return self.add_image(name, "raw", f"the disk of {name}\n".encode().ljust(1 << 20, b"\0"),
                              kernel_id=self.add_image(f"{name}-kernel", "aki", kernel.read_bytes()),
                              ramdisk_id=self.add_image(f"{name}-initrd", "ari", initrd.read_bytes()),
                              os_command_line=command_line, **properties)

    def add_network(self) -> str:
        """One that every project shares, and on which the controller has an address."""
        network: str = self.admin.post("network/networks", network={
            "name": "guests", "shared": True, "provider:network_type": "flat", "provider:physical_network": "guests",
            "port_security_enabled": False})["network"]["id"]
        self.admin.post("network/subnets", subnet={"network_id": network, "ip_version": 4,
                                                   "cidr": f"{GUEST_SUBNET}.0/24"})
        return network


@contextmanager
def running(state: Path, hosts: dict[str, dict[str, Any]],
            nova: dict[str, list[str]] | None = None) -> Iterator[Cloud]:
    """Nothing can be fetched meanwhile.

    `hosts` has the facts of each. `nova` has variables that override the settings of a host, or of "controller".
    """
    tree = root.root()
    shutil.copytree(root.first_state(tree), state / "controller")
    with own_network(), ExitStack() as cleanups:
        say("starting OpenStack")
        cloud = Cloud(tree, state, cleanups)
        overrides = defaultdict(list, nova or {})
        controller = cloud.start_controller(overrides["controller"])
        for name, facts in hosts.items():
            cloud.add_host(name, facts, *overrides[name])
        if not controller.stdout or controller.stdout.readline() != b"ready\n":
            raise LabError(f"OpenStack did not start; its logs are in {state}/controller/log")
        cloud.admin = Api("admin")
        for host in cloud.hosts.values():
            host.join()
        for name in hosts:
            cloud.await_host(name)
        yield cloud
