# SPDX-License-Identifier: LGPL-2.1-or-later
"""An L0: the request for an L1, what that is charged, and what probe and doctor say."""

import json
import os
import xml.etree.ElementTree as ET

import pytest

from harness import TOP, Sandbox, domain, eventually, host, nsevctl, plan, render, run, write_json
from machine import Machine, pools, troubles

WINDOW = "<nsev:window size-mib='1024'/>"
SNP, ES, SEV = (f"variant='{variant}'" for variant in ("sev-snp", "sev-es", "sev"))


def l1(attributes="asids='4'", inner="", request=SNP, name="l1", mib=4096, **parts):
    xml = domain(name, request, memory=f"<memory unit='MiB'>{mib}</memory>", **{"kernel": "/k", **parts})
    return xml.replace(f"{request}/></metadata>",
                       f"{request}><nsev:nested {attributes}>{inner}</nsev:nested></nsev:guest></metadata>")


def changed_facts(directory, **virtualization):
    facts = json.loads(host("l0").read_text())
    facts["virtualization"].update(virtualization)
    return write_json(directory / "facts.json", **facts)


@pytest.fixture
def without_snp(tmp_path):
    return changed_facts(tmp_path, variants=["sev", "sev-es"])


@pytest.fixture
def pools_allowed(tmp_path):
    return "--policy", write_json(tmp_path / "policy.json", rules=[{"allow_vmsa_pool": True}])


def arguments(xml):
    return [node.get("value") for node in ET.fromstring(xml).iterfind("{*}commandline/{*}arg")]


def command_line(xml):
    return ET.fromstring(xml).findtext("os/cmdline")


@pytest.mark.parametrize("name, options", [("l1", []), ("l1-rehearsal", ["--rehearse"])])
def test_golden_rendering(name, options):
    xml = (TOP / "examples/l1.xml").read_text()
    rendered, golden = render(xml, *options, on="l0"), TOP / f"tests/system/golden/{name}.xml"
    if os.environ.get("NSEV_REGENERATE"):
        golden.write_text(rendered)
    assert rendered == golden.read_text() == render(rendered, *options, on="l0")
    run("xmllint", "--noout", "--relaxng", "/usr/share/libvirt/schemas/domain.rng", "-", stdin=rendered)


@pytest.mark.parametrize("emulated", [False, True])
def test_an_l1_can_tell_an_emulated_machine_by_its_cpus_name(tmp_path, emulated):
    facts = write_json(tmp_path / "facts.json", **json.loads(host("l0").read_text()) | {"emulated": emulated})
    rendered = nsevctl("render", "-", "--host-facts", facts, stdin=l1()).stdout
    assert any("model-id=" in word and "QEMU TCG" in word for word in arguments(rendered)) == emulated


@pytest.mark.parametrize("variant, attributes, properties", [
    (SEV, "", "asids=0,passthrough=on"),
    (SEV, "asids=' +07 ' passthrough=' No'", "asids=7,passthrough=off"),
    (ES, "asids='2'", "asids=2,passthrough=on,vmsas=3"),
    (ES, "vmsas='252'", "asids=0,passthrough=on,vmsas=252"),
    (ES, "asids='2' passthrough='no'", "asids=2,passthrough=off")])
def test_the_request_becomes_qemus_object(without_snp, pools_allowed, variant, attributes, properties):
    xml = l1(attributes, request=variant, vcpu="<vcpu>3</vcpu>")
    rendered = nsevctl("render", "-", "--host-facts", without_snp, *pools_allowed, stdin=xml).stdout
    assert arguments(rendered)[:2] == ["-object", f"sev-nested,id=nsev-l1,{properties}"]


def test_the_rendered_features_reach_qemus_cpu():
    """Emulation has these three."""
    questions = "".join(f"qom-get /machine/unattached/device[0] {name}\n" for name in ("svm", "npt", "host-phys-bits"))
    result = run("qemu-system-x86_64", "-accel", "tcg", "-cpu", "kvm64", "-nodefaults", "-display", "none", "-S",
                 "-monitor", "stdio", *arguments(render(l1(), on="l0"))[2:], stdin=questions + "quit\n")
    assert result.stdout.split().count("true") == 3


