# SPDX-License-Identifier: LGPL-2.1-or-later
"""Reading, fitness and rendering, without nsevd."""

import json
import os
import shlex
import struct
import xml.etree.ElementTree as ET
from base64 import b64encode
from functools import partial
from pathlib import Path

import pytest

from harness import BIN, NSEV, TOP, Sandbox, domain, host, nsevctl, plan, render, run, shared_data, write_json

GOLDEN = Path(__file__).parent / "golden"
HOST_DATA = "A" * 43 + "="


def launch_security(type, policy, inner="", attributes=""):
    return f"<launchSecurity type='{type}' {attributes}><policy>{policy}</policy>{inner}</launchSecurity>"


def assert_valid(xml):
    run("xmllint", "--noout", "--relaxng", "/usr/share/libvirt/schemas/domain.rng", "-", stdin=xml)


CELLS = """<cpu><numa><cell id='0' cpus='0' memory='1' unit='G'/><cell id='1' cpus='1' memory='1025'/></numa>
           </cpu>"""
DIMM = "<memory model='dimm'><target><size unit='MiB'>512</size><node>0</node></target></memory>"


@pytest.mark.parametrize("memory, extra, kib", [
    ("<memory>262145</memory>", "", 262145),
    ("<memory unit='b'>268435457</memory>", "", 262145),
    ("<memory unit='Bytes'>268435456</memory>", "", 262144),
    ("<memory unit='KB'>300000</memory>", "", 292969),
    ("<memory unit='k'>300000</memory>", "", 300000),
    ("<memory unit='mb'>300</memory>", "", 292969),
    ("<memory unit='M'>+300</memory>", "", 307200),
    ("<memory unit='GB'>1</memory>", "", 976563),
    ("<memory unit='gib'>\n  2\n</memory>", "", 2097152),
    ("<memory unit='MiB'>1<!-- cut in two -->28</memory>", "", 131072),
    ("<memory unit='MiB'><![CDATA[256]]></memory>", "", 262144),
    ("<memory unit='GiB'>9</memory>", CELLS, 1049601),
    ("", CELLS, 1049601),
])
def test_sizes_are_those_that_libvirt_reads(sandbox, memory, extra, kib):
    xml = domain(memory=memory, vcpu="<vcpu>2</vcpu>", extra=extra)
    assert sandbox.json("plan", "-", stdin=xml)["memory_kib"] == kib
    sandbox.nsevctl("define", "-", stdin=xml)
    assert ET.fromstring(sandbox.virsh("dumpxml", "guest").stdout).findtext("memory") == str(kib)


def test_each_numa_cell_is_charged_in_whole_mib():
    cells = CELLS.replace("memory='1' unit='G'", "memory='1025'")
    assert plan(domain(extra=cells))["charges"]["rmp"] == 4


def test_hot_plug_is_charged_its_maximum_under_sev():
    xml = domain(request="variant='sev'", vcpu="<vcpu current='1'>6</vcpu>", devices=DIMM, extra=CELLS,
                 memory="<maxMemory slots='4' unit='GiB'>8</maxMemory>")
    verdict = plan(xml)
    assert (verdict["memory_kib"], verdict["vcpus"]) == (8 << 20, 6)
    assert verdict["charges"] == {"asid-sev": 1, "memory-virtualization": 8192 + 256}


FLASH = "<loader readonly='yes' type='pflash'>/code.fd</loader>"
ALL, ES_AND_SNP, SNP = {"sev", "sev-es", "sev-snp"}, {"sev-es", "sev-snp"}, {"sev-snp"}


