# SPDX-License-Identifier: LGPL-2.1-or-later
"""nsevd and libvirt's libxl driver, in a Xen that has XPTI on. None of this differs between the variants."""

import json
import re
import shutil

import pytest

from harness import eventually
from lab.experiments import guest_disk
from lab.guests import STOCK_KERNEL
from lab.xen_l1 import DomU, XenL1
from nesting import BOOT_ID, await_end, await_new_boot, used

pytestmark = pytest.mark.variants("sev")

POOL = "memory-passthrough"
POLICY = "/etc/nsev/policy.json"
OTHER_HOOK = "/etc/libvirt/hooks/libxl.d/other"


@pytest.fixture(scope="module")
def booted_xen(machine):
    with XenL1(machine, "xpti=domu") as l1:
        yield l1


@pytest.fixture
def xen(booted_xen):
    yield booted_xen
    booted_xen.sh(f"rm -f {POLICY} {OTHER_HOOK}; nsevctl policy reload; nsevctl uncordon")
    eventually(lambda: used(booted_xen) == {POOL: 0}, 120)


def set_rule(xen, **rule):
    xen.sh(f"echo '{json.dumps({'format': 1, 'rules': [rule]})}' >{POLICY}; nsevctl policy reload")


def xpti_of(guest):
    guest.machine.sh("nsevctl reconcile")
    return next(row for row in guest.show()["effect"] if row["name"] == "xpti")


def test_the_host_offers_passthrough_alone(xen):
    capacity = xen.json("capacity")
    assert (capacity["stack"], capacity["offers"]) == ("xen", ["passthrough/sev"])
    assert xen.json("list")["guests"] == [] and xen.json("probe")["passthrough"]["xpti"]

    checks = {check["name"]: check["status"] for check in xen.json("doctor")["checks"]}
    assert [checks[name] for name in ("stack", "libvirt", "guests", "hook", "filter")] == ["pass"] * 5
    assert checks["xen-console"] == "warn"


def test_doctor_asks_the_libvirt_that_the_environment_names(xen):
    doctor = xen.sh("LIBVIRT_DEFAULT_URI='xen+unix:///system?socket=/run/elsewhere' nsevctl doctor", None)
    assert "/run/elsewhere" in doctor.stdout


def test_the_pool_is_no_larger_than_what_xen_has_free(xen):
    total, = (pool["total"] for pool in xen.json("capacity")["pools"])
    with DomU(xen, memory=total) as guest:
        guest.create()
        assert int(xen.read("xl list 0 | awk 'NR == 2 { print $3 }'")) > 600
        assert "pool memory-passthrough is full" in DomU(xen, memory=64).create(expect=None).stderr


@pytest.mark.parametrize("options, edit, reason", [
    ({"request": "l1='untrusted'"}, None, "every guest of Xen's has this L1's key"),
    ({}, (">xen</type>", ">hvm</type>"), "runs no HVM or PVH guest"),
    ({"kernel": STOCK_KERNEL}, None, "is not marked for an encrypted Xen"),
], ids=["distrust", "hvm", "kernel"])
def test_nsevctl_and_virsh_are_refused_with_the_reason(xen, options, edit, reason):
    guest = DomU(xen, **options)
    if edit:
        guest.xml.write_text(guest.xml.read_text().replace(*edit))
    for command in "nsevctl create", "virsh define", "virsh create":
        result = xen.sh(f"{command} /lab/{guest.xml.name}", None)
        assert result.returncode != 0 and reason in result.stderr
    assert guest.name not in xen.read("virsh list --all; xl list")


def test_the_hook_holds_virsh_to_a_quota(xen):
    set_rule(xen, quota={"guests": 1})
    with DomU(xen) as first, DomU(xen) as second:
        first.create()
        xen.sh(f"virsh define /lab/{second.xml.name}")
        assert "quota" in xen.sh(f"virsh start {second.name}", 1).stderr
        assert used(xen) == {POOL: first.memory}


def test_a_start_that_another_hook_vetoes_holds_nothing(xen):
    """libvirt tells nobody of that: no `release` follows, and no event."""
    with DomU(xen) as guest:
        xen.sh(f"""printf '#!/bin/sh\\n[ $2 != prepare ]\\n' >{OTHER_HOOK}; chmod +x {OTHER_HOOK}
            virsh define /lab/{guest.xml.name}; nsevctl reconcile; ! virsh start {guest.name}""")
        eventually(lambda: [event["kind"] for event in xen.json(f"why {guest.name}")["events"]][-2:]
                   == ["starting", "released"], 60)


def test_a_start_that_libvirt_does_not_show_yet_keeps_its_claim(xen):
    with DomU(xen) as guest:
        xen.sh(f"""printf '#!/bin/sh\\n[ $2 != start ] || sleep 3\\n' >{OTHER_HOOK}; chmod +x {OTHER_HOOK}
            virsh define /lab/{guest.xml.name}; virsh start {guest.name} &
            while kill -0 $!; do nsevctl reconcile; done; wait $!""")
        assert "released" not in [event["kind"] for event in xen.json(f"why {guest.name}")["events"]]
        assert guest.show()["rule"]