def test_windows_follow_the_request_and_leave_the_owners_words():
    owners = "quiet x=sev_l1_windo -- a  b"
    windows = WINDOW * 2 + "<nsev:window base=' 0X200000000' size-mib='2'/>"
    first = render(l1(inner=windows, mib=8192, os=f"<cmdline>{owners}</cmdline>"), on="l0")
    assert command_line(first) == \
        f"sev_l1_window=1024M@0x100000000 sev_l1_window=1024M@0x140000000 sev_l1_window=2M@0x200000000 {owners}"

    fewer = render(first.replace('<nsev:window size-mib="1024"/>', ""), on="l0")
    assert command_line(fewer) == f"sev_l1_window=2M@0x200000000 {owners}"
    start, end = fewer.index("<nsev:nested"), fewer.index("</nsev:nested>") + len("</nsev:nested>")
    plain = render(fewer[:start] + fewer[end:], on="l0")
    assert (command_line(plain), arguments(plain), ET.fromstring(plain).find("devices/emulator")) == (owners, [], None)


def test_a_window_that_was_edited_on_the_command_line_is_not_taken_for_nsevs():
    edited = render(l1(inner=WINDOW), on="l0").replace("0x100000000</cmdline>", "0x1000000000</cmdline>")
    assert "an sev_l1_window of its own" in plan(edited, on="l0", expect=3)["reasons"][0]


def test_warnings_about_windows():
    def warnings(xml):
        return [warning for warning in plan(xml, on="l0")["warnings"] if "window" in warning]

    assert "needs windows for passthrough" in warnings(l1())[0]
    assert "command line: sev_l1_window=1024M@0x100000000" in warnings(l1(inner=WINDOW, kernel=None))[0]
    assert warnings(l1(inner=WINDOW)) == warnings(l1(os="<cmdline>sev_l1_window=1G@4G</cmdline>")) == []


@pytest.mark.parametrize("xml, cause", [
    (l1("asid='4'"), 'did you mean "asids"'),
    (l1("ASIDS='4'"), 'unknown attribute "ASIDS"'),
    (l1("nsev:asids='4'"), 'unknown attribute "asids"'),
    *((l1(f"asids='{value}'"), "a whole number from 0 to 4095") for value in ("", "-1", "4096", "4.0", "0x4", "4,a=b")),
    (l1("vmsas='0'"), "from 1 to 252"),
    (l1("passthrough='on'"), 'unknown value "on" for passthrough'),
    (l1("passthrough='no'"), "could run no guest"),
    (l1("asids='1' passthrough='no'", WINDOW), "windows are for passthrough"),
    (l1(inner="8"), "holds no text"),
    (l1(inner="<window size-mib='2'/>"), "did you mean <nsev:window>"),
    (l1(inner="<nsev:window/>"), "takes size-mib"),
    (l1(inner="<nsev:window size-mib='1G'/>"), "a whole number"),
    (l1(inner="<nsev:window size-mib='3'/>"), "multiples of 2 MiB"),
    *((l1(inner=f"<nsev:window base='{base}' size-mib='2'/>"), "an address from 0x100000000")
      for base in ("0xffe00000", "4294967296", "0xffffffffffe00000")),
    (l1(inner=WINDOW + "<nsev:window base='0x13fe00000' size-mib='2'/>"), "overlaps an earlier one"),
    (l1(inner=WINDOW * 33), "32 windows at most"),
    (l1(inner="</nsev:nested><nsev:nested>"), "one <nsev:nested>"),
    (domain().replace("<nsev:guest", "<nsev:nested"), "put it inside <nsev:guest>"),
], ids=lambda value: "" if "<domain" in value else value)
def test_a_malformed_request_is_refused_with_its_line(xml, cause):
    reason, = plan(xml, on="l0", expect=2)["reasons"]
    assert reason.startswith("<stdin>:3: ") and cause in reason


@pytest.mark.parametrize("xml, on, cause", [
    (l1(), "bare-metal", "that takes a kernel with nsev's patches"),
    (l1(), "nested-snp", "it is encrypted itself"),
    (l1(request=ES), "l0", "gives ASIDs only to an SNP L1"),
    (l1(request="l1='trusted' introspection='yes'"), "l0", "<nsev:nested>"),
    (l1("vmsas='2'"), "l0", "only an SEV-ES L1 has a pool"),
    (l1("", WINDOW, ES), "l0", "only an SNP L1 has windows"),
    (l1(inner=WINDOW, mib=3071), "l0", "give it 3072 MiB or more"),
    (l1(inner="<nsev:window size-mib='2'/>", mib=2815), "l0", "give it 2816 MiB or more"),
    (l1(inner=WINDOW).replace("q35", "pc"), "l0", "only with machine='q35'"),
    (l1(extra="<cpu><feature policy='disable' name='npt'/></cpu>"), "l0", "turns npt off"),
], ids=lambda value: "" if "<domain" in value else value)
def test_what_cannot_work_is_refused(xml, on, cause):
    assert cause in plan(xml, on=on, expect=None)["reasons"][0]


