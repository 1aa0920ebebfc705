# SPDX-License-Identifier: LGPL-2.1-or-later
"""examples/unlock: a tenant who distrusts L1 gets a disk key to its guest, with L1 as the only carrier."""

import base64
import os
import re
import shlex
import shutil
from contextlib import contextmanager
from xml.etree import ElementTree

import pytest

from harness import run
from lab import linux, ovmf, stock_modules
from lab.common import wait_until
from lab.guests import BOOT_SECONDS, GUEST_ARGUMENTS, Guest
from unlocking import EXAMPLE, READY, KeyHolder

pytestmark = pytest.mark.variants("sev-snp")


class Tenant(KeyHolder):
    def __init__(self, home):
        super().__init__(home)
        self.receipt = os.urandom(16).hex()
        (home / "files").mkdir()
        (home / "files/receipt").write_text(self.receipt)
        shutil.copy(ovmf.amdsev(), home)
        shutil.copy(linux.stock_kernel() / "vmlinuz", home)
        self.run("make-disk", "files", "8M")
        self.run("make-initrd", linux.stock_release(), stock_modules.root((EXAMPLE / "modules").read_text().split()))


@contextmanager
def launched(stage, tenant, initrd):
    """The example's domain, with the lab's paths and network."""
    stage.end_guests()
    machine = stage.l1()
    with Guest(machine, "sev-snp") as guest:
        shutil.copy(tenant.home / "disk.img", guest.disk)
        shutil.copy(tenant.home / "vmlinuz", machine.state / f"{guest.name}.vmlinuz")
        shutil.copy(initrd, machine.state / f"{guest.name}.initrd")

        domain = ElementTree.parse(EXAMPLE / "unlock.xml")
        domain.find("name").text = guest.name
        domain.find("os/kernel").text = f"/lab/{guest.name}.vmlinuz"
        domain.find("os/initrd").text = f"/lab/{guest.name}.initrd"
        domain.find("os/cmdline").text = f"{GUEST_ARGUMENTS} address=10.0.0.{guest.number}/24"
        domain.find("devices/disk/source").set("file", f"/lab/{guest.disk.name}")
        domain.find("devices/interface/source").set("bridge", "lab0")
        domain.find("devices/serial/source").set("path", f"/lab/log/{guest.name}.log")
        domain.write(guest.xml)
        domain.write(tenant.home / "unlock.xml")

        guest.create()
        wait_until(lambda: bool(re.search(f"{READY}|Kernel panic", guest.console())), BOOT_SECONDS)
        assert READY in guest.console(), guest.console()
        yield guest


def ask(guest, request):
    return guest.machine.read(f"echo {shlex.quote(request.strip())} | busybox nc -w 300 10.0.0.{guest.number} 7000")


def sealed_by_host(public_key, key):
    armoured = run("age", "--encrypt", "--armor", "--recipient", public_key, stdin=key).stdout
    return "unlock " + base64.b64encode(armoured.encode()).decode()


def another_public_key():
    return run("age-keygen", "-y", stdin=run("age-keygen").stdout).stdout.strip()


def test_only_fresh_evidence_gets_the_key_and_only_that_key_unlocks_the_disk(stage, l0, l1, tmp_path):
    tenant = Tenant(tmp_path)
    key = (tenant.home / "disk.key").read_text()

    with launched(stage, tenant, tenant.home / "initrd") as guest:
        own, quota = l1.real_asids()
        assert set(l0.rmp_owners()) >= {"host", own, next(asid for asid, used in quota.items() if used)}

        stale = ask(guest, tenant.challenge())
        evidence = ask(guest, tenant.challenge())
        _, public_key, _ = evidence.split()
        assert tenant.objections(stale) == ["report-data"]
        assert tenant.objections(evidence.replace(public_key, another_public_key())) == ["report-data"]

        refusal = ask(guest, f"attest {'0' * 64} {another_public_key()}")
        assert refusal == "refused the nonce is not 64 hex digits"
        assert tenant.release(refusal, expect=2).stdout == ""
        assert ask(guest, sealed_by_host(public_key, "0" * 64)).endswith("refused that is not the disk's key")
        assert ask(guest, sealed_by_host(another_public_key(), key)).endswith("not encrypted to this boot")

        request = tenant.release(evidence).stdout
        assert "no challenge is open" in tenant.release(evidence, expect=2).stderr
        assert ask(guest, request) == f"unlocked {tenant.receipt}"
        assert ask(guest, request) == "refused the disk is unlocked already"

        seen_by_host = [base64.b64decode(request.split()[1]), guest.disk.read_bytes(), guest.console().encode(),
                        (tenant.home / "initrd").read_bytes()]
        assert not any(secret.encode() in data for secret in (key, tenant.receipt) for data in seen_by_host)


def test_a_swapped_initrd_gets_no_key(stage, l0, tmp_path):
    tenant = Tenant(tmp_path)
    # Linux unpacks one archive over another, so this one boots and answers just as the tenant's does.
    addition = run("cpio", "--quiet", "-o", "-H", "newc", stdin="files\n", cwd=tmp_path).stdout
    swapped = tmp_path / "swapped"
    swapped.write_bytes((tenant.home / "initrd").read_bytes() + addition.encode())

    with launched(stage, tenant, swapped) as guest:
        evidence = ask(guest, tenant.challenge())
    assert tenant.objections(evidence) == ["measurement"]

    # The control: the same evidence satisfies a tenant who expects that initrd.
    swapped.replace(tenant.home / "initrd")
    assert tenant.release(evidence).stdout.startswith("unlock ")
