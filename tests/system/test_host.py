# SPDX-License-Identifier: LGPL-2.1-or-later
"""probe, doctor and config, on recorded CPUs and libvirts, made-up hosts, and the sandbox."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import TOP, Sandbox, domain, host, nsevctl, shared_data, write_json
from machine import (ALL, CAPACITY, ES, HOOK, MSR, PARAMETERS, QEMU_CONF, SEV, SNP, Machine, asids, checks, pools,
                     troubles, variants)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_a_sound_host_offers_every_variant_and_names_its_sources(machine):
    machine.libvirt()
    machine.write(CAPACITY, "sev 410\nsev_es 99\n")
    machine.options["--libvirt-version"] = "11.3.0"
    facts = machine.probe()
    assert (variants(facts), facts["stack"], facts["nested"]) == (ALL, "upstream", False)
    assert pools(facts) == {"asid-sev": 410, "asid-es-snp": 99, "memory-virtualization": 64512, "rmp": 64512}
    assert (facts["libvirt_version"], facts["warnings"]) == (11003000, [])
    assert re.search(r"asid-es-snp: +99 slots +from CPUID 0x8000001F", machine.run("probe").stdout)
    assert machine.plan()["variant"] == SNP


def test_recorded_cpus_decode(machine):
    recordings = json.loads(shared_data("cpuid/epyc-8000001f.json").read_text())
    assert recordings
    for recording in recordings:
        machine.options["--cpuid"] = ",".join(recording["leaf_8000001f"][f"e{x}x"] for x in "abcd")
        facts, known = machine.probe(), recording["decoded"]
        cpu = facts["readings"]["cpuid"]
        assert cpu["variants"] == [name for name in ALL if known[name.replace("-", "_")]]
        assert (facts["cbitpos"], cpu["address_reduction"]) == (known["cbitpos"], known["phys_addr_reduction"])
        assert asids(facts) == {"asid-sev": known["sev_asids"], "asid-es-snp": known["es_asids"]}
        assert variants(facts) == [SEV]


def test_recorded_domain_capabilities_decode(machine):
    recordings = json.loads(shared_data("domcaps/expected.json").read_text())
    assert recordings
    del machine.options["--cpuid"]
    for name, known in recordings.items():
        machine.options["--domcaps"] = shared_data("domcaps") / name
        facts = machine.probe()
        assert facts["cbitpos"] == known.get("cbitpos")
        if known["sev_supported"]:
            assert asids(facts) == {"asid-sev": known["maxGuests"], "asid-es-snp": known["maxESGuests"]}
            assert variants(facts) == (ALL if "sev-snp" in (known["sectypes"] or []) else [SEV, ES])
        else:
            assert variants(facts) == []


@pytest.mark.parametrize("name", [path.stem for path in sorted(host("any").parent.glob("*.json"))])
def test_example_facts_are_printed_as_they_were_read(name):
    written = json.loads(host(name).read_text())
    printed = nsevctl("probe", "--json", "--host-facts", host(name)).stdout
    assert nsevctl("probe", "--json", "--host-facts", "-", stdin=printed).stdout == printed
    for section in "virtualization", "passthrough":
        assert written.get(section, {}).items() <= json.loads(printed).get(section, {}).items()


def test_a_cpu_without_sev_offers_nothing_and_says_why(machine):
    machine.cpuid(0, 0, 0, 0)
    facts = machine.probe()
    assert (variants(facts), facts["cbitpos"], facts["pools"]) == ([], None, [])
    assert "the CPU does not offer SEV" in facts["unavailable"]["virtualization"]
    assert machine.plan(expect=3)["admitted"] is False


@pytest.mark.parametrize("sev_status, variant", [(1, SEV), (3, ES), (7, SNP)])
def test_an_encrypted_l1_without_kvm_names_the_missing_nested_support(machine, sev_status, variant):
    machine.make_virtual(sev_status)
    machine.cpuid(highest=0, lowest_sev=0)
    machine.remove("dev/kvm")
    machine.remove("sys/module/kvm_amd")
    facts = machine.probe()
    assert facts["l1"]["variant"] == variant and not facts.keys() & {"virtualization", "passthrough"}
    for mechanism in "virtualization", "passthrough":
        assert "no nested SEV support" in facts["unavailable"][mechanism]
    assert machine.doctor(expect=3)["stack"]["status"] == "fail"


def test_nsevd_starts_on_such_an_l1_and_says_the_same(machine, tmp_path_factory):
    machine.make_virtual(sev_status=1)
    machine.remove("dev/kvm")
    machine.remove("sys/module/kvm_amd")
    machine.probe()
    with Sandbox(tmp_path_factory.mktemp("sandbox"), machine.facts) as sandbox:
        assert sandbox.json("capacity")["offers"] == []
        assert "no nested SEV support" in sandbox.nsevctl("create", "-", stdin=domain(), expect=3).stderr


def test_an_l1_that_cannot_read_its_register_says_whose_word_it_takes(machine):
    machine.make_virtual()
    assert machine.probe()["l1"]["variant"] == "none"
    machine.cpuid(eax=0xa, highest=0, lowest_sev=0)
    facts = machine.probe()
    assert facts["l1"]["variant"] == ES and "hypervisor's word" in facts["warnings"][0]
    machine.write("sys/devices/system/cpu/sev/vmpl", "0\n")
    assert machine.probe()["l1"]["variant"] == SNP


def test_an_unencrypted_l1_offers_own_keys_but_no_passthrough(machine):
    machine.make_virtual(sev_status=0)
    facts = machine.probe()
    assert facts["nested"] and "this L1 is unprotected" in facts["unavailable"]["passthrough"]
    assert machine.plan()["mechanism"] == "virtualization"
    assert not machine.plan("l1='trusted' mechanism='passthrough'", kernel="/k", expect=3)["admitted"]


def test_an_empty_sev_range_does_not_wrap_and_old_firmware_only_warns(machine):
    machine.make_virtual(sev_status=0)
    machine.cpuid(highest=16, lowest_sev=17)
    machine.firmware(1, 42, es=False)
    machine.write(CAPACITY, "sev_es 16\n")
    machine.libvirt(sev=2**32 - 1, es=16)
    facts = machine.probe()
    assert (variants(facts), asids(facts)) == ([SNP], {"asid-sev": 0, "asid-es-snp": 16})
    assert facts["warnings"] == []
    assert "without SEV-ES" in facts["unavailable"][ES]
    assert machine.doctor()["sev-firmware"]["status"] == "warn"


def test_a_low_minimum_asid_leaves_few_slots_for_snp(machine):
    machine.cpuid(highest=509, lowest_sev=15)
    assert asids(machine.probe()) == {"asid-sev": 495, "asid-es-snp": 14}


def test_of_20_requests_on_such_a_host_the_6_refused_name_the_pool_its_size_and_the_setting(machine, tmp_path_factory):
    machine.cpuid(highest=509, lowest_sev=15)
    machine.probe()
    names = [f"g{i}" for i in range(20)]
    with Sandbox(tmp_path_factory.mktemp("sandbox"), machine.facts) as sandbox, ThreadPoolExecutor(20) as pool:
        results = pool.map(lambda name: sandbox.nsevctl("create", "-", stdin=domain(name), expect=None), names)
        refused = {name: result for name, result in zip(names, results) if result.returncode != 0}
        assert len(refused) == 6 and sandbox.running() == set(names) - set(refused)
        for name, result in refused.items():
            assert result.returncode == 4 and not sandbox.reached_qemu(name)
            assert "asid-es-snp is full: 14 of 14" in result.stderr and "Minimum SEV ASID" in result.stderr
        assert sandbox.virsh("list", "--inactive", "--name").stdout.strip() == ""
        assert {guest["variant"] for guest in sandbox.guests().values()} == {SNP}


def test_a_variant_without_asids_is_not_offered_for_that_reason(machine):
    machine.cpuid(lowest_sev=1)
    machine.parameters(sev_es="N\n", sev_snp="N\n")
    facts = machine.probe()
    assert variants(facts) == [SEV]
    for variant in ES, SNP:
        assert re.match("no ASIDs.*Minimum SEV ASID", facts["unavailable"][variant])
    assert "Minimum SEV ASID" in machine.doctor()["asids"]["remedy"]


def test_each_source_of_asids_serves_alone(machine):
    del machine.options["--cpuid"]
    machine.write(CAPACITY, "sev 400\nsev_es 9\n")
    facts = machine.probe()
    assert asids(facts) == {"asid-sev": 400, "asid-es-snp": 9} and "cgroup" in facts["sources"]["asids_sev"]
    machine.remove(CAPACITY)
    machine.libvirt(sev=300, es=8)
    facts = machine.probe()
    assert asids(facts) == {"asid-sev": 300, "asid-es-snp": 8} and "libvirt" in facts["sources"]["asids_sev"]


def test_sources_that_differ_give_the_smallest_and_a_warning(machine):
    machine.write(CAPACITY, "sev 410\nsev_es 50\n")
    machine.libvirt(sev=400, es=109)
    facts = machine.probe()
    assert asids(facts) == {"asid-sev": 400, "asid-es-snp": 50}
    assert re.search("99 by CPUID.*50 by the misc cgroup.*109 by libvirt", facts["warnings"][1])
    assert troubles(machine.doctor()) == {"sources": "warn"}
    machine.write("sys/fs/cgroup/machine.slice/misc.max", "sev max\nsev_es 5\n")
    assert asids(machine.probe()) == {"asid-sev": 400, "asid-es-snp": 5}


def test_a_variant_that_is_switched_off_is_not_blamed_on_asids(machine):
    machine.parameters(sev_es="N\n", sev_snp="N\n")
    machine.write(CAPACITY, "sev 410\n")
    assert machine.probe()["unavailable"][ES].startswith("kvm_amd has sev_es off")


def test_asids_that_no_source_gives_are_unknown_and_admit_nothing(machine):
    del machine.options["--cpuid"]
    assert asids(machine.probe()) == {"asid-sev": None, "asid-es-snp": None}
    assert re.search("asid-sev: +unknown", machine.run("probe").stdout)
    assert machine.plan(expect=4)["admitted"] is False
    assert troubles(machine.doctor(expect=3)) == {"asids": "fail"}


@pytest.mark.parametrize("value, expected", [
    ("0\n", {"asid-es-snp": 99}),
    ("40\n", {"asid-snp": 40, "asid-es": 59}),
    ("99\n", {"asid-snp": 99, "asid-es": 0}),
    ("4294967295\n", {"asid-snp": 99, "asid-es": 0}),
])
def test_ciphertext_hiding_splits_the_shared_pool(machine, value, expected):
    machine.parameters(ciphertext_hiding_asids=value)
    facts = machine.probe()
    assert asids(facts) == {"asid-sev": 410, **expected}
    assert (ES in variants(facts)) == (expected.get("asid-es") != 0)


def test_the_c_bit_has_six_bits_and_a_guest_is_held_to_it(machine):
    machine.cpuid(ebx=0x16f)
    facts = machine.probe()
    assert (facts["cbitpos"], facts["readings"]["cpuid"]["address_reduction"]) == (47, 5)
    xml = nsevctl("render", "-", "--host-facts", machine.facts, stdin=domain()).stdout
    assert "<launchSecurity" in xml and "cbitpos" not in xml and "reducedPhysBits" not in xml

    machine.cpuid()
    machine.libvirt(cbitpos=47)
    assert re.search("C-bit is 51 by CPUID.* 47 by libvirt", machine.probe()["warnings"][0])
    own = "<launchSecurity type='sev'><policy>0x7</policy><cbitpos>47</cbitpos></launchSecurity>"
    assert any("47" in reason and "51" in reason for reason in machine.plan(extra=own, expect=3)["reasons"])


@pytest.mark.parametrize("text, on", [*((word + end, True) for word in "1Yy" for end in ("", "\n")),
                                      ("0\n", False), ("N\n", False), ("", False)])
def test_module_parameters_are_read_in_every_spelling(machine, text, on):
    machine.parameters(sev=text, sev_es=text, sev_snp=text)
    assert variants(machine.probe()) == (ALL if on else [])


def test_a_libvirt_that_denies_what_the_kernel_has_points_to_its_cache(machine):
    machine.libvirt(supported="no")
    assert variants(machine.probe()) == []
    check = machine.doctor(expect=3)["libvirt"]
    assert re.match("the kernel has SEV on, but libvirt says", check["message"])
    assert check["status"] == "fail" and "/var/cache/libvirt/qemu/capabilities" in check["remedy"]


def test_memory_and_the_rmp_lose_the_reserve(machine):
    settings = write_json(machine.root / "settings.json", host_reserve_mib=4096)
    machine.write(MSR, f"0xc0010132 0x100000\n0xc0010133 {0x100000 + 16384 + (32 << 30) // 4096 * 16 - 1:#x}\n")
    facts = machine.probe("--settings", settings)
    assert (pools(facts)["memory-virtualization"], facts["rmp_mib"]) == (61440, 28672)
    assert "the RMP covers 32768 MiB" in facts["warnings"][-1]

    write_json(settings, host_reserve_mib=70000)
    assert pools(machine.probe("--settings", settings))["memory-virtualization"] == 0
    assert machine.doctor("--settings", settings, expect=3)["guests"]["status"] == "fail"
    machine.remove("proc/meminfo")
    assert pools(machine.probe())["memory-virtualization"] is None


def test_devices_are_found_through_sysfs_by_a_service_with_its_own_dev(machine):
    machine.remove("dev")
    assert variants(machine.probe()) == []
    machine.write("sys/class/misc/kvm/dev")
    machine.write("sys/class/misc/sev/dev")
    facts = machine.probe()
    assert variants(facts) == ALL and "cannot open /dev/sev" in facts["warnings"][0]


def test_the_kyutech_stack_runs_only_snp_on_its_own_qemu(machine):
    machine.make_virtual(sev_status=7)
    machine.write("sys/module/sev_shared/refcnt")
    machine.libvirt(supported="no")
    facts = machine.probe()
    assert (facts["stack"], variants(facts), "passthrough" in facts) == ("kyutech", [SNP], False)
    report = machine.doctor(expect=3)
    assert troubles(report) == {"stack": "warn", "shared-device": "fail", "emulator": "fail", "device-acl": "fail"}
    assert report["device-acl"]["message"].endswith("/dev/kvm, /dev/sev, /dev/sev-shared")

    machine.write("dev/sev-shared", mode=0o660)
    machine.write("usr/local/nsev/bin/qemu-system-x86_64", "content", mode=0o755)
    machine.write(QEMU_CONF, 'cgroup_device_acl = ["/dev/kvm", "/dev/sev-shared", "/dev/sev"]')
    assert troubles(machine.doctor()) == {"stack": "warn"}


@pytest.mark.parametrize("text, missing", [
    ('#cgroup_device_acl = [\n#  "/dev/kvm", "/dev/sev"\n#]', "/dev/kvm, /dev/sev"),
    ('cgroup_device_acl = ["/dev/sev"]', "/dev/kvm"),
    ('cgroup_device_acl = ["/dev/kvm", # "/dev/sev",\n "/dev/sev-shared"]\nother = ["/dev/sev"]', "/dev/sev"),
    ("""vnc_password = "#'" cgroup_device_acl = [ # it's [ours]\n '/dev/sev',\n "/dev/kvm"\n]""", None),
])
def test_snp_on_an_old_libvirt_needs_its_devices_allowed(machine, text, missing):
    machine.write(QEMU_CONF, text)
    machine.options["--libvirt-version"] = "10.5.0"
    assert troubles(machine.doctor()) == {}
    machine.options["--libvirt-version"] = "9.0.0"
    check = machine.doctor(expect=3 if missing else 0)["device-acl"]
    assert check["message"].endswith(f"must list {missing}") if missing else check["status"] == "pass"


