# SPDX-License-Identifier: LGPL-2.1-or-later
"""A deployed guest on a host that changes what it can. The host is an L0, where a guest boots several times faster."""

import json
import os
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from init_protocol import initdata, seal
from installing import BUILD_SECONDS, GUEST_APPEND, SITE_SECONDS, STEP_SECONDS, UPLOADS, Account, admit_tenants
from lab import cloud_image, system_image
from lab.installed import SSH_PORT, InstalledL0

pytestmark = [pytest.mark.nested, pytest.mark.xdist_group("dishonest"),
              pytest.mark.timeout(BUILD_SECONDS + SITE_SECONDS)]

FILES = f"{UPLOADS}/wary/upload.web.*"
BUILD = f"image build web --append '{GUEST_APPEND}'"
TEXT = os.urandom(16).hex()


@pytest.fixture(scope="module")
def host(tmp_path_factory, packages):
    top = tmp_path_factory.mktemp("dishonest")
    with InstalledL0(top / "l0", system_image.make(top / "image", packages.for_hosts), SITE_SECONDS) as host:
        admit_tenants(host)
        yield host


@pytest.fixture(scope="module")
def tenant(host, computer):
    """It has a guest running, with a file on its disk."""
    tenant = Account(computer, "wary")
    tenant.get_login(host, "host.example", host.ports[SSH_PORT])
    tenant.json(BUILD)
    tenant.deploy("web --host wary@host.example --memory 384M --disk 128M")
    tenant.sh(f"ssh web 'printf {TEXT} >/root/file; sync'")
    return tenant


def ask(host, **request):
    reply = host.read(f"""until busctl --json=short call org.nsev.Manager1 /org/nsev/Manager1 org.nsev.Manager1 \\
        AskGuest stss web 0 {shlex.quote(json.dumps(request))} ''; do sleep 1; done""")
    return json.loads(json.loads(reply)["data"][0]["answer"]["data"])


@contextmanager
def relaunched(host, change="", part="data"):
    """The script may change the definition in web.xml, or the file in $file."""
    host.sh(f"""nsevctl stop --force web; file=$(echo {FILES}.{part}*); cp $file saved
        virsh dumpxml web | tee saved.xml >web.xml
        {change}
        virsh define web.xml; nsevctl start web""")
    try:
        yield
    finally:
        host.sh(f"nsevctl stop --force web; cp saved {FILES}.{part}*; virsh define saved.xml")


@contextmanager
def meddling(host, what):
    shutil.copy(Path(__file__).with_name("meddling-bridge.py"), host.state)
    host.sh(f"echo {what} >/run/meddle; install /lab/meddling-bridge.py /usr/local/bin/systemd-stdio-bridge")
    try:
        yield
    finally:
        host.sh("rm /usr/local/bin/systemd-stdio-bridge")


def refusal(tenant):
    result = tenant.json(f"unlock web --wait {STEP_SECONDS}", expect=5)
    assert "host_key" not in result and result["reasons"][0] in tenant.decisions("web").splitlines()[-1]
    return result["key_released"], "\n".join(result["reasons"])


def assert_withheld(host, tenant, cause):
    released, reasons = refusal(tenant)
    assert not released and cause in reasons, reasons
    assert ask(host, request="status") == {"state": "locked"}


def test_the_same_inputs_give_the_same_image(tenant, computer):
    other = Account(computer, "twin")
    again = json.loads(other.sh(f"umask 077; TZ=Asia/Tokyo XDG_DATA_HOME=~/elsewhere nsevctl {BUILD} --json").stdout)
    first = json.loads((tenant.store / "images/web/manifest.json").read_text())
    assert (again["root_hash"], again["measurement"]) == (first["root_hash"], first["measurement"])