@pytest.mark.parametrize("part, text, element, unfit_for", [
    ("devices", "<rng model='virtio'><driver iommu='off'/></rng>", "<driver iommu='off'>", ALL),
    ("devices", "<rng model='virtio'><driver iommu='on'/></rng><rng model='virtio'/>", "", set()),
    ("devices", "<interface type='user'><model type='virtio-transitional'/></interface>", "<interface>", ALL),
    ("devices", "<hostdev mode='subsystem' type='pci'/>", "<hostdev>", SNP),
    ("devices", "<hostdev mode='subsystem' type='usb'/>", "", set()),
    ("devices", "<emulator>/opt/qemu</emulator>", "<emulator>", ALL),
    ("extra", "<features><vmcoreinfo/></features>", "<vmcoreinfo>", ALL),
    ("extra", "<features><vmcoreinfo state='off'/><smm state='off'/></features>", "", set()),
    ("extra", "<features><smm state='on'/></features>", "<smm>", ES_AND_SNP),
    ("extra", "<memtune><hard_limit unit='MiB'>383</hard_limit></memtune>", "<hard_limit>", ALL),
    ("extra", "<memtune><hard_limit unit='MiB'>384</hard_limit></memtune>", "", set()),
    ("extra", "<maxMemory slots='2' unit='GiB'>1</maxMemory>", "<maxMemory>", ES_AND_SNP),
    ("extra", "<qemu:override/>", "<qemu:override>", ALL),
    ("extra", "<x:commandline xmlns:x='http://libvirt.org/schemas/domain/qemu/1.0'><x:arg value='-S'/>"
              "</x:commandline>", "<qemu:arg value='-S'>", ALL),
    ("vcpu", "<vcpu current='1'>2</vcpu>", "<vcpu>", ES_AND_SNP),
    ("os", FLASH, "<loader type='pflash'>", SNP),
    ("os", "<loader secure='yes' type='pflash'>/code.fd</loader>", "<loader secure='yes'>", ES_AND_SNP),
    ("os", FLASH + "<nvram>/vars.fd</nvram>", "<nvram>", SNP),
    ("os", "<firmware><feature enabled='yes' name='secure-boot'/></firmware>", "<feature>", ES_AND_SNP),
])
def test_fitness_names_element_line_and_what_would_work(part, text, element, unfit_for):
    xml = domain(**{part: text})
    line = xml[:xml.index(text)].count("\n") + 1
    for variant in ALL:
        verdict = plan(xml, "--variant", variant, expect=3 if variant in unfit_for else 0)
        if variant in unfit_for:
            assert verdict["error"] == "org.nsev.Error.Unfit"
            assert any(reason.startswith(f"<stdin>:{line}: {element}") for reason in verdict["reasons"])
            alternatives = [f'variant="{max(ALL - unfit_for)}" would work'] if ALL - unfit_for else []
            assert [reason for reason in verdict["reasons"] if "would work" in reason] == alternatives


@pytest.mark.parametrize("part, text, element", [
    ("os", "<loader/><loader secure='yes'/>", "<loader>"),
    ("devices", "<emulator/></devices><devices><emulator>/opt/qemu</emulator>", "<emulator>"),
    ("extra", launch_security("sev", "1") * 2, "<launchSecurity>"),
    ("extra", launch_security("sev", "1", "<policy>0</policy>"), "<policy>"),
])
def test_a_second_element_cannot_hide_behind_the_first(part, text, element):
    reason, = plan(domain(**{part: text}), expect=3)["reasons"]
    assert f"second {element}" in reason


def test_all_problems_are_reported_at_once():
    xml = domain(vcpu="<vcpu current='1'>2</vcpu>", os=FLASH, devices="<emulator>/opt/qemu</emulator>",
                 extra="<features><vmcoreinfo/></features>")
    assert len(plan(xml, expect=3)["reasons"]) == 4
    xml = domain(request="l1='no' varient='sev'", memory="<memory unit='gigs'>1</memory>", vcpu="<vcpu/>")
    assert len(plan(xml, expect=2)["reasons"]) == 4


def test_a_wrong_c_bit_is_refused_in_a_request_and_dropped_from_another_hosts_xml():
    security = launch_security("sev", "0x1", "<cbitpos>47</cbitpos>")
    reason, = plan(domain(extra=security), expect=3)["reasons"]
    assert "47" in reason and "51" in reason

    imported = domain(request=None, extra=security)
    assert any("47" in change and "51" in change for change in plan(imported)["changes"])
    assert ET.fromstring(render(imported)).find("launchSecurity/cbitpos") is None
    assert plan(domain(extra=security.replace("47", "51")))["admitted"]


def test_a_hosts_address_reduction_is_not_a_guests():
    xml = domain(extra=launch_security("sev", "0x1", "<reducedPhysBits>5</reducedPhysBits>"))
    assert any("<reducedPhysBits> is 5" in warning for warning in plan(xml)["warnings"])


