# SPDX-License-Identifier: LGPL-2.1-or-later
"""A compute host: a sandbox, with nova-compute beside its nsevd and libvirtd."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ..common import TOP, LabError, Word, output
from ..machine import die_with_parent
from . import root

# The bridges of the controller's namespace, and the host's interfaces on them.
NETWORKS = ("services", "guests")
# It then waits, since the sandbox ends with its command.
SHOW_ENVIRONMENT = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


def only_child(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


class ComputeHost:
    """`state` has facts.json and policy.json, and outlasts a power cut. `nova` overrides Nova's settings."""

    def __init__(self, name: str, address: str, tree: Path, state: Path, nova: list[str]) -> None:
        self.name, self.address, self.state, self.nova = name, address, state, nova
        self.inside = root.inside(tree, state / "nova")

    def power_on(self) -> None:
        self.process = subprocess.Popen(
            ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', self.name, TOP / "tools/sandbox",
             "--state", self.state, "--host-facts", self.state / "facts.json", "--policy", self.state / "policy.json",
             "--", "/usr/bin/python3", "-c", SHOW_ENVIRONMENT],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, preexec_fn=die_with_parent)

    def join(self) -> None:
        """Waits for the sandbox, and then starts Nova, which takes a while to appear."""
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise LabError(f"the sandbox of {self.name} did not start; its logs are in {self.state}/log")
        self.environment = json.loads(line)
        self.init = only_child(only_child(self.process.pid))

        for network in NETWORKS:
            # The one from before a power cut goes only when the kernel has cleared that namespace away.
            outside = f"{network[0]}{self.init}"
            output("ip", "link", "add", outside, "up", "master", network, "type", "veth", "peer", network,
                   "netns", str(self.init))
            self.run("ip", "link", "set", network, "up")
        self.run("ip", "address", "add", f"{self.address}/24", "dev", "services")
        self.run(*self.inside, "/opt/switch", self.name, self.address)
        self.start_nova()

    def start_nova(self) -> None:
        self.run(*self.inside, "/opt/compute", self.name, self.address, *self.nova)

    def cut_power(self) -> None:
        self.process.terminate()
        self.process.communicate()

    def run(self, *command: Word) -> str:
        return output("nsenter", "--target", str(self.init), "--mount", "--net", "--pid", "--uts", *command,
                      env=self.environment)

    def json(self, *arguments: str) -> Any:
        return json.loads(self.run("nsevctl", "--json", *arguments))

    def flavors(self, *arguments: str) -> str:
        """What nsev-nova-flavors prints."""
        shutil.copy(TOP / "nova-driver/nsev-nova-flavors", self.state / "nova")
        return self.run(*self.inside, "/srv/nsev-nova-flavors", *arguments)