@pytest.mark.parametrize("mib, window_mib", [(3072, 1024), (2816, 768)])
def test_the_largest_window_that_is_admitted_is_qemus_ram(mib, window_mib):
    assert plan(l1(inner=f"<nsev:window size-mib='{window_mib}'/>", mib=mib), on="l0")["admitted"]
    assert not plan(l1(inner=f"<nsev:window size-mib='{window_mib + 2}'/>", mib=mib), on="l0", expect=3)["admitted"]
    layout = run("qemu-system-x86_64", "-accel", "tcg", "-machine", "q35", "-m", mib, "-nodefaults", "-display", "none",
                 "-S", "-monitor", "stdio", stdin="info mtree -f\nquit\n").stdout
    assert f"0000000100000000-{(4096 + window_mib << 20) - 1:016x} (prio 0, ram): pc.ram" in layout


def test_charges(without_snp):
    def charges(xml, on="l0"):
        return plan(xml, on=on)["charges"]

    assert charges(l1()) == {"asid-es-snp": 5, "memory-virtualization": 4096 + 256, "rmp": 4096}
    assert charges(l1("asids='4' huge-pages='yes'"))["memory-virtualization"] == 2 * 4096 + 256
    assert charges(l1("")) == {"asid-es-snp": 1, "memory-virtualization": 4096 + 256, "rmp": 4096}
    assert charges(l1(request=SEV), without_snp) == {"asid-sev": 5, "memory-virtualization": 4096 + 256}
    assert charges(l1("huge-pages='yes'", request=SEV))["huge-pages"] == 4096
    assert charges(l1("", request=SEV, extra="<memoryBacking><hugepages/></memoryBacking>"))["huge-pages"] == 4096
    assert "pool huge-pages" in plan(l1("huge-pages='yes'", request=SEV, mib=65538), on="l0", expect=4)["reasons"][0]


def test_an_es_l1_gets_a_pool_only_where_the_policy_names_that_and_snp_is_off(without_snp, pools_allowed):
    pooled = l1("", request=ES)
    assert "can crash a host with SNP on" in plan(pooled, *pools_allowed, on="l0", expect=3)["reasons"][0]
    assert "set allow_vmsa_pool" in plan(pooled, on=without_snp, expect=3)["reasons"][0]
    assert plan(pooled, *pools_allowed, on=without_snp)["admitted"]
    assert plan(l1("asids='1' passthrough='no'", request=ES), on=without_snp)["admitted"]
    assert "may have passthrough" in nsevctl("policy", "check", pools_allowed[1]).stdout


def test_huge_pages_go_with_the_wish_for_them():
    rendered = render(l1("huge-pages='yes'", request=SEV), on="l0")
    assert ET.fromstring(rendered).find("memoryBacking/hugepages") is not None

    without = rendered.replace('huge-pages="yes"', "")
    assert "huge-pages" not in plan(without, on="l0")["charges"] and "hugepages" not in render(without, on="l0")
    owners = without.replace("<hugepages/>", "<hugepages><page size='1' unit='G'/></hugepages>")
    assert "huge-pages" in plan(owners, on="l0")["charges"] and "<page" in render(owners, on="l0")


def test_the_measurement_has_the_windows_and_the_pool(tmp_path):
    def measure(xml, *options):
        return json.loads(nsevctl("measure", "-", "--json", "--firmware", "/usr/share/ovmf/OVMF.fd", *options,
                                  stdin=xml).stdout)

    pooled, plain = l1("vmsas='5'", request=ES, kernel=None), domain(request=ES)
    assert measure(pooled)["digest"] == measure(plain, "--vmsa-pool", 5)["digest"] != measure(plain)["digest"]

    xml = l1(inner=WINDOW, os="<cmdline>quiet</cmdline>")
    assert measure(xml)["inputs"]["cmdline"] == command_line(render(xml, on="l0"))
    assert measure(xml)["inputs"] == measure(render(xml, on="l0"))["inputs"]


@pytest.fixture(scope="module")
def l0_sandbox(tmp_path_factory):
    directory = tmp_path_factory.mktemp("l0")
    policy = write_json(directory / "policy.json", rules=[{"match": {"tenant": "small"}, "quota": {"asids": 6}}, {}])
    with Sandbox(directory / "state", changed_facts(directory, asid_min_sev=13), ["--policy", policy]) as sandbox:
        yield sandbox


@pytest.fixture
def l0(l0_sandbox):
    """A rehearsal with 12 ASIDs for SNP, of which the tenant "small" may have 6."""
    yield l0_sandbox
    l0_sandbox.reset()


