# SPDX-License-Identifier: LGPL-2.1-or-later
"""Runs the built programs, alone or in a sandbox with a real libvirtd, QEMU and bus."""

import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from jeepney import DBusAddress, HeaderFields, message_bus, new_method_call
from jeepney.io.blocking import open_dbus_connection

TOP = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("NSEV_BIN", TOP / "build"))
NSEV = "{urn:nsev:guest:1}"
MANAGER = ["org.nsev.Manager1", "/org/nsev/Manager1", "org.nsev.Manager1"]


def host(name):
    return TOP / "examples/hosts" / f"{name}.json"


def shared_data(name):
    path = TOP.parent / "shared/data" / name
    if not path.exists():
        if os.environ.get("CI") == "true":
            pytest.fail(f"{path} is missing")
        pytest.skip(f"needs the public data in {path}")
    return path


def guest_image():
    return Path(run(TOP / "tools/guest-image").stdout.strip())


def fault_library(name, directory):
    """Builds one of tests/faults, for preloading."""
    library = directory / f"{name}.so"
    run("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", f"-I{TOP}", "-o", library,
        TOP / f"tests/faults/{name}.c")
    return library


def run(*command, stdin=None, expect=0, timeout=240, **options):
    """`expect` is the exit code that the command must have, or None for any."""
    data = stdin.encode() if isinstance(stdin, str) else stdin or b""
    result = subprocess.run([str(word) for word in command], input=data, capture_output=True,
                            timeout=timeout, **options)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr, result.stderr
    assert expect is None or result.returncode == expect, f"{command}\n{result.stdout}\n{result.stderr}"
    return result


def nsevctl(*arguments, **options):
    return run(BIN / "nsevctl", *arguments, **options)


def help_commands():
    return re.findall(r"^  ([a-z][a-z-]*(?: [a-z][a-z-]*)?) ", nsevctl("--help").stdout, re.M)


def help_options(command):
    """Each option in the command's --help, with its entry joined into one line."""
    entries = re.findall(r"^ {2}(?:-h,| {3}) ((--[a-z0-9-]+).*(?:\n {7}.*)*)",
                         nsevctl(*command.split(), "--help").stdout, re.M)
    return {option: " ".join(entry.split()) for entry, option in entries}


def plan(xml, *arguments, on="bare-metal", **options):
    """The JSON of a plan made without nsevd."""
    facts = host(on) if isinstance(on, str) else on
    return json.loads(nsevctl("plan", "-", "--json", "--host-facts", facts, *arguments, stdin=xml,
                              **options).stdout)


def render(xml, *arguments, on="bare-metal"):
    return nsevctl("render", "-", "--host-facts", host(on), *arguments, stdin=xml).stdout


def write_json(path, **members):
    path.write_text(json.dumps({"format": 1, **members}))
    return path


def domain(name="guest", request="", *, uuid=None, memory="<memory unit='MiB'>128</memory>",
           vcpu="<vcpu>1</vcpu>", kernel=None, os="", devices="", extra="", type="qemu"):
    """`request` holds the attributes of <nsev:guest>; with None, the domain is not nsev's."""
    metadata = f"<metadata><nsev:guest xmlns:nsev='urn:nsev:guest:1' {request}/></metadata>"
    return f"""<domain type='{type}' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>{escape(name)}</name>{f"<uuid>{uuid}</uuid>" if uuid else ""}
  {metadata if request is not None else ""}
  {memory}
  {vcpu}
  <os>
    <type arch='x86_64' machine='q35'>hvm</type>{f"<kernel>{kernel}</kernel>" if kernel else ""}
    {os}
  </os>
  <devices>
    {devices}
  </devices>
  {extra}
</domain>
"""


