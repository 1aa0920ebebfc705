# SPDX-License-Identifier: LGPL-2.1-or-later
"""The Debian package, built from the tarball and installed on a throwaway machine that runs real systemd."""

import json
import os
import re
import shutil
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import (BIN, TOP, children, domain, eventually, guest_image, help_commands, help_options, host, run,
                     write_json)
from machine import checks

HOOK = "/etc/libvirt/hooks/qemu.d/nsev"
FILES = "/var/lib/libvirt/boot"
FULL = {"first", "second"}
UUID = "6b1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9"

# The disk is an overlay of / whose changes stay in memory, in a mount namespace that ends with this script.
# Nothing that the real machine has enabled or defined is left on it.
MAKE_DISK = r"""
mount -t tmpfs tmpfs "$1"
cd "$1"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
cd root
rm -rf etc/systemd/system etc/systemd/system-generators etc/fstab etc/nsev etc/default/nsevd usr/sbin/policy-rc.d \
    etc/libvirt/hooks/* etc/libvirt/qemu/* var/lib/libvirt/qemu/* var/lib/nsev var/log/libvirt/qemu/* var/log/journal \
    etc/dpkg/dpkg.cfg.d/*
mkdir -p etc/systemd/system etc/systemd/system-generators var/log/journal var/lib/libvirt/boot
for generator in lib/systemd/system-generators/*; do
    ln -s /dev/null "etc/systemd/system-generators/${generator##*/}"
done
systemd-id128 new >etc/machine-id
systemctl --quiet --root=. mask getty.target timers.target systemd-binfmt.service systemd-logind.service
systemctl --quiet --root=. enable libvirtd.service libvirt-guests.service
echo ready
exec cat
"""

# Runs as the first process of new namespaces. The kernel's own settings are read-only or out of reach.
BOOT = r"""
cd "$1"
mount --bind . .
cd "$1"
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev/
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666,gid=5,mode=620 devpts dev/pts
ln -s pts/ptmx dev/ptmx
mount -o bind,ro proc/sys proc/sys
[ ! -e proc/sysrq-trigger ] || mount -o bind,ro proc/sysrq-trigger proc/sysrq-trigger
echo "$2" >run/boot-id
mount --bind run/boot-id proc/sys/kernel/random/boot_id
pivot_root . mnt
cd /
umount --lazy /mnt
exec setpriv --bounding-set=-sys_boot,-sys_module,-sys_rawio,-sys_time,-syslog,-mac_admin,-audit_control \
    env -i container=nsev-test /lib/systemd/systemd --unit=multi-user.target
"""


def own_cgroup():
    mount = run("findmnt", "--types", "cgroup2", "--noheadings", "--first-only", "--output", "TARGET").stdout.strip()
    return Path(mount + re.search("^0::(.*)", Path("/proc/self/cgroup").read_text(), re.M)[1])