@pytest.mark.parametrize("option, value, words", [
    ("--cpuid", "1,2,3", "four hexadecimal"),
    ("--cpuid", "1,2,3,4,5", "four hexadecimal"),
    ("--cpuid", "1,2,3,100000000", "four hexadecimal"),
    ("--libvirt-version", "11.3", "such as 11.3.0"),
    ("--domcaps", "-", "expected <domainCapabilities>"),
    ("--host-facts", "-", "takes the place of a probe"),
])
def test_bad_probe_inputs_are_refused(machine, option, value, words):
    machine.options[option] = value
    assert words in machine.run("probe", stdin="<domain/>", expect=2).stderr


@pytest.mark.parametrize("model, emulated", [
    ("AMD EPYC 7313 16-Core Processor", False),
    ("AMD EPYC-Milan Processor (emulated by QEMU TCG)", True),
    ("QEMU TCG CPU version 2.5+", True),
])
def test_an_emulated_cpu_is_known_by_its_name(tmp_path, model, emulated):
    machine = Machine(tmp_path)
    machine.write("proc/cpuinfo", f"model\t\t: 1\nmodel name\t: {model}\nflags\t\t: fpu svm\nbugs\t\t: QEMU TCG\n")
    assert json.loads(machine.run("probe", "--json").stdout)["emulated"] is emulated


