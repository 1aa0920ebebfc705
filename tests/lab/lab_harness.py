# SPDX-License-Identifier: LGPL-2.1-or-later
"""Keeps an emulated machine up for many tests, and drives its host and guests."""

import itertools
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from harness import BIN, TOP, eventually, nsevctl
from lab import factory, ovmf

# Whichever test comes first has to wait for the lab to be built.
SECONDS_WITH_BUILDS = 3600
MACHINE_SECONDS = 2400
BOOT_SECONDS = 600
GUEST_ARGUMENTS = "console=ttyS0 quiet mitigations=off no_timer_check nowatchdog swiotlb=4096"
STOCK_FIRMWARE = "/usr/share/ovmf/OVMF.fd"

# Runs each script whose name it is given, and answers with the exit status.
SERVER = f"""while read -r job; do
    timeout --foreground {BOOT_SECONDS} bash -e /lab/$job.sh >/lab/$job.out 2>/lab/$job.err </dev/null; echo $?
done"""


def lab_command(*arguments):
    return ["/usr/bin/python3", "-P", "-m", "lab", "lab", *map(str, arguments)]


# The root image has no sanitizer libraries.
PLAIN_BIN = BIN.parent if BIN.name == "sanitized" else BIN
LAB_ENVIRONMENT = {**os.environ, "PYTHONPATH": str(TOP), "NSEV_BIN": str(PLAIN_BIN)}


