# SPDX-License-Identifier: LGPL-2.1-or-later
"""nsevd as a service: its bus, its notifications, its installation, and the sandbox and demo around it."""

import json
import os
import socket
import subprocess

import pytest

from harness import BIN, MANAGER, TOP, domain, eventually, guest_image, host, run

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")


def busctl(sandbox, *arguments):
    return json.loads(sandbox.run("busctl", "--json=short", *arguments).stdout)["data"]


def test_the_bus_api_is_typed_and_has_an_object_for_each_guest(sandbox):
    result, = busctl(sandbox, "call", *MANAGER, "Define", "sa{ss}", domain(), "1", "tenant", "acme")
    assert result["memory_kib"] == {"type": "x", "data": 131072}
    assert result["gpa"] == {"type": "aa{sv}", "data": []}

    path, = busctl(sandbox, "call", *MANAGER, "GetGuest", "s", "guest")
    assert path in sandbox.run("busctl", "--list", "tree", MANAGER[0]).stdout.split()
    guest = [MANAGER[0], path, "org.nsev.Guest1"]
    busctl(sandbox, "call", *guest, "Start")
    properties, = busctl(sandbox, "call", *guest[:2], "org.freedesktop.DBus.Properties", "GetAll", "s", guest[2])
    assert [properties[name]["data"] for name in ("State", "Tenant", "MemoryKiB", "UUID")] == \
        ["running", "acme", 131072, result["uuid"]["data"]]

    busctl(sandbox, "call", *guest, "Delete", "b", "true")
    sandbox.run("busctl", "get-property", *guest, "State", expect=1)


@needs_root
def test_other_users_may_look_but_not_change(sandbox):
    sandbox.nsevctl("define", "-", stdin=domain())
    sandbox.run("install", "-m", "755", BIN / "nsevctl", "/run/nsevctl")
    assert "guest" in sandbox.run(*NOBODY, "/run/nsevctl", "list").stdout
    for command in "start", "stop", "delete":
        sandbox.run(*NOBODY, "/run/nsevctl", command, "guest", expect=9)
    sandbox.run(*NOBODY, "/run/nsevctl", "create", "-", stdin=domain("other"), expect=9)
    assert [guest["state"] for guest in sandbox.guests().values()] == ["defined"]


def test_status_calls_answer_while_libvirt_hangs(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain())
    sandbox.signal("STOP", "libvirtd")
    sandbox.run("sandboxctl", "kill", "nsevd")
    sandbox.run("sandboxctl", "start", "nsevd")
    capacity = sandbox.json("capacity")
    assert capacity["stale"] and {"name": "asid-es-snp", "used": 1}.items() <= capacity["pools"][1].items()


def test_nsevd_tells_systemd_that_it_is_ready_and_alive(sandbox, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(60)
        sandbox.terminate_nsevd()
        sandbox.run("env", f"NOTIFY_SOCKET={tmp_path}/notify", "WATCHDOG_USEC=600000", "sandboxctl", "start", "nsevd")
        heard = []
        while heard.count("WATCHDOG=1") < 3 or "READY=1" not in heard:
            heard += systemd.recv(4096).decode().split("\n")
        sandbox.terminate_nsevd()
        eventually(lambda: systemd.recv(4096) == b"STOPPING=1")


def test_a_second_nsevd_is_refused(sandbox, tmp_path):
    second = ["nsevd", "--rehearse", "--host-facts", host("nested-snp"), "--state-dir", tmp_path]
    assert "another nsevd" in sandbox.run(*second, expect=8).stderr
    sandbox.nsevctl("create", "-", stdin=domain())


def test_make_install(tmp_path):
    run("make", "-C", BIN, "install", f"DESTDIR={tmp_path}")
    assert os.readlink(tmp_path / "etc/libvirt/hooks/qemu.d/nsev") == "/usr/sbin/nsev-hook"
    for path in ("usr/bin/nsevctl", "usr/sbin/nsevd", "usr/sbin/nsev-hook",
                 "usr/share/dbus-1/system.d/org.nsev.Manager1.conf",
                 "usr/share/dbus-1/system-services/org.nsev.Manager1.service",
                 "usr/share/nsev/policies/public-cloud.json", "usr/share/nsev/passthrough.bin"):
        assert (tmp_path / path).is_file()
    assert (tmp_path / "usr/share/nsev/passthrough.bin").resolve().is_relative_to(tmp_path / "usr/share/qemu")

    unit = tmp_path / "usr/lib/systemd/system/nsevd.service"
    unit.write_text(unit.read_text().replace("ExecStart=/usr/sbin/nsevd", f"ExecStart={tmp_path}/usr/sbin/nsevd"))
    assert run("systemd-analyze", "verify", "--recursive-errors=no", "--man=no", unit).stderr == ""


def test_the_hook_links_only_libc():
    dynamic = run("readelf", "--dynamic", TOP / "build/nsev-hook").stdout
    assert [line.split()[-1] for line in dynamic.splitlines() if "NEEDED" in line] == ["[libc.so.6]"]


def test_the_sandbox_passes_on_status_keeps_state_and_leaves_nothing(tmp_path):
    def machine():
        paths = [path for path in ("/etc/libvirt", "/var/lib/libvirt", "/run/nsev") if os.path.exists(path)]
        return run("find", *paths, "-printf", "%p %T@\n", expect=None).stdout

    before, name = machine(), f"guest-{os.getpid()}"
    sandbox = [TOP / "dev", "sandbox", "--state", tmp_path, "--"]
    result = run(*sandbox, "sh", "-c", "nsevctl create - >/dev/null; echo out; exit 42", stdin=domain(name), expect=42)
    assert result.stdout == "out\n"
    run("pgrep", "--full", f"[g]uest={name}", expect=1)

    guest = json.loads(run(*sandbox, "nsevctl", "show", "--json", name).stdout)
    assert guest["state"] == "defined"
    assert machine() == before


def test_a_sandbox_that_is_killed_leaves_nothing(tmp_path):
    name = f"guest-{os.getpid()}"
    (tmp_path / "guest.xml").write_text(domain(name))
    with subprocess.Popen([TOP / "dev", "sandbox", "--state", tmp_path, "--", "sh", "-c",
                           f"nsevctl create {tmp_path}/guest.xml; sleep 600"], stdout=subprocess.PIPE) as sandbox:
        assert b"running" in sandbox.stdout.readline()
        sandbox.kill()
    eventually(lambda: run("pgrep", "--full", f"[g]uest={name}", expect=None).returncode == 1)


def test_a_sandbox_with_a_bad_policy_says_why(tmp_path):
    (tmp_path / "policy.json").write_text("{")
    assert "policy.json:1: " in run(TOP / "dev", "sandbox", "--policy", tmp_path / "policy.json", "--", "true",
                                    expect=2).stderr


def test_the_examples_start_in_a_sandbox_as_they_are():
    script = """virsh define examples/bank.xml && nsevctl list && virsh start bank &&
                nsevctl create examples/build.xml --tenant devs --l1 trusted"""
    environment = {name: value for name, value in os.environ.items() if name != "NSEV_GUEST_IMAGE"}
    output = run(TOP / "dev", "sandbox", "--", "sh", "-c", script, cwd=TOP, env=environment).stdout
    assert "Domain 'bank' started" in output and "Guest build is running: sev-snp passthrough" in output


def test_demo():
    guest_image()
    output = run(TOP / "dev", "demo", timeout=560).stdout
    for line in "Hello from the shell of bank", "Hello from the shell of build", "Nothing was encrypted":
        assert line in output
    assert "./dev lab-demo" in output.splitlines()[-2]