def test_a_sysroot_must_be_a_directory(tmp_path):
    assert "takes a directory" in nsevctl("probe", "--sysroot", tmp_path / "absent", expect=2).stderr


def test_doctor_passes_a_sound_host(machine):
    machine.qemu("10.0.2", "sev-snp-guest")
    machine.libvirt()
    report = machine.doctor()
    assert [name for name, check in report.items() if check["status"] != "pass"] == \
        ["gmet", "vmx-mbec", "l0", "filter", "nsevd"]
    assert report["filter"] == {**report["filter"], "status": "skip", "message": "libvirt is not running"}


@pytest.mark.parametrize("path, text, mode, expected", [
    ("dev/kvm", None, 0, {"kvm_amd": "fail", "kvm-device": "fail", "guests": "fail"}),
    ("dev/kvm", "", 0o600, {"kvm-device": "warn"}),
    ("dev/sev", None, 0, {"sev-device": "fail", "guests": "fail"}),
    ("dev/sev", "", 0o600, {"sev-device": "fail", "guests": "fail"}),
    ("sys/module/kvm_amd", None, 0, {"kvm_amd": "fail", "guests": "fail"}),
    (f"{PARAMETERS}/sev_snp", None, 0, {"kvm_amd": "warn"}),
    ("usr/share/ovmf/OVMF.fd", None, 0, {"guest-firmware": "fail"}),
    ("usr/share/ovmf/OVMF.fd", "", 0o644, {"guest-firmware": "fail"}),
    ("usr/share/nsev/OVMF.amdsev.fd", None, 0, {"measured-firmware": "warn"}),
    ("usr/bin/qemu-system-x86_64", None, 0, {"emulator": "fail"}),
    (HOOK, None, 0, {"hook": "fail"}),
    (HOOK, "content", 0o644, {"hook": "fail"}),
    ("etc/nsev/nsevd.json", '{"format": 1, "limit": {}}', 0o644, {"settings": "fail"}),
    ("etc/nsev/nsevd.json", '{"format": 1, "emulators": ["/opt/q"]}', 0o644, {"listed-emulator": "warn"}),
    ("etc/nsev/policy.json", "{", 0o644, {"policy": "fail"}),
    ("etc/nsev/policy.json", '{"format": 1, "rules": []}', 0o644, {"policy": "warn"}),
])
def test_doctor_finds_each_defect_and_only_that(machine, path, text, mode, expected):
    if text is None:
        machine.remove(path)
    else:
        machine.write(path, text, mode)
    assert troubles(machine.doctor(expect=3 if "fail" in expected.values() else 0)) == expected