class Machine:
    """This machine's programs, booted by systemd from a disk that outlives each boot."""

    def __init__(self, directory):
        self.root = directory / "root"
        self.cgroup = own_cgroup() / f"nsev-test-{os.getpid()}"
        self.power = None
        self.disk = subprocess.Popen(["unshare", "--mount", "sh", "-ec", MAKE_DISK, "sh", directory],
                                     stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.disk.stdout.readline() == b"ready\n"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            if self.power:
                self.cut_power()
        finally:
            self.disk.communicate(timeout=60)

    def file(self, path):
        return Path(f"/proc/{self.disk.pid}/root{self.root}{path}")

    def boot(self):
        self.cgroup.mkdir()
        # If the tests are killed outright, so is the machine.
        self.power = subprocess.Popen(
            ["sh", "-ec", 'echo $$ >"$0/cgroup.procs"; exec "$@"', self.cgroup,
             "nsenter", "--target", str(self.disk.pid), "--mount", "setpriv", "--pdeathsig", "KILL",
             "unshare", "--mount", "--pid", "--net", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child",
             "sh", "-ec", BOOT, "sh", self.root, str(uuid.uuid4())], stdin=subprocess.DEVNULL)
        self.init, = eventually(lambda: children(self.power.pid))
        # Until then, a command would land on the real machine.
        eventually(lambda: Path(f"/proc/{self.init}/comm").read_text() == "systemd\n")
        eventually(lambda: self.run("systemctl", "is-system-running", expect=None).stdout.strip()
                   in ("running", "degraded"), seconds=120)

    def await_power_off(self):
        self.power.wait(timeout=180)
        self.power = None
        for directory, _, _ in os.walk(self.cgroup, topdown=False):
            os.rmdir(directory)

    def shut_down(self):
        self.run("systemctl", "start", "--no-block", "--job-mode=replace-irreversibly", "poweroff.target", expect=None)
        self.await_power_off()

    def cut_power(self):
        """The kernel sends SIGKILL to everything in a PID namespace whose first process is gone."""
        if self.power.poll() is None:
            os.kill(self.init, signal.SIGKILL)
        self.await_power_off()

    def run(self, *command, **options):
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LIBVIRT_DEFAULT_URI": "qemu:///system"}
        return run("nsenter", "--target", self.init, "--all", *command, env=environment, timeout=120, **options)

    def lines(self, *command):
        return self.run(*command).stdout.split()

    def unit(self, name, member):
        return self.run("systemctl", "show", "--value", "--property", member, name).stdout.strip()

    def journal(self, *matches):
        return [json.loads(line) for line in self.run("journalctl", "--output=json", *matches).stdout.splitlines()]

    def settled(self, command):
        return eventually(lambda: not (answer := json.loads(self.run("nsevctl", command, "--json").stdout))["stale"]
                          and answer)

    def asids_used(self):
        return next(pool["used"] for pool in self.settled("capacity")["pools"] if pool["name"] == "asid-es-snp")

    def protected_guests(self):
        return {guest["name"] for guest in self.settled("list")["guests"] if guest["state"] == "running"}

    def qemu_processes(self):
        return self.lines("pgrep", "--full", "[-]name guest=")

    def why_stopped(self, name):
        return re.findall(r"shutting down, reason=(\w+)", self.file(f"/var/log/libvirt/qemu/{name}.log").read_text())


def linux(name, request=""):
    return domain(name, request, memory="<memory unit='MiB'>256</memory>", kernel=f"{FILES}/vmlinuz",
                  os=f"<initrd>{FILES}/initrd</initrd><cmdline>console=ttyS0 quiet guest={name}</cmdline>",
                  devices=f"<serial type='pty'><log file='/var/log/libvirt/qemu/{name}-console.log'/></serial>",
                  extra="<features><acpi/></features>")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    source = directory / "nsev"
    run("make", "-C", BIN, "distdir", f"distdir={source}")
    run("dpkg-buildpackage", "--no-sign", cwd=source, timeout=400,
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEB_BUILD_OPTIONS": "nocheck noautodbgsym"})
    path, = directory.glob("*.deb")
    return path


@pytest.fixture(scope="module")
def installed(package, tmp_path_factory):
    """A rehearsed host with two ASIDs, whose libvirtd was running before the package came."""
    if os.getuid() != 0:
        pytest.skip("only root can boot systemd")
    facts = json.loads(host("nested-snp").read_text())
    facts["virtualization"].update(asid_max=2, asid_min_sev=3)

    with Machine(tmp_path_factory.mktemp("machine")) as machine:
        for source in package, *guest_image().iterdir():
            shutil.copyfile(source, machine.file(FILES) / source.name)
        machine.file("/etc/rehearsed.json").write_text(json.dumps(facts))
        machine.file("/etc/default/nsevd").write_text('NSEVD_ARGS="--rehearse --host-facts /etc/rehearsed.json"\n')
        machine.file("/etc/default/libvirt-guests").write_text("ON_SHUTDOWN=suspend\nON_BOOT=ignore\n")
        # As libvirt ships it, libvirt-guests may find libvirtd gone, and save nothing whatever we do.
        machine.file("/etc/systemd/system/libvirt-guests.service.d").mkdir()
        machine.file("/etc/systemd/system/libvirt-guests.service.d/order.conf").write_text(
            "[Unit]\nAfter=libvirtd.service virtlogd.service\n")
        machine.file("/etc/libvirt/qemu.conf").write_text('security_driver = "none"\n')
        machine.boot()
        machine.run("virsh", "capabilities")
        machine.run("virsh", "define /dev/stdin; start earlier", stdin=domain("earlier", None))
        before = machine.qemu_processes()
        install(machine, package)
        assert machine.lines("virsh", "list", "--name") == ["earlier"] and machine.qemu_processes() == before
        machine.run("virsh", "destroy earlier; undefine earlier")
        yield machine


def install(machine, package):
    return machine.run("dpkg", "--force-confold", "--install", f"{FILES}/{package.name}")


@pytest.fixture
def machine(installed):
    yield installed
    if not installed.power:
        installed.boot()
    # The tests restart units more often than systemd allows.
    installed.run("systemctl", "reset-failed")
    for guest in installed.lines("virsh", "list", "--uuid"):
        installed.run("virsh", "destroy", guest)
    for guest in installed.lines("virsh", "list", "--all", "--uuid"):
        installed.run("virsh", "undefine", "--managed-save", guest)
    for log in installed.file("/var/log/libvirt/qemu").iterdir():
        log.unlink()


@contextmanager
def defaults(machine, line):
    path = machine.file("/etc/default/nsevd")
    before = path.read_text()
    path.write_text(f"{before}{line}\n")
    try:
        yield
    finally:
        path.write_text(before)


def fill_with_autostart_guests(machine):
    for name in FULL:
        machine.run("nsevctl", "create", "-", stdin=linux(name))
        machine.run("virsh", "autostart", name)
    machine.run("nsevctl", "define", "-", stdin=domain("third"))
    assert_full(machine)


def assert_full(machine):
    eventually(lambda: machine.protected_guests() == FULL)
    assert machine.asids_used() == 2
    assert set(machine.lines("virsh", "list", "--all", "--autostart", "--name")) == FULL
    assert "asid-es-snp" in machine.run("virsh", "start", "third", expect=1).stderr


def doctor(machine):
    return checks(json.loads(machine.run("nsevctl", "doctor", "--json", expect=3).stdout))


def test_lintian_has_nothing_to_say(package):
    changes, = package.parent.glob("*.changes")
    assert run("lintian", "--allow-root", "--fail-on", "error,warning", changes).stdout == ""


def test_the_package_has_what_the_system_looks_for(package):
    contents = run("dpkg-deb", "--contents", package).stdout
    for path in ("man1/nsevctl.1.gz", "man8/nsevd.8.gz", "man8/nsev-hook.8.gz", "bash-completion/completions/nsevctl",
                 "lib/udev/rules.d/70-nsev.rules", "etc/apparmor.d/abstractions/libvirt-qemu.d/nsev",
                 "etc/default/nsevd", "polkit-1/actions/org.nsev.policy", "share/nsev/prometheus/nsev-alerts.yml",
                 "doc/nsev/docs/runbook.md"):
        assert f"/{path}\n" in contents.replace(".md.gz", ".md")


def test_the_man_page_has_every_command_and_option():
    page = (BIN / "man/nsevctl.1").read_text().replace("\\-", "-")
    sections = dict(re.findall(r'^\.SS "(.*?) \[OPTION.*?\n(.*?)(?=^\.S[SH])', page, re.M | re.S))
    assert list(sections) == help_commands()
    for command, text in sections.items():
        options = set(help_options(command))
        assert set(re.findall(r"^\\fB(--[^\\]+)", text, re.M)) == options - {"--json", "--help"}


def complete(runner, program, line):
    words = [program, *line.split(" ")]
    script = 'COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _nsevctl "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
    return runner("bash", "-c", (TOP / "completion/nsevctl").read_text() + script, "bash", *words).stdout.split()


@pytest.mark.parametrize("line, expected", [
    ("cap", ["capacity"]),
    ("policy ch", ["check"]),
    ("launch ev", ["evidence"]),
    ("verify evidence.json --l1", ["--l1-measurement"]),
    ("verify report.bin --skip re", ["report-data", "revocation"]),
    ("--json create x.xml --min", ["--min-variant"]),
    ("create --mechanism ", ["auto", "virtualization", "passthrough"]),
    ("create --variant = sev-", ["sev-es", "sev-snp"]),
    ("session create --variant ", ["sev", "sev-es"]),
    ("create --introspection ", ["yes", "no"]),
    ("create --tenant ", []),
    ("sup", ["support-bundle"]),
    ("policy check --ag", ["--against-running"]),
    ("--host list cap", ["capacity"]),
    (f"compare x.xml {TOP}/examples/ba", [f"{TOP}/examples/bank.xml"]),
    (f"create --json {TOP}/examples/ba", [f"{TOP}/examples/bank.xml"]),
])
def test_completion(line, expected):
    assert complete(run, BIN / "nsevctl", line) == expected


def test_the_unit_is_confined():
    run("systemd-analyze", "security", "--offline=true", "--threshold=25", BIN / "units/nsevd.service")


def test_installing_has_the_running_libvirtd_ask_nsevd(machine):
    assert [machine.unit(name, "ActiveState") for name in ("nsevd", "nsev-guests")] == ["active", "active"]
    assert doctor(machine)["filter"]["status"] == "pass"
    machine.run("virsh", "create", "/dev/stdin", stdin=domain())
    assert machine.protected_guests() == {"guest"}
    machine.run("virsh", "destroy", "guest")

    # QEMU is not root here, and has to read this guest's address ranges.
    machine.run("nsevctl", "create", "-", stdin=linux("tenant", "l1='trusted'"))
    assert machine.lines("ps", "-o", "user:32=", *machine.qemu_processes()) == ["libvirt-qemu"]
    assert machine.lines("ls", "/run/nsev/guests") != []
    eventually(lambda: b"Hello from the shell of tenant"
               in machine.file("/var/log/libvirt/qemu/tenant-console.log").read_bytes(), seconds=120)
    assert complete(machine.run, "nsevctl", "stop t") == ["tenant"]


def test_doctor_notices_a_libvirtd_without_the_filter(machine):
    override = machine.file("/etc/systemd/system/libvirtd.service.d/z.conf")
    override.parent.mkdir(exist_ok=True)
    restart = "sh", "-c", "systemctl daemon-reload && systemctl restart libvirtd"
    override.write_text("[Service]\nEnvironment=LD_PRELOAD=\n")
    try:
        machine.run(*restart)
        check = doctor(machine)["filter"]
    finally:
        override.unlink()
        machine.run(*restart)
    assert check["status"] == "fail" and "systemctl restart libvirtd" in check["remedy"]


def test_the_confined_nsevd_sees_an_edit_that_has_no_event(machine):
    machine.run("nsevctl", "create", "-", stdin=domain())
    machine.run("virsh", "setmaxmem", "guest", "1T", "--config")
    assert machine.settled("list")["guests"][0]["problems"][0].startswith("it cannot start again: pool")


def test_the_confined_nsevd_sees_what_a_probe_reads(machine):
    look = ["ls", "/dev", "/sys/module", "/sys/fs/cgroup/cgroup.controllers", "/proc/cpuinfo", "/proc/meminfo"]
    confined = ["nsenter", "--mount", "--target", machine.unit("nsevd", "MainPID")]
    assert machine.lines(*confined, *look) == machine.lines(*look)


def test_the_confined_nsevd_probes_the_host(machine):
    machine.run("systemctl", "stop", "nsevd")
    with defaults(machine, 'NSEVD_ARGS="--state-dir /var/lib/nsev/real"'):
        machine.run("systemctl", "start", "nsevd")
        capacity = machine.settled("capacity")
    machine.run("systemctl", "restart", "nsevd")

    facts = json.loads(machine.run("nsevctl", "probe", "--json").stdout)
    assert not capacity["rehearsal"] and capacity["stack"] == facts["stack"]


def test_a_reload_brings_in_a_new_policy(machine):
    nsevd, policy = machine.unit("nsevd", "MainPID"), machine.file("/etc/nsev/policy.json")

    def reload_and_await(code):
        machine.run("systemctl", "reload", "nsevd")
        eventually(lambda: machine.run("nsevctl", "plan", "-", stdin=domain(), expect=None).returncode == code)

    write_json(policy, rules=[{"name": "banks", "match": {"tenant": "bank"}, "mechanisms": ["virtualization"]}])
    reload_and_await(3)
    policy.unlink()
    reload_and_await(0)
    assert machine.unit("nsevd", "MainPID") == nsevd


def test_polkit_knows_the_actions(machine):
    for action in "org.nsev.manage-guests", "org.nsev.manage-host":
        assert machine.run("pkaction", "--verbose", "--action-id", action).stdout.count("auth_admin_keep") == 3


def test_restarts_and_upgrades_stop_no_guest(machine, package):
    machine.run("nsevctl", "create", "-", stdin=domain())
    before = machine.qemu_processes()
    for unit in "nsevd", "nsev-guests", "libvirtd":
        machine.run("systemctl", "restart", unit)
    install(machine, package)
    eventually(lambda: machine.protected_guests() == {"guest"})
    assert machine.asids_used() == 1 and machine.qemu_processes() == before


def test_installing_ends_no_guest_that_lives_only_as_long_as_its_client(machine, package):
    machine.file("/etc/brief.xml").write_text(domain("brief", None))
    machine.run("systemd-run", "--unit=client", "sh", "-c",
                "{ echo create --autodestroy /etc/brief.xml; sleep infinity; } | virsh --connect qemu:///system")
    try:
        eventually(lambda: machine.run("virsh", "domstate", "brief", expect=None).stdout.strip() == "running")
        assert "restart libvirtd.service when it suits them" in install(machine, package).stderr
        assert machine.lines("virsh", "list", "--name") == ["brief"]
    finally:
        machine.run("systemctl", "stop", "client")
    eventually(lambda: machine.lines("virsh", "list", "--name") == [])


def repack(machine, package, version, nsevd=None):
    """The package as another release, on the machine's disk."""
    tree = package.parent / version
    run("dpkg-deb", "--raw-extract", package, tree)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub("^Version: .*", f"Version: {version}", control.read_text(), flags=re.M))
    if nsevd:
        shutil.copyfile(nsevd, tree / "usr/sbin/nsevd")
    path = machine.file(FILES) / f"nsev_{version}.deb"
    run("dpkg-deb", "-Znone", "--build", tree, path)
    return path


def nsevd_with_another_schema(package):
    source = package.parent / "nsev"
    schema = source / "daemon/ledger/schema.c"
    schema.write_text(schema.read_text().replace(",\n};", ', "ALTER TABLE claim ADD COLUMN later TEXT;"};', 1))
    run("make", "-C", source / "debian/build", "nsevd")
    return source / "debian/build/nsevd"


def holdings(machine):
    capacity = machine.settled("capacity")
    return capacity["pools"], capacity["ranges"], machine.protected_guests(), machine.qemu_processes()


def ledgers(machine):
    return sorted(name.rstrip("0123456789") for name in os.listdir(machine.file("/var/lib/nsev"))
                  if re.fullmatch(r"ledger\.db\.\w+-\d+", name))


def test_an_upgrade_and_its_rollback_lose_no_guest(machine, package):
    later = repack(machine, package, "99", nsevd_with_another_schema(package))
    machine.run("nsevctl", "create", "-", stdin=domain("before"))
    machine.run("nsevctl", "create", "-", stdin=domain("stopped"))
    before = holdings(machine)

    install(machine, later)
    assert holdings(machine) == before and ledgers(machine) == ["ledger.db.schema-"]
    machine.run("nsevctl", "stop", "--force", "stopped")
    machine.run("nsevctl", "create", "-", stdin=linux("after", "l1='trusted'"))
    before = holdings(machine)

    install(machine, package)
    assert holdings(machine) == before and ledgers(machine) == ["ledger.db.newer-"]
    machine.run("virsh", "start", "stopped")
    assert machine.asids_used() == 2


def test_one_match_finds_all_that_the_journal_has_of_a_guest(machine):
    name = "café %s"
    machine.run("nsevctl", "create", "-", stdin=domain("bystander"))
    machine.run("nsevctl", "create", "-", stdin=domain(name, uuid=UUID, memory="<memory unit='TiB'>1</memory>"),
                expect=4)
    machine.run("nsevctl", "create", "-", stdin=domain(name, uuid=UUID))
    machine.run("virsh", "destroy", UUID)

    entries = eventually(lambda: len(found := machine.journal(f"NSEV_GUEST_UUID={UUID}")) >= 4 and found)
    assert [(entry["MESSAGE"].split(": ")[1], entry.get("NSEV_EVENT"), entry["PRIORITY"]) for entry in entries] == [
        ("not admitted", "refused", "5"), ("create failed", "job-failed", "5"),
        ("admitted to sev-snp virtualization", None, "6"), ("released", None, "6")]
    assert {(entry["NSEV_GUEST_NAME"], entry["_SYSTEMD_UNIT"]) for entry in entries} == {(name, "nsevd.service")}


def test_the_confined_nsevd_reads_qemus_log_and_misses_no_disk_that_it_cannot_see(machine):
    machine.file("/home/disk").write_bytes(bytes(4096))
    machine.run("nsevctl", "create", "-", stdin=domain(
        devices="<disk type='file'><source file='/home/disk'/><target dev='vda' bus='virtio'/></disk>"))
    assert doctor(machine)["next-launch"]["status"] == "pass"

    machine.run("nsevctl", "create", "-", expect=1, stdin=domain(
        "failed", kernel=f"{FILES}/initrd", os=f"<initrd>{FILES}/initrd</initrd>"))
    assert "kernel" in json.loads(machine.run("nsevctl", "why", "failed", "--json").stdout)["qemu_error"]


@pytest.mark.parametrize("settings", [{}, {"secret-setting": 1}], ids=["good", "bad"])
def test_a_support_bundle_quotes_no_secret_of_the_hosts_files(machine, settings):
    files = [write_json(machine.file("/etc/nsev/nsevd.json"), kds={"url": "https://me:secret-kds@kds.invalid"},
                        **settings), write_json(machine.file("/etc/nsev/policy.json"), **{"secret-policy": 1})]
    machine.run("nsevctl", "policy", "reload", expect=2)
    told = [machine.run("nsevctl", *command.split(), "--json", expect=None).stdout
            for command in ("config show", "doctor", "events")]
    machine.run("nsevctl", "support-bundle", "--output", "/run/bundle.json")
    for file in files:
        file.unlink()

    bundle = machine.run("cat", "/run/bundle.json").stdout
    assert all("secret-" in text for text in told) and "secret-" not in bundle and "policy-kept" in bundle


def test_timers_write_the_exports_and_start_no_nsevd(machine):
    paths = dict(re.findall(r"^#NSEV_EXPORT_(\w+)=(.*)", (TOP / "debian/nsev.nsevd.default").read_text(), re.M))
    assert paths.keys() == {"prometheus", "nfd", "nova"}
    for kind, path in paths.items():
        machine.run("install", "--directory", "--owner=nobody", os.path.dirname(path))
        machine.run("systemctl", "enable", "--now", f"nsev-export@{kind}.timer")
        eventually(machine.file(path).exists)
        assert "rehearsed" in machine.file(path).read_text().lower()

    machine.run("systemctl", "stop", "nsevd")
    machine.run("systemctl", "start", "nsev-export@nfd.service", expect=1)
    assert machine.unit("nsevd", "ActiveState") == "inactive"
    machine.run("systemctl", "start", "nsevd")
    assert eventually(lambda: machine.unit("nsev-export@nfd.timer", "NextElapseUSecRealtime")).endswith(":00 UTC")

    with defaults(machine, "NSEV_EXPORT_nfd=/absent/nsev"):
        machine.run("systemctl", "start", "nsev-export@nfd.service", expect=1)
    eventually(lambda: "cannot write /absent/nsev" in machine.run("journalctl", "--identifier=nsevctl").stdout)
    machine.run("systemctl", "disable", "--now", *(f"nsev-export@{kind}.timer" for kind in paths))


# The machine has no network but its own loopback, and these keys end with it.
START_SSH = r"""
mount -t tmpfs -o mode=700 tmpfs /root
mkdir /root/.ssh
cd /root/.ssh
ssh-keygen -q -t ed25519 -N '' -f id_ed25519
cp id_ed25519.pub authorized_keys
echo "[127.0.0.1]:2222 $(dropbearkey -t ed25519 -f /run/host-key | grep ^ssh-)" >known_hosts
printf '%s\n' 'Host far' 'HostName 127.0.0.1' 'Port 2222' 'Host *' 'BatchMode yes' >config
systemd-run --quiet --unit=dropbear-test dropbear -F -s -r /run/host-key -p 127.0.0.1:2222
"""


def test_another_host_is_reached_through_ssh(machine):
    def far(*arguments, host="far", **options):
        return machine.run("env", "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/absent", "nsevctl", *arguments,
                           *["--host", host] * (host is not None), **options)

    machine.run("sh", "-ec", START_SSH)
    eventually(lambda: machine.run("ssh", "far", "true", expect=None).returncode == 0)
    far("list", host=None, expect=6)
    far("create", "-", stdin=domain(devices="<serial type='pty'/>"))
    assert machine.protected_guests() == {"guest"}
    assert """no guest "it's $HOME";""" in far("console", "it's $HOME", host="root@127.0.0.1:2222", expect=7).stderr
    assert "running" in far("why", "guest", host="root@127.0.0.1:2222").stdout
    assert "in sync" in far("reconcile").stdout
    far("show", "stranger", expect=7)

    last = machine.settled("list")["sequence"]
    with ThreadPoolExecutor() as pool:
        heard = pool.submit(machine.run, "sh", "-c", "{ nsevctl events --follow --host far --since $0 & echo $!; } | "
                            "{ read pid; grep -m1 released; kill $pid; }", last)
        console = pool.submit(far, "console", "guest")
        eventually(lambda: console.done() or "job-done           guest: console" in far("why", "guest").stdout)
        far("stop", "--force", "guest")
        assert "guest: stopped" in heard.result().stdout and console.result()

    assert "cannot reach nsevd on 127.0.0.1:1 " in far("list", host="127.0.0.1:1", expect=6).stderr


def test_the_watchers_user_unit_finds_a_deployment_and_comes_back(machine):
    def systemctl(*arguments):
        return machine.run("env", "XDG_RUNTIME_DIR=/run/user/0", "systemctl", "--user", *arguments, "nsev-unlock")

    def times_watched():
        return sum("web: watching" in entry["MESSAGE"] for entry in machine.journal("--identifier=nsevctl"))

    machine.run("install", "-D", "-m644", "/dev/stdin", "/etc/systemd/user/nsev-unlock.service",
                stdin=(TOP / "units/nsev-unlock.service").read_text())
    machine.run("install", "-D", "/dev/stdin", "/root/.local/share/nsev/guests/web/deployment.json",
                stdin=json.dumps({"format": 1, "uuid": str(uuid.uuid4()), "xml": "", "options": {}}))
    # This machine has no logind, which would start the user's systemd.
    machine.run("systemd-run", "--unit=user-manager", "--service-type=notify", "--property=Delegate=yes",
                "--property=RuntimeDirectory=user/0", "--setenv=XDG_RUNTIME_DIR=/run/user/0", "--setenv=HOME=/root",
                "/lib/systemd/systemd", "--user")
    try:
        systemctl("enable", "--now")
        eventually(times_watched)
        systemctl("kill", "--signal=KILL")
        eventually(lambda: times_watched() == 2)
        systemctl("disable", "--now")
    finally:
        machine.run("systemctl", "stop", "user-manager")


def test_a_full_host_restarts_cleanly(machine):
    fill_with_autostart_guests(machine)
    machine.run("virsh", "define", "/dev/stdin", stdin=domain("plain", None))
    machine.run("virsh", "start", "plain")

    machine.shut_down()
    assert [machine.why_stopped(name) for name in (*FULL, "plain")] == [["shutdown"], ["shutdown"], ["saved"]]

    machine.boot()
    assert_full(machine)
    assert machine.lines("virsh", "list", "--all", "--with-managed-save", "--name") == ["plain"]

    # Each unit has one line as it begins to stop, and one when it has.
    units = [f"UNIT={name}.service" for name in ("nsev-guests", "libvirt-guests", "libvirtd", "nsevd")]
    last = machine.journal("--boot=-1", "JOB_TYPE=stop", *units)[-2 * len(units):]
    assert [entry["UNIT"] for entry in last[:2]] == ["nsev-guests.service"] * 2

    # libvirtd waited for nsevd to answer hooks, but not for nsevd to give up waiting for libvirtd.
    ready, = (entry for entry in machine.journal("--boot", "--unit=nsevd") if entry["MESSAGE"].endswith("ready"))
    assert int(machine.unit("nsevd", "ActiveEnterTimestampMonotonic")) \
        <= int(machine.unit("libvirtd", "ExecMainStartTimestampMonotonic")) < int(ready["__MONOTONIC_TIMESTAMP"])


def test_a_full_host_survives_a_power_cut(machine):
    fill_with_autostart_guests(machine)
    machine.cut_power()
    assert [machine.why_stopped(name) for name in FULL] == [[], []]
    machine.boot()
    assert_full(machine)


def test_a_guest_that_ignores_the_button_is_not_saved_even_with_nsevd_down(machine):
    machine.run("nsevctl", "create", "-", stdin=domain("deaf"))
    machine.run("systemctl", "stop", "nsevd")
    with defaults(machine, "NSEV_SHUTDOWN_TIMEOUT=1"):
        machine.shut_down()
    assert machine.why_stopped("deaf") == ["destroyed"]

    machine.boot()
    assert machine.asids_used() == 0


def test_removal_stops_no_guest_and_lets_none_start_unprotected(machine, package):
    def assert_guarded():
        for name in "unrendered", "passthrough":
            assert "nsev, which provides it, has been removed" in machine.run("virsh", "start", name, expect=1).stderr

    machine.run("nsevctl", "create", "-", stdin=domain())
    machine.run("nsevctl", "define", "-", stdin=linux("passthrough", "l1='trusted'"))
    machine.run("systemctl", "stop", "nsevd")
    machine.run("virsh", "define", "/dev/stdin", stdin=domain("unrendered"))
    before = machine.qemu_processes()
    rehearsal = machine.file("/etc/default/nsevd").read_text()

    machine.run("systemctl", "enable", "--now", "nsev-export@prometheus.timer")
    machine.run("dpkg", "--remove", "nsev")
    assert machine.unit("nsev-export@prometheus.timer", "ActiveState") == "inactive"
    assert not os.path.lexists(machine.file(HOOK))
    assert machine.unit("nsevd", "ActiveState") == "inactive" and machine.qemu_processes() == before
    assert "nsev" not in machine.run("cat", f"/proc/{machine.unit('libvirtd', 'MainPID')}/maps").stdout
    machine.run("virsh", "create", "/dev/stdin", stdin=domain(
        "plain", None, extra='<description>&lt;a xmlns="urn:nsev:guest:1"/></description>'))
    assert_guarded()
    assert machine.file("/var/lib/nsev/ledger.db").exists()
    machine.run("dpkg", "--purge", "nsev")
    assert_guarded()
    assert not machine.file("/var/lib/nsev").exists()
    assert machine.lines("find", "/etc/systemd/system", "-name", "nsev*") == []

    machine.file("/etc/default/nsevd").write_text(rehearsal)
    install(machine, package)
    assert machine.asids_used() == 1
    machine.run("virsh", "start", "passthrough")


def test_purging_leaves_nothing_if_no_guest_asks_for_protection(machine, package):
    rehearsal = machine.file("/etc/default/nsevd").read_text()
    machine.run("dpkg", "--purge", "nsev")
    assert machine.lines("find", "/etc/libvirt", "/lib/systemd/system/", "-name", "nsev*") == []

    machine.file("/etc/default/nsevd").write_text(rehearsal)
    install(machine, package)
