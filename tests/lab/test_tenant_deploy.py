# SPDX-License-Identifier: LGPL-2.1-or-later
"""docs/deploy.md, from a tenant's own account, against an L1 that was deployed in the same way."""

import mmap
import os
import shutil
import struct
import subprocess
from contextlib import contextmanager

import pytest

from installing import GUEST_APPEND, INSTALLED, STEP_SECONDS, UPLOADS, Account
from lab import images
from lab.common import wait_until
from lab.guests import MECHANISMS
from lab.installed import L1_SSH_PORT

pytestmark = INSTALLED


@pytest.fixture(scope="module")
def tenant(site, computer):
    tenant = Account(computer, "tenant")
    tenant.get_login(site.l1, "provider.example", site.l0.ports[L1_SSH_PORT])
    tenant.sh(f"nsevctl image build web --package nginx --append '{GUEST_APPEND}'")

    (site.l0.state / "tools").mkdir()
    shutil.copy(images.programs() / "find-secrets", site.l0.state / "tools")
    site.l0.sh("cp /lab/tools/find-secrets /usr/local/bin")
    site.l1.receive("/lab/tools", "/usr/local/bin")
    return tenant


@contextmanager
def watching(tenant):
    """With the command of the user unit."""
    command = tenant.read("sed -n s/^ExecStart=//p /usr/lib/systemd/user/nsev-unlock.service")
    with subprocess.Popen(tenant.computer.command(tenant.user, f"{command} --wait {STEP_SECONDS} & cat; kill $!"),
                          stdin=subprocess.PIPE):
        yield


def is_in_memory(host, text):
    """The host is told only the text's inverse."""
    inverted = "".join(f"{~word % 2**64:016x}" for word in struct.unpack("<4Q", text.encode()))
    return int(host.read(f"find-secrets {inverted}")) > 0


def is_on_disk(l0, text):
    """L0's disk holds all of L1's, and so all of the guest's."""
    l0.sh("sync")
    with l0.disk.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as disk:
        return disk.find(text.encode()) >= 0


def test_the_tenant_has_neither_libvirt_nor_nsevd_nor_root(site, tenant):
    assert tenant.read("dpkg --get-selections | grep -E 'libvirt|nsev'").split() == ["nsev-tenant", "install"]
    assert tenant.read("id -un; ssh tenant@provider.example id -Gn").split() == ["tenant", "tenant", "nsev-tenants"]


def test_the_provider_logs_in_to_the_l1_that_it_attested(site):
    assert site.provider.read("ssh l1 'hostname; cat /etc/machine-id'").split() == [
        "l1", site.l1.read("cat /etc/machine-id")]
    assert "key released, to the guest with the measurement" in site.provider.decisions("l1")


def test_the_searches_find_what_is_there(site, tenant):
    text = os.urandom(16).hex()
    assert not is_in_memory(site.l0, text) and not is_on_disk(site.l0, text)
    site.l0.sh(f"printf {text} >/root/marker")
    assert is_in_memory(site.l0, text) and is_on_disk(site.l0, text)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_three_commands_give_a_login_and_a_disk_that_outlasts_a_reboot(site, tenant, mechanism):
    own_key, text = mechanism == "virtualization", os.urandom(16).hex()
    shared = "" if own_key else f"--mechanism passthrough --l1-measurement {site.l1_measurement}"
    said = tenant.sh(f"nsevctl deploy web --host tenant@provider.example --memory 384M --disk 128M {shared} "
                     f"{tenant.trust} --wait {STEP_SECONDS}").stdout
    assert ("The proof is L1's word" in said) != own_key
    assert not own_key or tenant.read("jq -r .measurement .local/share/nsev/images/web/manifest.json") in said
    shown = site.l1.json("show web")
    assert (shown["tenant"], shown["mechanism"], shown["confirmed"]) == ("tenant", mechanism, True)

    # The lab's kernel has no IPv6, without which nginx starts only after this change.
    assert tenant.read(f"""ssh web '. /etc/os-release; echo $VERSION_ID; printf {text} >/var/www/html/secret
        sed -i /::/d /etc/nginx/sites-available/default; sync'""") == "13"
    pinned = (tenant.store / "guests/web/known_hosts").read_text()

    with watching(tenant):
        assert wait_until(lambda: "launch 1: unlocked already" in tenant.decisions("web"), STEP_SECONDS, 2)
        tenant.sh("ssh web systemctl reboot", None)
        assert wait_until(lambda: "launch 2: running" in tenant.decisions("web"), STEP_SECONDS, 2), \
            tenant.decisions("web")
    assert tenant.read("""ssh web 'systemctl is-system-running --wait; systemctl is-active nginx
        cat /var/www/html/secret'""").split() == ["running", "active", text]
    assert (tenant.store / "guests/web/known_hosts").read_text() == pinned

    assert is_in_memory(site.l1, text) != own_key
    assert not is_in_memory(site.l0, text)
    site.l1.sh("sync")
    assert not is_on_disk(site.l0, text)
    # Last, as this tells L1 the text. The same search finds the name that every initrd has.
    assert site.l1.read(f"grep -rlF -e {text} -e 'Welcome to nginx' {UPLOADS} || :") == ""
    assert ".initrd-" in site.l1.read(f"grep -rlF nsev-statement-1 {UPLOADS}")

    tenant.sh("nsevctl undeploy web --force --delete-data")
    assert site.l1.read(f"ls -A {UPLOADS}/tenant") == ""


def test_a_passthrough_guest_in_another_l1_gets_no_key(site, tenant):
    result = tenant.deploy("other --image web --host tenant@provider.example --memory 256M --disk 128M "
                           f"--mechanism passthrough --l1-measurement {'0' * 96}", expect=5)
    assert not result["key_released"] and result["reasons"][0].startswith("l1-measurement: ")
    tenant.sh("nsevctl undeploy other --delete-data")