def test_doctor_prints_each_remedy_under_its_check(machine):
    machine.remove(HOOK)
    result = machine.run("doctor", expect=3)
    assert re.search(r"FAIL +hook +/etc/libvirt/hooks/qemu.d/nsev: .*\n +remedy: link", result.stdout)
    assert re.search(r"1 of \d+ checks failed", result.stderr)


@pytest.mark.parametrize("daemon", ["libvirtd", "virtqemud"])
def test_doctor_warns_of_a_hook_that_is_newer_than_libvirt(machine, daemon):
    machine.start_libvirt(daemon, seconds_ago=3600)
    assert f"systemctl restart {daemon}" in machine.doctor()["hook-noticed"]["remedy"]
    machine.start_libvirt(daemon, seconds_ago=0)
    assert machine.doctor()["hook-noticed"]["message"] == f"{daemon} started with hooks in place"


def test_a_running_libvirt_and_nsevd_are_asked(sandbox):
    version = sandbox.run("libvirtd", "--version").stdout.split()[-1]
    assert re.search(f"libvirt: +{version}", sandbox.nsevctl("probe").stdout)
    assert sandbox.json("probe")["readings"]["libvirt"]["sev"] is False

    report = checks(sandbox.json("doctor", expect=3))
    assert report["hook"]["status"] == report["hook-noticed"]["status"] == "pass"
    assert "rehearsing" in report["nsevd"]["message"]