def test_a_reboot_is_a_new_domain_with_the_same_protection(xen):
    with DomU(xen, on_reboot="restart") as guest:
        guest.create()
        boot_id, domain_id = guest.await_shell().sh(BOOT_ID), guest.domain_id()
        xen.sh("nsevctl cordon")
        assert "cordoned" in xen.sh(f"nsevctl reboot {guest.name}", None).stderr
        xen.sh("nsevctl uncordon")
        guest.sh("(sleep 1; reboot -f) >/dev/null 2>&1 &")
        await_new_boot(guest, boot_id)

        shown = guest.show()
        assert guest.domain_id() != domain_id and used(xen) == {POOL: guest.memory}
        assert (shown["state"], shown["confirmed"]) == ("running", True)
        assert xen.json(f"launch show {guest.name}")["launch"] == 2
        guest.sh("(sleep 1; poweroff -f) >/dev/null 2>&1 &")
        await_end(guest)


def test_nsevd_counts_running_guests_again_without_its_ledger(xen):
    with DomU(xen) as managed, DomU(xen, managed=False, memory=96) as other:
        managed.create()
        other.create()
        xen.sh("""sandboxctl kill nsevd; rm /run/nsev-sandbox/state/nsev/ledger.db*
            sandboxctl kill libvirtd; sandboxctl start libvirtd; sandboxctl start nsevd; nsevctl reconcile""")
        assert used(xen) == {POOL: managed.memory + other.memory} and managed.show()["confirmed"]
        managed.await_shell().sh("true")


def test_no_tool_writes_a_guests_memory_to_l0s_disk(xen):
    with DomU(xen) as guest:
        guest.create()
        for command in "save {} /lab/memory", "dump {} /lab/memory", "managedsave {}", "migrate {} xen+unix:///system":
            assert "would reach L0 as plain text" in xen.sh(f"virsh {command.format(guest.name)}", 1).stderr
        guest.await_shell()
        for command in "save", "dump-core":
            assert xen.sh(f"xl {command} {guest.name} /lab/memory", None).returncode != 0
            assert int(xen.read("stat -c %s /lab/memory || echo 0")) < 64 << 10
        guest.sh("true")


def test_a_rule_can_require_xpti(xen):
    set_rule(xen, require_xpti=True)
    assert 'demands XPTI; remove xpti="off"' in DomU(xen, xpti="off").create(expect=None).stderr
    with DomU(xen) as guest:
        guest.create_with_virsh()
        row = xpti_of(guest.await_shell())
        assert (row["asked"], row["status"]) == ("on", "same") and row["switches"] > 0
        assert re.search(r"xpti +on +on; \d+ switches", xen.read(f"nsevctl show {guest.name}"))

        xen.sh(f"xenhypfs write /pv-domain/{guest.domain_id()}/xpti 0")
        assert xpti_of(guest)["status"] == "differs" and guest.show()["problems"]
        guest.sh("true")


def compare(xen, guests, workload, expect):
    address = "10.0.0.${NSEV_GUEST#guest}"
    return xen.sh(f"""nsevctl compare {' '.join(f'/lab/{guest.xml.name}' for guest in guests)} --json \\
        --ready 'echo "echo up; exit" | busybox nc -w 5 {address} 23 | grep up' \\
        --workload '{workload.format(address=address)}'""", expect)


def test_compare_shows_which_guest_built_with_xpti(xen):
    guests = [DomU(xen, xpti=setting, vcpus=1) for setting in ("off", "on")]
    for guest in guests:
        shutil.copy(guest_disk(), guest.disk)
    build = f"tar -x -C / -f {DomU.disk_device} && ls /sources/*.c | xargs -n 1 tcc -o /tmp/object -c"
    workload = f'echo "{build} && head -c 4 /tmp/object; exit" | busybox nc {{address}} 23 | grep ELF'
    result = json.loads(compare(xen, guests, workload, 0).stdout)
    off, on = (configuration["measures"] for configuration in result["configurations"])
    assert set(off) == {"start_sec", "load_sec", "load_xpti_switches"}
    assert off["load_xpti_switches"]["max"] == 0 and on["load_xpti_switches"]["min"] > 100


def test_compare_refuses_a_guest_that_loses_xpti(xen):
    guests = [DomU(xen, xpti=setting, vcpus=1) for setting in ("on", "off")]
    result = compare(xen, guests, "xenhypfs write /pv-domain/$(xl domid $NSEV_GUEST)/xpti 0", None)
    assert result.returncode != 0 and "so there is no report" in result.stdout + result.stderr


def test_selftest_boots_a_guest(xen):
    guest, = xen.json("selftest --kernel /lab/vmlinuz --output /tmp/report")["guests"]
    assert guest["passed"] and any("Waiting for root device" in line for line in guest["console"])
