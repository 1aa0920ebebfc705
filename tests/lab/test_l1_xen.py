# SPDX-License-Identifier: LGPL-2.1-or-later
"""Xen as L1, with Linux as dom0 and domU, on Debian's own kernel and QEMU as L0."""

import errno
import json
import os
import re

import pytest

import pv_probe
from harness import eventually
from lab import machine as emulated
from lab.demo import control_guest
from lab.search import Secret, count_in_memory, survey
from lab.xen_l1 import DomU, XenL1
from lab_harness import tenant
from nesting import READABLE, REGISTERS_READABLE, TROUBLE, used
from tampering import ASID, PAGE, RMP_FAULT, HostileHost

L0_ADDRESS, DOM0_ADDRESS = "10.1.0.1", "10.1.0.2"
DATA_MIB = 2
MEASURED_FIRMWARE = "/lab/OVMF.amdsev.fd"
EPYC_MILAN = "25,1,1"


@pytest.fixture(scope="module")
def xen(machine):
    """Besides the lab's usual devices, it has a disk and a network card of L0's. Under SNP its launch is measured."""
    (machine.state / "xen-disk").write_bytes(bytes(4 << 20))
    arguments = ["-drive", "id=disk,file=/lab/xen-disk,format=raw,if=none", *emulated.virtio("blk", "drive=disk"),
                 "-netdev", "tap,id=net,ifname=to-xen,script=no", *emulated.virtio("net", "netdev=net", "romfile=")]
    measured = machine.variant == "sev-snp"
    if measured:
        arguments += ["-bios", MEASURED_FIRMWARE, "-cpu", "host,family={},model={},stepping={}".format(
            *EPYC_MILAN.split(","))]
    with XenL1(machine, arguments=arguments, properties=["kernel-hashes=on"] if measured else []) as l1:
        l1.sh(f"ip address add {DOM0_ADDRESS}/24 dev eth0; ip link set eth0 up; echo 1 >/proc/sys/net/ipv4/ip_forward")
        machine.sh(f"ip address add {L0_ADDRESS}/24 dev to-xen; ip link set to-xen up")
        yield l1


@pytest.fixture(scope="module")
def domus(xen):
    """One started by nsevd, on L0's disk, and one by plain virsh, on a file."""
    attestation = "attestation='software'" if xen.variant == "sev-snp" else ""
    first, second = DomU(xen, request=f"l1='trusted' {attestation}", block_device="/dev/vdb"), DomU(xen)
    first.create()
    second.create_with_virsh()
    return first.await_shell(), second.await_shell()


def test_each_guest_is_shown_to_be_encrypted(xen, domus):
    for guest in domus:
        assert guest.sh("nproc") == "2"
        assert "Memory Encryption Features active: AMD SEV" in guest.sh("dmesg")
        shown = guest.show()
        assert (shown["mechanism"], shown["variant"], shown["confirmed"]) == ("passthrough", xen.variant, True)
        assert {row["name"]: (row["reported"], row["status"]) for row in shown["effect"]} == {
            "mechanism": ("passthrough", "same"), "variant": (xen.variant, "same"), "xpti": ("off; 0 switches", "same")}
    assert used(xen) == {"memory-passthrough": sum(guest.memory for guest in domus)}


def test_two_guests_use_l0s_disk_and_network_at_once(machine, xen, domus):
    """Each takes data from L0 over the network to its disk, and sends it back from there."""
    data = [os.urandom(DATA_MIB << 20) for _ in domus]
    for guest, sent in zip(domus, data):
        (machine.state / f"to-{guest.name}").write_bytes(sent)
        machine.sh(f"""ip route add 10.0.0.{guest.number} via {DOM0_ADDRESS}
            busybox nc -l -p {3000 + guest.number} -e cat /lab/to-{guest.name} >/dev/null 2>&1 &
            busybox nc -l -p {4000 + guest.number} -e dd of=/lab/from-{guest.name} >/dev/null 2>&1 &""")
        guest.sh(f"""ip route add default via 10.0.0.1
            mkfifo /tmp/go
            (cat /tmp/go; nc {L0_ADDRESS} {3000 + guest.number} -e dd of=/dev/xvda conv=fsync
             nc {L0_ADDRESS} {4000 + guest.number} -e dd if=/dev/xvda bs=64k count={DATA_MIB * 16} iflag=direct
             touch /tmp/done) >/dev/null 2>&1 &""")
    xen.sh("".join(f"echo 'echo >/tmp/go; exit' | busybox nc 10.0.0.{guest.number} 23 &\n" for guest in domus) + "wait")

    for guest, sent, disk in zip(domus, data, (machine.state / "xen-disk", domus[1].disk)):
        guest.sh("until [ -e /tmp/done ]; do sleep 0.5; done")
        returned = machine.state / f"from-{guest.name}"
        eventually(lambda: returned.stat().st_size == len(sent), 120)
        assert returned.read_bytes() == sent == disk.read_bytes()[:len(sent)]
        # L0's own guests have the same addresses.
        machine.sh(f"ip route del 10.0.0.{guest.number}")
    assert not re.search(TROUBLE, xen.read("dmesg") + "".join(guest.sh("dmesg") for guest in domus))