@pytest.mark.parametrize("type, policy", [("sev", "0"), ("sev", "10"), ("sev", "0x4"), ("sev-snp", "b0000")])
def test_debugging_needs_the_policy(tmp_path, type, policy):
    xml = domain(extra=launch_security(type, policy))
    assert plan(xml, expect=3)["error"] == "org.nsev.Error.Policy"

    lax = write_json(tmp_path / "policy.json", rules=[{"allow_debug": True}])
    assert plan(xml, "--policy", lax)["protection"]["memory"] == dict(l0=False, l1=False, other_tenants=False)
    assert plan(domain(), "--policy", lax)["protection"]["memory"]["l1"]


def test_the_owners_launch_security_asks_for_virtualization_and_keeps_its_fields():
    security = launch_security("sev-snp", "0x30001", f"<hostData>{HOST_DATA}</hostData>", "vcek='no'")
    xml = domain(request="l1='trusted' attestation='hardware'", kernel="/k", extra=security)
    rehearsed = render(xml, "--rehearse", on="nested-snp")
    assert "launchSecurity" not in rehearsed

    for source in xml, rehearsed.replace('stack="rehearsal"', ""):
        kept = ET.fromstring(render(source, on="nested-snp")).find("launchSecurity")
        assert kept.attrib == {"type": "sev-snp", "vcek": "no", "kernelHashes": "yes"}
        assert [field.text for field in kept] == ["0x30001", HOST_DATA]
    assert plan(xml, "--variant", "sev", expect=3)["error"] == "org.nsev.Error.Contradictory"


def test_passthrough_and_attestation_need_a_kernel():
    assert plan(domain(), "--l1", "trusted", on="nested-snp")["mechanism"] == "virtualization"
    for option in "--introspection=yes", "--attestation=software", "--attestation=hardware":
        assert "<kernel>" in plan(domain(), "--l1=trusted", option, on="nested-snp", expect=3)["reasons"][0]


def test_rendering_again_never_lowers_the_variant_unasked():
    rendered = render(domain())
    assert 'set variant="sev-es"' in plan(rendered, on="nested-es", expect=3)["reasons"][0]
    assert plan(rendered, "--variant", "sev-es", on="nested-es")["variant"] == "sev-es"
    assert plan(render(domain(), on="nested-es"))["variant"] == "sev-snp"


RENDERINGS = {
    "upstream-sev": ("bare-metal", "--variant=sev"),
    "upstream-es": ("bare-metal", "--variant=sev-es"),
    "upstream-snp": ("bare-metal", "--variant=sev-snp"),
    "upstream-snp-measured": ("bare-metal", "--variant=sev-snp", "--attestation=hardware"),
    "nsev-virtualization": ("nested-snp", "--variant=sev-snp"),
    "nsev-passthrough-es": ("nested-es", "--variant=sev-es", "--l1=trusted"),
    "nsev-passthrough-snp": ("nested-snp", "--variant=sev-snp", "--l1=trusted"),
    "kyutech": ("kyutech-snp", "--variant=sev-snp"),
    "old-libvirt-snp-measured": ("old-libvirt", "--variant=sev-snp", "--attestation=hardware"),
    "rehearsal-virtualization": ("nested-snp", "--variant=sev-snp", "--rehearse"),
    "rehearsal-passthrough": ("nested-snp", "--variant=sev-snp", "--l1=trusted", "--rehearse"),
}


def render_as(name, xml):
    on, *options = RENDERINGS[name]
    facts = GOLDEN / f"{on}.json" if on == "old-libvirt" else host(on)
    return nsevctl("render", "-", "--host-facts", facts, "--l1=untrusted", "--attestation=none", *options,
                   stdin=xml).stdout


@pytest.mark.parametrize("name", RENDERINGS)
def test_golden_rendering(name):
    """NSEV_REGENERATE=1 rewrites the expected files; read the difference before committing it."""
    rendered = render_as(name, (GOLDEN / "input.xml").read_text())
    if os.environ.get("NSEV_REGENERATE"):
        (GOLDEN / f"{name}.xml").write_text(rendered)
    assert rendered == (GOLDEN / f"{name}.xml").read_text()
    assert render_as(name, rendered) == rendered
    assert_valid(rendered)


def effect(xml):
    """All that libvirt acts on, whatever its order."""
    root = ET.fromstring(xml)
    root.find("metadata").remove(root.find(f"metadata/{NSEV}guest"))
    return sorted((node.tag, sorted(node.items()), (node.text or "").strip()) for node in root.iter()
                  if node.tag != "emulator" or "nsev" in node.text)


