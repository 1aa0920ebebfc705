# SPDX-License-Identifier: LGPL-2.1-or-later
"""What would happen at each guest's next launch, and under another policy."""

import json

import pytest

from harness import Sandbox, domain, write_json
from machine import checks
from test_passthrough_evidence import marked_kernel

ANYBODY = {"name": "anybody", "match": {"tenant": "*"}, "mechanisms": ["passthrough", "virtualization"]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return tmp_path_factory.mktemp("forecast")


def booting(files, name, request, cmdline="quiet", **parts):
    loader = f"<loader type='rom'>{files}/firmware</loader>" if name == "bank" else ""
    return domain(name, request, uuid=f"6b1e2d3c-4b5a-4978-8695-{name.encode().hex():0>12.12}", kernel=files / "kernel",
                  os=f"{loader}<initrd>{files}/initrd</initrd><cmdline>{cmdline}</cmdline>", **parts)


@pytest.fixture(scope="module")
def running(files):
    """Only the first two guests have their kernels measured. No test changes what runs."""
    (files / "kernel").write_bytes(marked_kernel())
    for name in "initrd", "firmware", "disk":
        (files / name).write_bytes(bytes(65536))
    disk = f"<disk type='file'><source file='{files}/disk'/><target dev='vda' bus='virtio'/></disk>"
    options = ["--policy", write_json(files / "policy.json", rules=[ANYBODY])]

    with Sandbox(files / "sandbox", options=options) as sandbox:
        for xml in (booting(files, "bank", "tenant='acme' attestation='hardware'"),
                    booting(files, "build", "tenant='devs' l1='trusted' attestation='software'"),
                    booting(files, "cache", "tenant='devs' l1='trusted'", devices=disk)):
            sandbox.nsevctl("create", "-", stdin=xml)
        sandbox.nsevctl("reserve", "-", "--lifetime", 3600, stdin=domain("held", "tenant='acme'"))
        sandbox.nsevctl("define", "-", stdin=domain("idle", "tenant='acme'"))
        yield sandbox


def next_launch(sandbox):
    check = checks(sandbox.json("doctor", expect=None))["next-launch"]
    return check["status"], check["message"]


def troubles(sandbox):
    status, message = next_launch(sandbox)
    assert status == "warn"
    return message.split("; ")


@pytest.fixture
def restore(files):
    before = {path: path.read_bytes() for path in files.iterdir() if path.is_file()}
    yield
    for path, contents in before.items():
        path.write_bytes(contents)


def test_with_nothing_changed_every_guest_would_start_as_before(running):
    assert next_launch(running)[0] == "pass"


@pytest.mark.parametrize("name, guests", [
    ("kernel", ["bank", "build"]), ("initrd", ["bank", "build"]), ("firmware", ["bank"])])
def test_a_replaced_file_changes_the_measurements_that_cover_it(running, files, restore, name, guests):
    with open(files / name, "ab") as file:
        file.write(bytes(4096))
    assert troubles(running) == [f"{guest} would measure differently (the {name} has changed)" for guest in guests]


def test_an_edited_definition_changes_the_measurement(running, files):
    request = "tenant='acme' attestation='hardware'"
    running.define_with_virsh(booting(files, "bank", request, "debug", vcpu="<vcpu>2</vcpu>"))
    found = troubles(running)
    running.define_with_virsh(booting(files, "bank", request))
    assert found == [f"bank would measure differently (the {name} has changed)"
                     for name in ("command line", "number of vCPUs")]


@pytest.mark.parametrize("name, guests", [("disk", ["cache"]), ("initrd", ["bank", "build", "cache"])])
def test_a_missing_file_would_fail_a_launch(running, files, restore, name, guests):
    (files / name).unlink()
    assert troubles(running) == [f"{guest} would not start ({files / name}: No such file or directory)"
                                 for guest in guests]


def test_a_policy_in_force_would_fail_a_launch(running, files):
    write_json(files / "policy.json", rules=[{**ANYBODY, "match": {"tenant": "devs"}}])
    running.nsevctl("policy", "reload")
    _, message = next_launch(running)
    write_json(files / "policy.json", rules=[ANYBODY])
    running.nsevctl("policy", "reload")
    assert message.count("would not start") == 2
    assert all(f'{name} would not start (no policy rule matches tenant "acme"' in message for name in ("bank", "idle"))


def test_a_definition_that_lost_its_request_is_found(running, files):
    running.define_with_virsh(booting(files, "bank", None))
    _, message = next_launch(running)
    running.define_with_virsh(booting(files, "bank", "tenant='acme' attestation='hardware'"))
    assert message.startswith("bank ") and "lost <nsev:guest>" in message


def try_policy(sandbox, *options, expect, **members):
    return sandbox.nsevctl("policy", "check", "-", "--against-running", *options, expect=expect,
                           stdin=json.dumps({"format": 1, **members})).stdout


@pytest.mark.parametrize("change, refused, error, reason", [
    ({"match": {"tenant": "devs"}}, ["bank", "held"], "Policy", "no policy rule matches"),
    ({"mechanisms": ["virtualization"]}, ["build", "cache"], "Policy", "passthrough"),
    ({"mechanisms": ["passthrough"]}, ["bank", "held"], "Policy", "virtualization"),
    ({"quota": {"asids": 1}}, ["bank", "held"], "Quota", "quota of 1 asids"),
    ({"quota": {"memory_mib": 255}}, ["bank", "build", "cache", "held"], "Quota", "quota of 255"),
])
def test_a_policy_is_tried_on_what_runs_and_is_not_taken(running, change, refused, error, reason):
    result = json.loads(try_policy(running, "--json", rules=[{**ANYBODY, **change}], expect=3))
    assert result["valid"] and [guest["name"] for guest in result["guests"]] == refused
    assert all(guest["error"].endswith(error) and reason in guest["reasons"][0] for guest in result["guests"])
    assert f"It would refuse {refused[0]}:" in try_policy(running, rules=[{**ANYBODY, **change}], expect=3)
    assert running.json("plan", "-", stdin=domain(request="tenant='acme'"))["admitted"]


def test_a_policy_that_just_fits_refuses_nobody_even_on_a_cordoned_host(running):
    running.nsevctl("cordon")
    text = try_policy(running, rules=[{**ANYBODY, "quota": {"guests": 2, "asids": 2, "memory_mib": 256}}],
                      unmanaged="refuse", expect=0)
    running.nsevctl("uncordon")
    assert "It would admit every running guest and reservation." in text


def test_a_bad_policy_is_not_tried(running):
    assert try_policy(running, rules=[{**ANYBODY, "mechanisms": ["both"]}], expect=2) == ""


def test_without_libvirt_nothing_is_foreseen(running):
    running.run("sandboxctl", "kill", "libvirtd")
    status, _ = next_launch(running)
    running.run("sandboxctl", "start", "libvirtd")
    assert status == "skip"