def test_l0_finds_no_secret_of_dom0s_or_a_guests(machine, xen, domus):
    with control_guest(machine) as control:
        control.create()
        findings = survey(xen, {"passthrough": domus[1], "control": control.await_shell()}, xen.variant != "sev")

    def without_virtualization(table):
        return {name: row for name, row in table.items() if name != "virtualization"}

    assert findings.memory == without_virtualization(READABLE)
    assert findings.registers == ({} if xen.variant == "sev" else without_virtualization(REGISTERS_READABLE))


def test_a_domu_can_share_nothing_with_l0(machine, xen):
    pv_probe.build(xen.state)
    xen.sh("""xl create /dev/null 'name="probe"' 'type="pv"' memory=16 'kernel="/lab/pv-probe"' """)
    try:
        eventually(lambda: re.search(pv_probe.DONE, xen.log("guest-probe")), 300)
        output = xen.log("guest-probe")
        assert count_in_memory(machine, pv_probe.secret(output, "secret")) == [0]
        assert xen.find_in_guests([pv_probe.secret(output, "secret")]) == [True]
    finally:
        xen.sh("xl destroy probe")
    assert pv_probe.results(output) == {
        "Xen answers a plain CPUID": True, "encryption": pv_probe.ENCRYPTION_LEAF,
        "mapping a private page without the C-bit": 0, "a private page is mapped with the C-bit": True,
        "some frames can be mapped": True, "frames that can be mapped as plain text": 0, "mapping a device fails": True,
        "sharing": errno.EPERM, "finding the secrets page": errno.EPERM, "asking for a report": errno.EPERM,
        "done": 1}


@pytest.mark.variants("sev-snp")
def test_a_tenant_learns_which_xen_launched_what(machine, xen, domus):
    guest, nonce = domus[0], os.urandom(32).hex()
    evidence = json.dumps(xen.json(f"launch evidence {guest.name} --nonce {nonce}"))

    def failed_checks(image, initrd, expect):
        digest = tenant("measure", "--variant", "sev-snp", "--firmware", xen.state / "OVMF.amdsev.fd",
                        "--kernel", image, "--vcpus", xen.resources.cpus, "--vcpu-type", EPYC_MILAN)["digest"]
        result = tenant("verify", "-", "--nonce", nonce, "--domain", guest.xml, "--kernel", xen.state / "vmlinuz",
                        "--initrd", initrd, "--l1-measurement", digest, stdin=evidence, expect=expect)
        return {check["name"] for check in result["checks"] if check["result"] == "failed"}

    image, initrd, changed = xen.state / "xen.efi", xen.state / "initrd", xen.state / "changed.efi"
    assert failed_checks(image, initrd, 0) == set()
    assert failed_checks(image, guest.disk, 5) == {"guest"}
    # One of Xen's options, and one of dom0's.
    for old, new in (b"bootscrub=0", b"bootscrub=1"), (b"panic=-1", b"panic=10"):
        changed.write_bytes(image.read_bytes().replace(old, new))
        assert failed_checks(changed, initrd, 5) == {"l1-measurement"}


def machine_address(xen, secret):
    """Each domain has a page of that number, and only one of them has the secret."""
    return PAGE * int(xen.read(f"""
        for frame in $(xen-mfndump dump-m2p | grep -oP 'mfn=\\K\\w+(?= ==> pfn={secret.gpa // PAGE:#x}$)'); do
            [ $(read-domain {secret.owner.domain_id()} $frame 1 | find-secrets - {secret.inverted}) = 0 ] || echo $frame
        done"""), 16)


@pytest.mark.variants("sev-snp")
def test_a_page_that_l0_swaps_faults(machine, xen, domus):
    """KVM finds nothing wrong with its own tables, so the read is retried until the right page is back."""
    secrets = [Secret(guest, "guarded") for guest in domus]
    frames = [machine_address(xen, secret) for secret in secrets]
    host = HostileHost(machine)
    asid = host.word(host.vmcbs_of(xen.pid)[0] + ASID, 4)
    pages = [int(machine.read(f"read-rmp find {asid} {frame}").split()[0], 16) for frame in frames]

    with host.swapped(*pages) as entries:
        assert entries >= 2
        assert host.command(f"unswap-at {frames[0]}") == 0
        assert secrets[0].is_intact()
        assert host.result() & RMP_FAULT
    assert secrets[1].is_intact()