def eventually(check, seconds=60):
    """Waits for `check` to return something true, and returns that."""
    start = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - start
        assert waited < seconds, "it never happened"
        # Most checks run a program, and take the CPU from what they wait for.
        time.sleep(min(0.05 + waited / 10, 0.5))
    return result


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Sandbox:
    """The sandbox of ./dev, held open so that commands can enter it one by one."""

    def __init__(self, state, facts="nested-snp", options=()):
        self.state = Path(state)
        self.process = subprocess.Popen(
            [TOP / "tools/sandbox", "--state", state, "--host-facts", host(facts) if isinstance(facts, str)
             else facts, *options, "--", "sh", "-c", "echo ready; exec cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={**os.environ, "NSEV_BIN": str(BIN)})
        assert self.process.stdout.readline() == b"ready\n"

        init, = children(children(self.process.pid)[0])
        holder, = (pid for pid in children(init) if os.getsid(pid) == os.getsid(init))
        variables = eventually(lambda: Path(f"/proc/{holder}/environ").read_text())
        self.environment = dict(item.split("=", 1) for item in variables.split("\0") if item)
        self.holder = holder
        self.enter = ["nsenter", "--target", holder, "--mount", "--pid", "--net"]
        if os.getuid() != 0:
            self.enter += ["--user", "--preserve-credentials"]
        self.first_networks_and_pools = self.networks_and_pools()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """nsevd is ended gently first, so that LeakSanitizer gets its say."""
        try:
            self.terminate_nsevd()
        finally:
            self.process.communicate(timeout=60)
        log = self.log()
        assert "Sanitizer" not in log and "runtime error" not in log, log

    def run(self, *command, **options):
        return run(*self.enter, *command, env=self.environment, **options)

    def virsh(self, *arguments, **options):
        return self.run("virsh", "--quiet", *arguments, **options)

    def nsevctl(self, *arguments, **options):
        return self.run("nsevctl", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.nsevctl("--json", *arguments, **options).stdout)

    def log(self):
        return (self.state / "log/nsevd.log").read_text()

    def signal(self, name, daemon):
        """Returns whether the daemon was there. Only the sandbox's own processes can be seen from inside."""
        return self.run("pkill", f"-{name}", "--exact", daemon, expect=None).returncode == 0

    def terminate_nsevd(self):
        self.signal("CONT", "nsevd")
        self.signal("TERM", "nsevd")
        eventually(lambda: not self.signal("0", "nsevd"))

    def restart_nsevd(self, *options, preload=None):
        """Starts it with these options in place of the sandbox's."""
        self.terminate_nsevd()
        (self.state / "nsevd-options").write_text("".join(f"{option}\n" for option in options))
        self.run("env", *(self.preloading(preload) if preload else []), "sandboxctl", "start", "nsevd")

    def preloading(self, library):
        # ASan wants to be the first library, so that nothing gets in front of its malloc. Ours have none.
        return [f"LD_PRELOAD={library}",
                f"ASAN_OPTIONS={self.environment.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"]

    def reserve_together(self, domains):
        """The requests wait for a stopped nsevd, which then finds them all. Returns each one's error, or None."""
        manager = DBusAddress(MANAGER[1], MANAGER[0], MANAGER[2])
        bus = open_dbus_connection(f"unix:path=/proc/{self.holder}/root/run/dbus/system_bus_socket")
        bus.send_and_get_reply(new_method_call(manager, "Capacity"))  # nsevd then knows who is calling
        self.signal("STOP", "nsevd")
        try:
            for serial, xml in enumerate(domains, 1000):
                bus.send(new_method_call(manager, "Reserve", "sa{ss}u", (xml, {}, 300)), serial)
            bus.send_and_get_reply(message_bus.GetId())  # by now the bus has passed them on
        finally:
            self.signal("CONT", "nsevd")

        errors = {}
        with bus:
            while len(errors) < len(domains):
                fields = bus.receive(timeout=60).header.fields
                if HeaderFields.reply_serial in fields:
                    errors[fields[HeaderFields.reply_serial]] = fields.get(HeaderFields.error_name)
        return [errors[serial] for serial in sorted(errors)]

    @contextmanager
    def held_at(self, operation, *call, **options):
        """Makes the call, and holds libvirt in that hook, just after nsev-hook. Yields the call's future."""
        gate, reached = self.state / "libvirt/etc/hooks/qemu.d/z-gate", self.state / "reached"
        reached.unlink(missing_ok=True)
        gate.write_text(f'#!/bin/sh\ncat >/dev/null\n[ "$2" = {operation} ] || exit 0\ntouch {reached}\n'
                        f'while [ -e {reached} ]; do sleep 0.02; done\n')
        gate.chmod(0o755)
        with ThreadPoolExecutor() as pool:
            try:
                future = pool.submit(*call, **options)
                eventually(reached.exists)
                yield future
            finally:
                gate.unlink()
                reached.unlink(missing_ok=True)
                self.signal("CONT", "libvirtd")

    @contextmanager
    def policy(self, **members):
        """For a sandbox that was given policy.json in its state directory."""
        path = self.state / "policy.json"
        original = path.read_text()
        try:
            write_json(path, **members)
            self.nsevctl("policy", "reload")
            yield path
        finally:
            path.write_text(original)
            self.nsevctl("policy", "reload")

    @contextmanager
    def without_filter(self):
        """Meanwhile, XML reaches libvirt as it is, and only the hook stands guard."""
        def restart_libvirtd():
            self.run("sh", "-c", "sandboxctl kill libvirtd && sandboxctl start libvirtd")

        self.environment["NSEV_FILTER"] = ""
        try:
            restart_libvirtd()
            yield self
        finally:
            del self.environment["NSEV_FILTER"]
            restart_libvirtd()

    def define_with_virsh(self, xml):
        self.virsh("define", "/dev/stdin", stdin=xml)
        self.settle()

    def settle(self):
        return eventually(lambda: not (listing := self.json("list"))["stale"] and listing)

    def guests(self):
        """Without the one member that changes by itself."""
        return {guest["name"]: {key: value for key, value in guest.items() if key != "effect_age_sec"}
                for guest in self.settle()["guests"]}

    def used(self):
        """The pools that are in use."""
        self.settle()
        return {pool["name"]: pool["used"] for pool in self.json("capacity")["pools"] if pool["used"]}

    def running(self):
        return set(self.virsh("list", "--name").stdout.split("\n")) - {""}

    def qemu_processes(self):
        lines = self.run("pgrep", "--list-full", "--full", "[-]name guest=", expect=None).stdout
        return sorted(lines.splitlines())

    def reached_qemu(self, name):
        log = self.state / "libvirt/log/qemu" / f"{name}.log"
        logs = [log, self.state / "libvirt/cache/qemu/log" / log.name]
        return any(path.exists() and "starting up" in path.read_text() for path in logs)

    def reset(self):
        """Makes the sandbox fit for the next test, and checks that nothing has leaked."""
        for daemon in "libvirtd", "nsevd":
            self.signal("CONT", daemon)
            self.run("sandboxctl", "start", daemon)
        for uuid in self.virsh("list", "--uuid").stdout.split():
            self.virsh("destroy", uuid, expect=None)
        self.settle()
        for uuid in self.virsh("list", "--all", "--uuid").stdout.split():
            self.virsh("undefine", "--managed-save", "--nvram", uuid)
        assert self.guests() == {}
        assert self.used() == {}
        assert self.run("ls", "/run/nsev/guests").stdout == ""
        for log in self.state.glob("libvirt/*/qemu/**/*.log"):
            log.unlink()
        if self.networks_and_pools() != self.first_networks_and_pools:
            self.reset_networks_and_pools()
            assert not (changed := self.networks_and_pools() ^ self.first_networks_and_pools), changed

    def networks_and_pools(self):
        """From the files that libvirt and the kernel keep, since asking virsh would slow every test."""
        root = Path(f"/proc/{self.holder}/root")
        patterns = ("etc/libvirt/qemu/networks/**/*.xml", "etc/libvirt/storage/**/*.xml", "run/libvirt/network/*.xml",
                    "run/libvirt/storage/*.xml", "var/lib/libvirt/images/*", "sys/class/net/*")
        leases = (path for path in root.glob("var/lib/libvirt/dnsmasq/*.status") if "ip-address" in path.read_text())
        # libvirt writes no state for a pool that it finds ready at its start.
        return {*leases, *(path for pattern in patterns for path in root.glob(pattern))} - {
            root / "run/libvirt/storage/default.xml"}

    def reset_networks_and_pools(self):
        """Leaves the default network without leases and the default pool empty. Other pools' files stay."""
        for kind in "net", "pool":
            for name in self.virsh(f"{kind}-list", "--name").stdout.split():
                self.virsh(f"{kind}-destroy", name)
            for name in set(self.virsh(f"{kind}-list", "--all", "--name").stdout.split()) - {"default"}:
                self.virsh(f"{kind}-undefine", name)
        for path in self.networks_and_pools() - self.first_networks_and_pools:
            if path.match("sys/class/net/*") and path.exists():
                self.run("ip", "link", "delete", path.name)
        self.run("find", "/var/lib/libvirt/images", "/var/lib/libvirt/dnsmasq", "-mindepth", "1", "-delete")
        self.virsh("net-start default; pool-start default")

    def pretend_libvirt_has_sev(self, emulator="/usr/bin/qemu-system-x86_64"):
        """Edits libvirt's cached probe of each QEMU, so that it accepts type='kvm' and <launchSecurity>."""
        self.virsh("domcapabilities", "--emulatorbin", emulator, "--virttype", "qemu")
        self.run("sandboxctl", "kill", "libvirtd")
        for cache in self.state.glob("libvirt/cache/qemu/capabilities/*.xml"):
            text = cache.read_text()
            if "<sev>" not in text:
                machines = "".join(re.findall("<machine type='tcg'.*?/>", text)).replace("'tcg'", "'kvm'")
                cache.write_text(text.replace("</qemuCaps>", machines + """
                    <flag name='kvm'/><flag name='tcg'/><cpu type='kvm' name='qemu64' usable='yes'/>
                    <flag name='sev-guest'/><flag name='sev-snp-guest'/><flag name='sev-guest-kernel-hashes'/>
                    <sev><cbitpos>51</cbitpos><reducedPhysBits>1</reducedPhysBits>
                    <pdh>AA==</pdh><certChain>AA==</certChain></sev></qemuCaps>"""))
        # An empty file in the sandbox's own /dev. On a host of another architecture, libvirt keeps a cached
        # probe without checking what it says of KVM.
        self.run("touch", "/dev/kvm")
        self.run("setarch", "i686", "sandboxctl", "start", "libvirtd")