@pytest.mark.parametrize("before", [name for name in RENDERINGS if "rehearsal" not in name])
def test_rendering_leaves_nothing_of_an_earlier_rendering(before):
    for after in RENDERINGS:
        moved = render_as(after, (GOLDEN / f"{before}.xml").read_text())
        assert effect(moved) == effect((GOLDEN / f"{after}.xml").read_text()), after


def test_an_owners_edit_of_rendered_xml_is_kept():
    edited = render(domain()).replace(">/usr/share/ovmf/OVMF.fd<", ">/mine.fd<") \
        .replace("</policy>", f"</policy><hostData>{HOST_DATA}</hostData>")
    again = ET.fromstring(render(edited))
    assert (again.findtext("os/loader"), again.findtext("launchSecurity/hostData")) == ("/mine.fd", HOST_DATA)


def qemu_arguments(xml):
    return [node.get("value") for node in ET.fromstring(xml).iterfind("{*}commandline/{*}arg")]


ID_BLOCK = b64encode(struct.pack("<80xIIQ", 1, 0, 0x30001)).decode()
OWNER_SNP = launch_security("sev-snp", "0x30001", f"""<cbitpos>51</cbitpos><hostData>{HOST_DATA}</hostData>
                            <idBlock>{ID_BLOCK}</idBlock><idAuth>{"AAAA " * 1365}AA==</idAuth>""",
                            "vcek='no' authorKey='yes'")


@pytest.mark.parametrize("name, more", [("kyutech", "mem-path"), ("old-libvirt-snp-measured", "kernel-hashes")])
def test_the_owners_fields_become_properties_and_come_back(name, more):
    rendered = render_as(name, domain(kernel="/k", extra=OWNER_SNP))
    assert render_as(name, rendered) == rendered
    assert ET.fromstring(rendered).find("launchSecurity") is None

    properties = dict(item.split("=", 1) for item in qemu_arguments(rendered)[1].split(",")[1:])
    assert properties.pop(more)
    assert properties == {"id": "nsev0", "policy": "0x30001", "cbitpos": "51", "reduced-phys-bits": "1",
                          "vcek-disabled": "on", "author-key-enabled": "on", "host-data": HOST_DATA,
                          "id-block": ID_BLOCK, "id-auth": "A" * 5462 + "=="}

    back = render_as("upstream-snp", rendered)
    assert (qemu_arguments(back), ET.fromstring(back).findtext("launchSecurity/policy")) == ([], "0x30001")


@pytest.mark.parametrize("extra, element", [
    (launch_security("sev-snp", "0x30000", "<hostData>AAAA,policy=0xb0000</hostData>"), "<hostData>"),
    (launch_security("sev-snp", "0x30000", f"<hostData>{'A' * 48}</hostData>"), "<hostData>"),
    (launch_security("sev-snp", "0x30000", f"<hostData>{HOST_DATA}</hostData>" * 2), "second <hostData>"),
    (launch_security("sev-snp", "0x30000", "<novel>AAAA</novel>"), "<novel>"),
    (launch_security("sev-snp", "0x30000", "<session>AAAA</session>"), "<session>"),
    (launch_security("sev-snp", "0x30000", "", "vcek='off'"), "<launchSecurity vcek="),
    (CELLS, "<numa>"),
    ("<memoryBacking><hugepages/></memoryBacking>", "<hugepages>"),
])
def test_what_qemu_arguments_cannot_carry_is_refused(extra, element):
    reason, = plan(domain(extra=extra), on="kyutech-snp", expect=3)["reasons"]
    assert element in reason


def test_qemu_arguments_need_the_hosts_c_bit(tmp_path):
    facts = json.loads(host("kyutech-snp").read_text())
    del facts["cbitpos"]
    assert "C-bit" in plan(domain(), on=write_json(tmp_path / "host.json", **facts), expect=3)["reasons"][0]


@pytest.mark.parametrize("old, new", [("policy=0x30000", "policy=0xb0000"), ("size=128M", "size=4096M"),
                                      ("confidential-guest-support=nsev0", "confidential-guest-support=")])
def test_forged_snp_arguments_never_pass_as_rendered(old, new):
    """The record is forged along with them. At `prepare`, any change is a veto."""
    rendered = render(domain(), on="kyutech-snp")
    assert plan(rendered, on="kyutech-snp")["changes"] == []
    assert plan(rendered.replace(old, new), on="kyutech-snp")["changes"]
    assert render(rendered.replace(old, new), on="kyutech-snp") == rendered