def test_doctor_reports_dead_daemons_and_starts_no_libvirt(sandbox):
    for daemon in "nsevd", "libvirtd":
        sandbox.run("sandboxctl", "kill", daemon)
    report = checks(sandbox.json("doctor", expect=3))
    assert report["nsevd"]["status"] == "fail"
    assert "neither libvirtd nor virtqemud is running" in report["libvirt"]["message"]
    assert not sandbox.signal("0", "libvirtd")


def test_a_probe_gives_up_on_a_hung_libvirt(sandbox):
    sandbox.signal("STOP", "libvirtd")
    facts = sandbox.json("probe")
    assert facts["readings"]["libvirt"] is None and "did not answer" in facts["warnings"][-1]
    assert not sandbox.signal("0", "nsevctl")


@pytest.mark.parametrize("cpu, current, reported", [
    ("cpu family\t: 25\nmodel\t\t: 1\n", "bl=3,tee=2,snp=14,ucode=115", "bl=3,tee=2,snp=5,ucode=115"),
    ("cpu family\t: 26\nmodel\t\t: 2\n", "fmc=3,bl=2,tee=1,snp=9,ucode=115", "fmc=3,bl=2,tee=1,snp=8,ucode=115")])
def test_a_reported_tcb_below_the_current_one_only_warns(machine, cpu, current, reported):
    """Field report 17."""
    machine.write("proc/cpuinfo", cpu)
    machine.firmware(tcb=(0x730e000009010203, 0x7305000008010203))
    facts = machine.probe()
    assert facts["tcb"] == {"current": current, "reported": reported}
    assert any(current in warning and reported in warning for warning in facts["warnings"])
    assert "sev-snp" in facts["virtualization"]["variants"]