class Machine:
    """L0 of the emulated machine. `state` is its /lab."""

    def __init__(self, state, variant, *options):
        self.state, self.variant = Path(state), variant
        self.numbers = itertools.count(2)
        self.complaints_seen = 0
        (self.state / "jobs").mkdir()
        self.process = subprocess.Popen(
            lab_command("--variant", variant, "--level", "l0", "--state", state, "--time-limit", MACHINE_SECONDS,
                        *options, "--", "bash", "-c", SERVER),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=state, env=LAB_ENVIRONMENT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()

    def sh(self, script, expect=0):
        """`expect` is the exit status that the script must have, or None for any."""
        job = self.state / f"jobs/{len(list((self.state / 'jobs').glob('*.sh')))}"
        job.with_suffix(".sh").write_text(script)
        print(job.relative_to(self.state), file=self.process.stdin, flush=True)
        status = self.process.stdout.readline()
        assert status, f"the machine has stopped; its logs are in {self.state}/log"

        out, err = (job.with_suffix(suffix).read_text(errors="replace") for suffix in (".out", ".err"))
        assert expect is None or int(status) == expect, f"{script}\n{out}\n{err}"
        return subprocess.CompletedProcess(script, int(status), out, err)

    def read(self, script):
        return self.sh(script).stdout.strip()

    def json(self, command):
        return json.loads(self.read(f"nsevctl {command} --json"))

    def log(self, name):
        path = self.state / f"log/{name}.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def complaints(self):
        """What the machine has logged against its software since this was last called."""
        text = self.log("machine")
        new, self.complaints_seen = text[self.complaints_seen:], len(text)
        return new

    def fetch(self, path):
        """A copy of one of the host's files, as its tenant would have."""
        self.sh(f"cp {path} /lab/")
        return self.state / Path(path).name

    def count_in_memory(self, *secrets):
        counts = self.read("find-secrets " + " ".join(secret.inverted for secret in secrets))
        return [int(word) for word in counts.split()]


class Secret:
    """A page in a guest that starts with 32 random bytes."""

    def __init__(self, guest, name):
        self.file = f"/tmp/{name}"
        self.inverted, address = guest.sh(f"keep-secret {self.file}").split()
        self.gpa = int(address, 16)

    def bytes(self):
        return b"".join((~int(word, 16) % 2**64).to_bytes(8, "little") for word in re.findall("." * 16, self.inverted))


class Guest:
    """A domain in the machine. With `variant` None it is unencrypted, and none of nsevd's business."""

    def __init__(self, machine, variant, *, request="", kernel="/lab/vmlinuz", memory=384, vcpus=2):
        self.machine, self.variant, self.kernel, self.vcpus = machine, variant, kernel, vcpus
        self.number = next(machine.numbers)
        self.name = f"guest{self.number}"
        self.measured = "hardware" in request
        self.disk = machine.state / f"{self.name}.img"
        self.disk.write_bytes(bytes(4 << 20))

        metadata = f"<metadata><n:guest xmlns:n='urn:nsev:guest:1' variant='{variant}' {request}/></metadata>"
        boot = f"<kernel>{kernel}</kernel><initrd>/lab/initrd</initrd><cmdline>{GUEST_ARGUMENTS}</cmdline>"
        self.xml = machine.state / f"{self.name}.xml"
        self.xml.write_text(f"""<domain type='kvm'>
  <name>{self.name}</name>
  {metadata if variant else ""}
  <memory unit='MiB'>{memory}</memory>
  <vcpu>{vcpus}</vcpu>
  <cpu mode='custom' check='none'><model>EPYC-Milan</model></cpu>
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>
    {"" if variant else f"<loader type='rom' stateless='yes'>{STOCK_FIRMWARE}</loader>"}
    {boot if kernel else ""}
  </os>
  <features><acpi/></features>
  <on_reboot>destroy</on_reboot>
  <devices>
    <disk type='file'><source file='/lab/{self.disk.name}'/><target dev='vda' bus='virtio'/></disk>
    <interface type='bridge'>
      <source bridge='lab0'/><mac address='52:54:00:00:00:{self.number:02x}'/>
      <model type='virtio'/><driver name='qemu'/><rom enabled='no'/>
    </interface>
    <serial type='file'><source path='/lab/log/{self.name}.log'/></serial>
    <controller type='usb' model='none'/>
    <memballoon model='none'/>
  </devices>
</domain>""")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.destroy()

    def create(self, options="", expect=0):
        program = "nsevctl" if self.variant else "virsh"
        return self.machine.sh(f"{program} create /lab/{self.xml.name} {options}", expect)

    def destroy(self):
        self.machine.sh(f"nsevctl delete --force {self.name}" if self.variant else f"virsh destroy {self.name}", None)

    def is_alive(self):
        return self.machine.sh(f"virsh domstate {self.name}", None).stdout.strip() == "running"

    def console(self):
        return self.machine.log(self.name)

    def await_shell(self):
        eventually(lambda: re.search("Hello from the shell|Kernel panic", self.console()), BOOT_SECONDS)
        assert "Hello from the shell" in self.console(), self.console()
        return self

    def sh(self, script):
        """Runs a script in the guest, over the network."""
        wrapped = shlex.quote(f"(set -e; {script}\n) 2>&1 </dev/null; echo \"status $?\"; exit")
        out = self.machine.read(f"echo {wrapped} | timeout 300 busybox nc -w 60 10.0.0.{self.number} 23")
        text, _, status = out.rpartition("status ")
        assert status == "0", f"{script}\n{out}"
        return text.strip()

    def inputs(self):
        """Options that point the tenant's commands at the tenant's own copies of what is measured."""
        if not self.measured:
            return ["--firmware", self.machine.fetch(STOCK_FIRMWARE)]
        return ["--firmware", ovmf.amdsev(), "--kernel", self.machine.state / "vmlinuz",
                "--initrd", self.machine.state / "initrd"]


def tenant(*arguments, **options):
    """nsevctl on the tenant's own machine, trusting the lab's root. Returns its JSON."""
    def trust(*names):
        return ["--offline", *(word for option, name in zip(("--cert", "--chain", "--root"), names)
                               for word in (option, factory.chip() / name))]

    extra = []
    if arguments[0] == "verify":
        extra = trust("vcek.pem", "chain.pem", "ark.pem")
    elif arguments[:2] == ("session", "create"):
        extra = trust("cek.cert", "ask_ark.cert", "ark.cert")
    return json.loads(nsevctl(*arguments, *extra, "--json", **options).stdout)