def test_debugging_needs_the_policy_when_launch_security_is_set_aside(tmp_path):
    lax = write_json(tmp_path / "policy.json", rules=[{"allow_debug": True}])
    rendered = render(domain(extra=launch_security("sev-snp", "b0000")), "--policy", lax, on="kyutech-snp")
    assert not plan(rendered, "--policy", lax, on="kyutech-snp")["protection"]["memory"]["l1"]
    assert plan(rendered, on="kyutech-snp", expect=3)["error"] == "org.nsev.Error.Policy"


def test_settings_name_emulators_and_firmware(tmp_path):
    settings = write_json(tmp_path / "nsevd.json", emulators=["/opt/qemu"], memory_overhead_mib={"sev-snp": 0},
                          firmware={"default": "/fw.fd", "snp_loader": "pflash"})
    xml = domain(devices="<emulator>/opt/qemu</emulator>")
    assert plan(xml, "--settings", settings)["charges"]["memory-virtualization"] == 128
    loader = ET.fromstring(render(xml, "--settings", settings)).find("os/loader")
    assert (loader.text, loader.attrib) == ("/fw.fd", dict(type="pflash", readonly="yes", stateless="yes"))


@pytest.fixture(scope="module")
def libvirt_with_sev(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sev")) as sandbox:
        sandbox.pretend_libvirt_has_sev()
        yield sandbox


def native_arguments(sandbox, xml):
    xml = xml.replace('type="kvm"', 'type="qemu"').replace("/usr/local/nsev/bin/", "/usr/bin/")
    words = shlex.split(sandbox.virsh("domxml-to-native", "qemu-argv", "--xml", "/dev/stdin", stdin=xml).stdout)
    return words[words.index("/usr/bin/qemu-system-x86_64"):]


@pytest.mark.parametrize("name, expected, locked, firmware", [
    ("upstream-sev", {"qom-type": "sev-guest", "policy": 0x0b}, "on", "/usr/share/ovmf/OVMF.fd"),
    ("upstream-es", {"qom-type": "sev-guest", "policy": 0x0f}, "on", "/usr/share/ovmf/OVMF.fd"),
    ("upstream-snp", {"qom-type": "sev-snp-guest", "policy": 0x30000}, "off", "/usr/share/ovmf/OVMF.fd"),
    ("upstream-snp-measured", {"qom-type": "sev-snp-guest", "policy": 0x30000, "kernel-hashes": True}, "off",
     "/usr/share/nsev/OVMF.amdsev.fd"),
])
def test_libvirt_turns_the_rendering_into_qemu_arguments(libvirt_with_sev, name, expected, locked, firmware):
    words = native_arguments(libvirt_with_sev, render_as(name, (GOLDEN / "input.xml").read_text()))
    values = partial(option_values, words)

    assert {"id": "lsec0", "cbitpos": 51, "reduced-phys-bits": 1, **expected} in map(json.loads, values("-object"))
    assert "confidential-guest-support=lsec0" in values("-machine")[0].split(",")
    assert (values("-bios"), values("-overcommit")) == ([firmware], [f"mem-lock={locked}"])
    assert not any("balloon" in device for device in values("-device"))


def option_values(words, option):
    return [value for word, value in zip(words, words[1:]) if word == option]


@pytest.mark.parametrize("name", [name for name in RENDERINGS if name.startswith("nsev")])
@pytest.mark.parametrize("cpu, wanted", [
    ("", "qemu64,rdrand=on"),
    ("<cpu><topology sockets='1' cores='1' threads='1'/></cpu>", "qemu64,rdrand=on"),
    ("<cpu check='none'><model fallback='forbid'>qemu64</model></cpu>", "qemu64,rdrand=on"),
    ("<cpu check='none'><model>EPYC-Milan</model></cpu>", "EPYC-Milan")], ids=["none", "topology", "qemu64", "named"])
def test_a_nested_guest_gets_what_libvirts_defaults_lack(libvirt_with_sev, name, cpu, wanted):
    rendered = render_as(name, domain(kernel="/k", extra=cpu))
    assert render_as(name, rendered) == rendered
    words = native_arguments(libvirt_with_sev, rendered.replace("/nsev-qemu", "/qemu"))
    assert option_values(words, "-cpu") == [wanted]
    assert ("acpi=on" in option_values(words, "-machine")[0]) == ("passthrough" in name)
    assert "smm=on" not in option_values(words, "-machine")[0] and "pflash" not in " ".join(words)


def test_the_address_width_reaches_qemus_cpu_unless_the_owner_has_chosen_one():
    def globals_for(cpu):
        return option_values(qemu_arguments(render_as("nsev-passthrough-snp", domain(kernel="/k", extra=cpu))),
                             "-global")

    assert globals_for("<cpu><maxphysaddr mode='emulate' bits='42'/></cpu>") == []
    result = run("qemu-system-x86_64", "-accel", "tcg", "-nodefaults", "-display", "none", "-S", "-monitor", "stdio",
                 "-global", *globals_for(""), stdin="qom-get /machine/unattached/device[0] host-phys-bits\nquit\n")
    assert "true" in result.stdout.split()


@pytest.fixture(scope="module")
def installed_share(tmp_path_factory):
    """/usr/share as the packages leave it. The link is nsev-ovmf's."""
    root = tmp_path_factory.mktemp("installed")
    run("make", "-C", BIN, "install-data", f"DESTDIR={root}")
    (root / "usr/share/qemu/nsev/OVMF.amdsev.fd").touch()
    (root / "usr/share/nsev/OVMF.amdsev.fd").symlink_to("../qemu/nsev/OVMF.amdsev.fd")
    return root / "usr/share"


@pytest.mark.parametrize("name", [name for name in RENDERINGS if name != "rehearsal-passthrough"])
def test_libvirts_apparmor_helper_takes_the_rendered_firmware(installed_share, name):
    xml = (GOLDEN / f"{name}.xml").read_text()
    root = ET.fromstring(xml)
    rules = run("unshare", "--map-root-user", "--mount", "sh", "-ec", f"""
        mount -t overlay overlay -o lowerdir={installed_share}:/usr/share /usr/share
        /usr/lib/libvirt/virt-aa-helper --dryrun --create --uuid libvirt-{root.findtext("uuid")}""", stdin=xml).stderr
    assert f'/{Path(root.findtext("os/loader")).name}" rk,' in rules


def test_a_rom_that_was_rendered_without_readonly_still_passes_as_rendered():
    earlier = render(domain()).replace(' readonly="yes"', "")
    assert '<loader type="rom">' in earlier and plan(earlier)["changes"] == []


def test_stock_qemu_knows_each_snp_property():
    """Without KVM, QEMU makes the object and then stops."""
    arguments = qemu_arguments(render_as("old-libvirt-snp-measured", domain(kernel="/k", extra=OWNER_SNP)))
    result = run("qemu-system-x86_64", "-accel", "tcg", "-nodefaults", "-display", "none", "-S", "-machine", "q35",
                 *arguments, expect=1)
    assert "KVM" in result.stderr or "does not support confidential" in result.stderr


def test_the_kyutech_memory_takes_the_place_of_libvirts(libvirt_with_sev, tmp_path):
    words = native_arguments(libvirt_with_sev, render_as("kyutech", domain()))
    kept = [word.replace("/dev/sev-shared", str(tmp_path / "ram")) for pair in zip(words, words[1:]) for word in pair
            if pair[0] in ("-m", "-machine", "-object") and "nsev0" not in pair[1] and "secret" not in pair[1]]
    result = run(words[0], "-accel", "tcg", "-nodefaults", "-display", "none", "-S", "-monitor", "stdio", *kept,
                 stdin="qom-get /machine memory-backend\nquit\n")
    assert "/objects/nsev-ram" in result.stdout
    assert (tmp_path / "ram").stat().st_size == 128 << 20


@pytest.mark.parametrize("on", ["bare-metal", "kyutech-snp", "nested-snp"])
def test_what_libvirt_stores_is_still_rendered(libvirt_with_sev, tmp_path, on):
    """The confinement's unit test reads the same files, to see that it allows all that libvirt adds."""
    settings = write_json(tmp_path / "nsevd.json", nested_emulator="/usr/bin/qemu-system-x86_64")
    rendered = render((GOLDEN / "tenant-input.xml").read_text(), "--settings", settings, on=on)
    libvirt_with_sev.terminate_nsevd()  # it would render the definition for its own rehearsal
    libvirt_with_sev.virsh("define", "/dev/stdin", stdin=rendered)
    stored = libvirt_with_sev.virsh("dumpxml", "--security-info", "tenant").stdout
    if os.environ.get("NSEV_REGENERATE"):
        (GOLDEN / f"tenant-stored-{on}.xml").write_text(stored.rstrip() + "\n")
    assert plan(stored, "--settings", settings, on=on)["changes"] == []


def test_what_libvirt_stores_of_an_l1_is_still_rendered(libvirt_with_sev, tmp_path):
    settings = write_json(tmp_path / "nsevd.json", nested_emulator="/usr/bin/qemu-system-x86_64")
    xml = (TOP / "examples/l1.xml").read_text().replace('asids="8"', 'asids="8" huge-pages="yes"')
    libvirt_with_sev.terminate_nsevd()
    libvirt_with_sev.virsh("define", "/dev/stdin", stdin=render(xml, "--settings", settings, on="l0"))
    stored = plan(libvirt_with_sev.virsh("dumpxml", "l1").stdout, "--settings", settings, on="l0")
    assert (stored["changes"], stored["charges"]) == ([], plan(xml, on="l0")["charges"])


# Why each of the public domains is refused on a bare-metal host. All the others are admitted.
REFUSED = {
    "kubevirt.xml": "<smm>",
    "libvirt-cpu-hotplug-startup.xml": "vCPU hot-plug",
    "libvirt-firmware-manual-efi-secboot.xml": "<loader secure='yes'>",
    "libvirt-hostdev-vfio.xml": "<hostdev>",
    "libvirt-launch-security-s390-pv.xml": "arch='s390x'",
    "libvirt-launch-security-sev-direct.xml": "<dhCert> is not base64",
    "libvirt-launch-security-sev-missing-platform-info.xml": "<dhCert> is not base64",
    "libvirt-launch-security-sev-snp.xml": "<idBlock> is not of version 1",
    "libvirt-launch-security-sev.xml": "<dhCert> is not base64",
    "libvirt-memory-hotplug-dimm.xml": "memory hot-plug",
    "libvirt-qemu-ns.xml": "<qemu:arg",
    "libvirt-xen-basic-hvm.xml": "type='xen'",
    "libvirt-xen-basic-pv.xml": "type='xen'",
    "nova-instance.xml": "<vmcoreinfo>",
    "virt-install-aarch64-kvm-import.xml": "arch='aarch64'",
    "virt-install-boot-uefi-secure-boot.xml": "Secure Boot",
    "virt-install-x86_64-launch-security-sev-snp.xml": "<policy> 0x24",
}


def test_public_domains():
    directory = shared_data("domains")
    expected = json.loads((directory / "expected.json").read_text())["domains"]
    expected["libvirt-vhost-user-fs-hugepages.xml"]["memory_kib"] = 2097152  # its NUMA cell overrules <memory>
    assert set(expected) == {path.name for path in directory.glob("*.xml")}

    for name, facts in expected.items():
        xml = (directory / name).read_bytes()
        if name in REFUSED:
            assert any(REFUSED[name] in reason for reason in plan(xml, expect=3)["reasons"]), name
            continue

        verdict = plan(xml)
        assert (verdict["memory_kib"], verdict["vcpus"]) == (facts["memory_kib"], facts["vcpus"]), name
        os_element = ET.fromstring(xml).find("os")
        from_disk = os_element.find("loader") is None and os_element.find("kernel") is None
        assert any("must boot under UEFI" in warning for warning in verdict["warnings"]) == from_disk, name

        rendered = render(xml)
        assert render(rendered) == rendered, name
        if facts["valid_libvirt_11_3_schema"]:
            assert_valid(rendered)


def test_render_prints_xml_alone_and_says_what_it_changed():
    result = nsevctl("render", GOLDEN / "input.xml", "--host-facts", host("bare-metal"))
    assert ET.fromstring(result.stdout).tag == "domain"
    assert "changed: set <memballoon model='none'>" in result.stderr


@pytest.mark.parametrize("text, cause", [
    ("// nothing else\n", ":1: the file is empty"),
    ('{\n"format": "1"}', ':2: "format" must be the number 1'),
    ('{"format": 1,\n"stack": "upstream", // a comment\n}', ":2: malformed JSON: a comma follows the last item"),
])
def test_common_slips_in_host_facts_are_named(tmp_path, text, cause):
    (tmp_path / "host.json").write_text(text)
    assert cause in nsevctl("plan", "-", "--host-facts", tmp_path / "host.json", stdin=domain(), expect=2).stderr