def test_a_failed_build_keeps_the_image_and_leaves_nothing(tenant):
    before = sorted(tenant.store.glob("images/**/*")), (tenant.store / "images/web/manifest.json").read_text()
    assert "no-such-package" in tenant.sh(f"nsevctl {BUILD} --package no-such-package", 1).stderr
    assert "no Debian on an ext4" in tenant.sh(f"truncate -s 1M blank; nsevctl {BUILD} --from blank", 2).stderr
    assert (sorted(tenant.store.glob("images/**/*")), (tenant.store / "images/web/manifest.json").read_text()) == before


def test_a_repeated_deploy_changes_nothing(tenant):
    again = tenant.deploy("web")
    assert (again["launch"], again["key_released"]) == (1, False)


def test_a_changed_host_key_is_not_pinned(host, tenant):
    pinned = (tenant.store / "guests/web/known_hosts").read_text()
    with meddling(host, "host-key"):
        assert "changed the guest's SSH host key" in refusal(tenant)[1]
    assert (tenant.store / "guests/web/known_hosts").read_text() == pinned


def test_a_guest_with_another_host_key_is_not_pinned(tenant):
    pin = tenant.store / "guests/web/known_hosts"
    pinned = pin.read_text()
    pin.write_text(pinned.replace("AAAAI", "AAAAJ"))
    assert "another SSH host key than before" in refusal(tenant)[1]
    pin.write_text(pinned)


def test_another_machine_at_the_guests_address_gets_no_login(tenant):
    assert "Host key verification failed" in tenant.sh("ssh -o HostName=192.168.122.1 web true", 255).stderr


def test_the_host_cannot_stand_between_tenant_and_guest(host, tenant):
    with relaunched(host):
        for what, cause in ("challenge", "replayed an old report"), ("key", "unlock key"):
            with meddling(host, what):
                assert_withheld(host, tenant, cause)

        # Nor does the guest take the host's own key, or settings that name it.
        recipient = bytes.fromhex(json.loads(ask(host, request="attest", challenge="0" * 64)["statement"])["key"])
        record = json.loads((tenant.store / "guests/web/deployment.json").read_text())
        for settings, cause in (record["initdata"], "disk key"), (initdata("web", "", bytes(32)), "these settings"):
            box = seal(recipient, {"initdata": settings, "disk_key": "0" * 64, "may_format": True})
            assert cause in ask(host, request="unlock", box=box)["error"]
        assert ask(host, request="status") == {"state": "locked"}


def test_a_changed_kernel_gets_no_key(host, tenant):
    with relaunched(host, "printf x >>$file", "kernel"):
        assert_withheld(host, tenant, "the kernel differs")


def test_changed_host_data_gets_no_key(host, tenant):
    with relaunched(host, f"sed -i 's|<hostData>[^<]*|<hostData>{'A' * 43}=|' web.xml"):
        assert_withheld(host, tenant, "other SSH keys or settings than yours")


@pytest.mark.parametrize("part, damage, cause", [
    ("root", "bs=16 count=1 seek=64 if=/dev/urandom", "block 0 of the root disk is not the image's"),
    ("data", "bs=1M count=8 seek=1 if=/dev/urandom", "of the data disk is not what the guest wrote"),
    ("data", "bs=1M count=128 if=/dev/zero", "the data disk is blank")], ids=["root", "data", "wiped"])
def test_a_changed_disk_is_not_believed(host, tenant, part, damage, cause):
    with relaunched(host, f"dd {damage} of=$file conv=notrunc", part):
        assert cause in refusal(tenant)[1]