def small_l1(name, asids, tenant="default"):
    return l1(f"asids='{asids}' passthrough='no'", request=f"tenant='{tenant}'", name=name, mib=128, kernel=None)


def test_two_l1s_are_never_promised_the_same_asids(l0):
    errors = l0.reserve_together([small_l1(name, 7) for name in "ab"])
    assert errors == [None, "org.nsev.Error.Capacity"]
    assert ("nested-asids", "7") in [(row["name"], row["asked"]) for row in l0.json("start", "a")["effect"]]

    l0.define_with_virsh(small_l1("b", 4))
    assert "asid-es-snp" in l0.virsh("start", "b", expect=1).stderr and not l0.reached_qemu("b")
    l0.nsevctl("create", "-", stdin=small_l1("c", 3))
    l0.nsevctl("create", "-", stdin=domain(), expect=4)
    assert l0.used()["asid-es-snp"] == 12

    # A new ledger has only QEMU's arguments to go by.
    l0.terminate_nsevd()
    for file in l0.state.glob("nsev/ledger.db*"):
        file.unlink()
    l0.run("sandboxctl", "start", "nsevd")
    assert l0.used()["asid-es-snp"] == 12

    l0.virsh("destroy", "a")
    l0.virsh("start", "b")
    assert l0.used()["asid-es-snp"] == 9


def test_a_running_l1_keeps_its_charge_whatever_its_metadata_says(l0):
    l0.nsevctl("create", "-", stdin=small_l1("a", 7))
    l0.virsh("metadata", "a", "urn:nsev:guest:1", "--live", "--config", "--key", "nsev", "--set", "<guest/>")
    l0.nsevctl("reconcile")
    assert l0.used()["asid-es-snp"] == 8


def test_a_larger_quota_cannot_be_slipped_into_the_arguments(l0):
    rendered = l0.nsevctl("render", "-", stdin=small_l1("a", 2)).stdout
    forged = rendered.replace("asids:2", "asids:9")
    with l0.without_filter():
        l0.virsh("create", "/dev/stdin", stdin=forged, expect=1)
    assert not l0.reached_qemu("a")
    l0.virsh("create", "/dev/stdin", stdin=forged)
    assert l0.used()["asid-es-snp"] == 3 and "asids:2" in l0.qemu_processes()[0]


def test_the_quota_counts_against_the_tenants(l0):
    l0.nsevctl("reserve", "-", stdin=small_l1("a", 4, "small"))
    l0.nsevctl("start", "a")
    assert "5 of its quota of 6" in l0.nsevctl("plan", "-", stdin=small_l1("b", 1, "small"), expect=None).stderr
    l0.nsevctl("reserve", "-", stdin=domain("c", "tenant='small'"))
    assert not l0.json("plan", "-", stdin=domain("d", "tenant='small'"), expect=None)["admitted"]

    l0.virsh("destroy", "a")
    eventually(lambda: l0.json("plan", "-", stdin=small_l1("b", 4, "small"), expect=None)["admitted"])
    assert not l0.json("plan", "-", stdin=small_l1("b", 5, "small"), expect=None)["admitted"]
    l0.nsevctl("delete", "c")


def test_probe_and_doctor_find_an_l0(tmp_path):
    machine = Machine(tmp_path)
    machine.libvirt()
    machine.write("proc/meminfo", "MemTotal: 67108864 kB\nHugepagesize: 2048 kB\nHugetlb: 8388608 kB\n")
    assert "l0" not in machine.probe() and machine.doctor()["l0"]["status"] == "skip"

    for nested, nested_sev in ("0", "Y"), ("1", "N"):
        machine.parameters(nested=nested, nested_sev=nested_sev)
        assert "l0" not in machine.probe() and troubles(machine.doctor()) == {"l0": "warn"}

    machine.parameters(nested="1", nested_sev="Y")
    assert pools(machine.probe())["huge-pages"] == 8192 and plan(l1(), on=machine.facts)["admitted"]
    assert troubles(machine.doctor()) == {"l0-emulator": "warn"}
    machine.write("usr/bin/nsev-qemu-system-x86_64", "content", mode=0o755)
    assert troubles(machine.doctor()) == {} and machine.doctor()["l0"]["status"] == "pass"

    machine.cpuid(lowest_sev=2)
    machine.libvirt(sev=508, es=1)
    assert "the only ASID" in machine.doctor()["l0"]["message"]


def test_an_encrypted_host_cannot_be_described_as_an_l0(tmp_path):
    facts = write_json(tmp_path / "host.json", **json.loads(host("nested-snp").read_text()), l0={})
    assert "is not encrypted itself" in nsevctl("probe", "--host-facts", facts, expect=2).stderr
