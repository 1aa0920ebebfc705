# SPDX-License-Identifier: LGPL-2.1-or-later
"""GMET and MBEC: who offers them, and what a guest that requires one is told."""

import json
import re
from pathlib import Path

import pytest

from harness import domain, host, nsevctl, plan, run, write_json
from machine import Machine

QEMU_HELP = "usr/bin/qemu-system-x86_64.cpu-help"
LIBVIRT_MAP = "usr/share/libvirt/cpu_map/x86_features.xml"
PARAMETER = {"gmet": "sys/module/kvm_amd/parameters/gmet", "vmx-mbec": "sys/module/kvm_intel/parameters/mbec"}


def requiring(name, policy="policy='require'"):
    return f"<cpu><model>qemu64</model><feature {policy} name='{name}'/></cpu>"


def machine_with(root, name, lacking=()):
    """Those that lack the feature have others with similar names."""
    machine = Machine(root)
    machine.write("proc/cpuinfo", "flags\t\t: fpu svm\nvmx flags\t: ept ept_mode_based_exec\n")
    machine.write(PARAMETER[name], "N\n" if "kernel" in lacking else "Y\n")
    machine.write(QEMU_HELP, f"Recognized CPUID flags:\n  x{name} {name}2 {'' if 'qemu' in lacking else name}\n")
    machine.write(LIBVIRT_MAP, f"<cpus><feature name='{name}{'2' if 'libvirt' in lacking else ''}'/></cpus>")
    return machine


@pytest.mark.parametrize("name", PARAMETER)
def test_a_host_that_offers_it_admits_the_guest(tmp_path, name):
    machine = machine_with(tmp_path, name)
    assert machine.plan(extra=requiring(name))["admitted"]
    assert re.search(f"CPU feature, {name}: +offered", machine.run("probe").stdout)
    report = machine.doctor()
    assert {other: report[other]["status"] for other in PARAMETER} == \
        {other: "pass" if other == name else "skip" for other in PARAMETER}


@pytest.mark.parametrize("name", PARAMETER)
@pytest.mark.parametrize("lacking, words", [
    (["kernel"], "the kernel lacks it"), (["qemu"], "QEMU lacks it"), (["libvirt"], "libvirt lacks it"),
    (["kernel", "qemu", "libvirt"], "the kernel, QEMU and libvirt lack it")])
def test_the_guest_is_told_who_lacks_it(tmp_path, name, lacking, words):
    machine = machine_with(tmp_path, name, lacking)
    assert [who for who, has in machine.probe()["cpu_features"][name].items() if has is False] == lacking
    reason, = machine.plan(extra=requiring(name), expect=3)["reasons"]
    assert f"requires the CPU feature {name}, but on this host {words};" in reason
    assert machine.doctor()[name]["message"] == f"not offered: {words}"


def test_what_cannot_be_asked_is_not_taken_to_have_it(tmp_path):
    machine = machine_with(tmp_path, "vmx-mbec")
    machine.remove(QEMU_HELP)
    machine.write("proc/cpuinfo", "flags\t\t: fpu svm\n")
    assert "the CPU lacks it, and QEMU is not known to have it;" in \
        machine.plan(extra=requiring("vmx-mbec"), expect=3)["reasons"][0]


@pytest.mark.parametrize("policy, admitted", [("", False), ("policy='force'", False), ("policy='optional'", True),
                                              ("policy='disable'", True), ("policy='forbid'", True)])
def test_only_a_requirement_counts(policy, admitted):
    assert plan(domain(extra=requiring("gmet", policy)), expect=None)["admitted"] == admitted


def test_the_probe_asks_the_installed_qemu_and_libvirt(sandbox):
    found = sandbox.json("probe")["cpu_features"]
    for name in PARAMETER:
        assert found[name]["qemu"] == (name in run("qemu-system-x86_64", "-cpu", "help").stdout.split())
        assert found[name]["libvirt"] == (f"'{name}'" in Path("/", LIBVIRT_MAP).read_text())


def test_it_is_said_at_define_where_libvirt_says_nothing(sandbox):
    xml = domain(extra=requiring("gmet"))
    assert "requires the CPU feature gmet" in sandbox.nsevctl("define", "-", stdin=xml, expect=3).stderr
    assert "requires the CPU feature gmet" in sandbox.virsh("define", "/dev/stdin", stdin=xml, expect=1).stderr
    with sandbox.without_filter():
        sandbox.define_with_virsh(xml)
    assert "requires the CPU feature gmet" in sandbox.guests()["guest"]["problems"][0]
    sandbox.virsh("start", "guest", expect=1)
    assert not sandbox.reached_qemu("guest")


@pytest.mark.parametrize("features, cause", [
    ({"gmte": {}}, 'did you mean "gmet"'), ({"gmet": True}, '"gmet" must be an object'),
    ({"gmet": {"kernel": "yes"}}, '"kernel" must be true or false'), ({"gmet": {"kvm": True}}, '"kvm"'),
    ([], '"cpu_features" must be an object')])
def test_bad_facts_are_named(tmp_path, features, cause):
    facts = write_json(tmp_path / "host.json", **json.loads(host("bare-metal").read_text()), cpu_features=features)
    assert cause in nsevctl("probe", "--host-facts", facts, expect=2).stderr