def test_old_blocks_of_a_deleted_file_are_not_believed(host, tenant):
    """Their tags are good, and the host may have chosen what was in them."""
    def fill(word, size):
        tenant.sh(f"ssh web 'rm -f /data/file; sync; yes {word} | head -c {size} >/data/file && sync'")

    with relaunched(host):
        tenant.json(f"unlock web --wait {STEP_SECONDS}")
        fill("old", "100M")
        host.sh(f"cp {FILES}.data.img earlier")
        fill("new", "50M")
        # All but dm-integrity's superblock, its journal, and its first 16 MiB with their tags.
        host.sh(f"""nsevctl stop --force web
            start=$((512 * (8 + 264 * $(od -An -tu4 -j12 -N4 earlier) + 33152)))
            dd if=earlier of=$(echo {FILES}.data.img) bs=1M skip=${{start}}B seek=${{start}}B conv=notrunc
            nsevctl start web""")

        # The guest notices as it boots if the old blocks include metadata, and otherwise when it reads the file.
        if tenant.sh(f"nsevctl unlock web --wait {STEP_SECONDS}", None).returncode == 0:
            assert tenant.sh("ssh web 'dd if=/data/file bs=1M conv=noerror | grep -ac old'", 1).stdout == "0\n"
        assert "put an old block back" in refusal(tenant)[1]


def test_a_new_image_keeps_the_data_and_the_old_one_gets_no_key(host, tenant):
    """The new one is a cloud image in qcow2, with all that a host could use to get in."""
    shutil.copy(cloud_image.image(), tenant.home)
    tenant.sh('''mkdir -p lax/etc/ssh
        printf '%s\\n' 'UsePAM yes' 'Match User root' 'PasswordAuthentication yes' >lax/etc/ssh/sshd_config''')
    host.sh(f"mkdir old; cp {FILES}-* old; virsh dumpxml --inactive web >old.xml")
    tenant.json(f"{BUILD} --from debian-13.qcow2 --package qemu-guest-agent --files lax")
    tenant.deploy("web")
    assert tenant.read("ssh web 'cat /root/file; echo; command -v cloud-init qemu-ga'").split() == [
        TEXT, "/usr/bin/cloud-init", "/usr/sbin/qemu-ga"]
    assert "Permission denied (publickey)." in tenant.sh("ssh -o PubkeyAuthentication=no web true", 255).stderr
    assert len(host.read(f"ls {FILES}").split()) == 5

    with relaunched(host, f"cp -n old/* {UPLOADS}/wary/ || :; cp old.xml web.xml"):
        assert_withheld(host, tenant, "the command line differs")


def test_nothing_from_the_host_gives_a_login_or_runs_code(host, tenant):
    credential = "io.systemd.credential:tmpfiles.extra=f /run/from-host"
    additions = f"""<serial type='pty'/><console type='pty'><target type='virtio'/></console>
        <channel type='unix'><target type='virtio' name='org.qemu.guest_agent.0'/></channel>
        <disk type='file'><source file='/var/lib/libvirt/images/seed'/><target dev='vdc' bus='virtio'/></disk>
        </devices><sysinfo type='smbios'><oemStrings><entry>{credential}</entry></oemStrings></sysinfo>"""
    with relaunched(host, f"""mkdir seed; touch seed/meta-data
            printf '#cloud-config\\nbootcmd: [touch /run/from-host]\\n' >seed/user-data
            mke2fs -q -L cidata -d seed /var/lib/libvirt/images/seed 1M
            sed -i {shlex.quote(f"s|</devices>|{' '.join(additions.split())}|")} web.xml
            sed -i "s|</os>|<smbios mode='sysinfo'/>&|" web.xml"""):
        tenant.json(f"unlock web --wait {STEP_SECONDS}")
        found = tenant.read("""ssh web 'systemctl is-system-running --wait >/dev/null
            ls /dev/vdc /dev/hvc0 /dev/virtio-ports/org.qemu.guest_agent.0
            ls -d /run/from-host /run/cloud-init/instance-data.json /dev/disk/by-label 2>/dev/null
            grep -hE "getty|sulogin|qemu-ga|cloud-init" /proc/[0-9]*/comm; cat /proc/sys/kernel/sysrq'""")
        assert found.split() == ["/dev/hvc0", "/dev/vdc", "/dev/virtio-ports/org.qemu.guest_agent.0", "0"]
        assert host.sh("""virsh qemu-agent-command web '{"execute": "guest-ping"}' --timeout 5""", None).returncode