@pytest.mark.parametrize("model", [0x50, 0xe0])
def test_a_tcb_of_unknown_layout_is_not_shown(machine, model):
    machine.write("proc/cpuinfo", f"cpu family\t: 26\nmodel\t\t: {model}\n")
    machine.firmware(tcb=(0x730e000009010203, 0x7305000008010203))
    facts = machine.probe()
    assert "tcb" not in facts and "sev-snp" in facts["virtualization"]["variants"]


def shown_settings(**members):
    shown = nsevctl("config", "show", "--json", "--settings", "-", stdin=json.dumps({"format": 1, **members}))
    return {setting["name"]: setting for setting in json.loads(shown.stdout)["settings"]}


def test_config_show_says_where_each_value_came_from():
    shown = shown_settings(vmsa_overcommit=4, emulators=["/opt/q"], firmware={"snp_loader": "pflash"},
                           limits={"events": 99, "relaunches": None})
    assert {name: setting["value"] for name, setting in shown.items() if setting["source"] == "file"} == {
        "vmsa_overcommit": 4, "emulators": ["/opt/q"], "firmware.snp_loader": "pflash", "limits.events": 99}
    assert (shown["limits.events"]["default"], shown["limits.relaunches"]["value"]) == (10000, 5)


def test_config_check_reports_every_mistake_with_its_line(tmp_path):
    file = write_json(tmp_path / "nsevd.json", host_reserve_mib=0)
    assert "are valid" in nsevctl("config", "check", file).stdout
    file.write_text('{"format": 1,\n"limits": {"evens": 20},\n"host_reserve_mib": -1}')
    errors = nsevctl("config", "check", file, expect=2).stderr
    assert re.search('nsevd.json:2: .*did you mean "events"', errors) and "nsevd.json:3: " in errors


def test_the_manual_gives_every_setting_with_its_default():
    rows = re.findall(r"^\| `([^`]+)` \| `([^`]+)` \|", (TOP / "docs/settings.md").read_text(), re.M)
    assert dict(rows) == {name: str(setting["default"]) for name, setting in shown_settings().items()}
