# SPDX-License-Identifier: LGPL-2.1-or-later
"""nsevctl deploy against a rehearsal, through a real ssh. The guests run the real nsev-init, and have no report.

tests/lab/test_tenant_deploy*.py build real images, and attest them.
"""

import base64
import hashlib
import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from evidence import firmware
from harness import BIN, MANAGER, Sandbox, domain, eventually, guest_image, run, write_json
from init_protocol import encrypt_root, initdata, seal

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="only root can give itself another home")

PASSTHROUGH = ["--mechanism", "passthrough", "--l1-measurement", "0" * 96]
SMALL = ["--host", "far", "--memory", "256M", "--disk", "128M", "--vcpus", "1"]
START_SSH = r"""
cd "$0"
sed "s|^\(root:.*\):/root:|\1:$0:|" /etc/passwd >passwd
mount --bind passwd /etc/passwd
mkdir -m 700 .ssh
ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519
cp .ssh/id_ed25519.pub .ssh/authorized_keys
echo "[127.0.0.1]:2222 $(dropbearkey -t ed25519 -f host-key | grep ^ssh-)" >.ssh/known_hosts
printf '%s\n' 'Host far' 'HostName 127.0.0.1' 'Port 2222' 'Host mail www # web' 'Host *' 'BatchMode yes' >.ssh/config
dropbear -s -r "$0/host-key" -p 127.0.0.1:2222 -P /run/dropbear.pid </dev/null >/dev/null 2>&1
"""


def make_initrd(directory):
    """nsev-init, with the test guest's modules."""
    run("sh", "-ec", f"""mkdir unpacked tree tree/modules; cpio --quiet -i -D unpacked <{guest_image()}/initrd
        cat -n unpacked/modules | while read n file; do cp unpacked$file tree/modules/$((n + 10)); done
        strip -o tree/init {BIN}/nsev-init; cd tree; find . | cpio --quiet -o -H newc >../initrd""", cwd=directory)
    return directory / "initrd"


class Tenant:
    def __init__(self, sandbox, home):
        self.host, self.home = sandbox, home
        self.store = home / ".local/share/nsev"
        self.uploads = Path(f"/proc/{sandbox.holder}/root/var/lib/libvirt/images/nsev/default")
        self.initrd = make_initrd(home)

    def make_image(self, name="web", l1=False):
        """Of the files that a build leaves, with a root that no guest gets as far as reading."""
        directory, root = self.store / "images" / name, os.urandom(300 * 4096)
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        for part, source in {"kernel": guest_image() / "vmlinuz", "initrd": self.initrd,
                             "passthrough-firmware": BIN / "passthrough.bin"}.items():
            shutil.copy(source, directory / part)
        (directory / "firmware").write_bytes(firmware().rjust(65536, b"\0"))
        (directory / "root").write_bytes(root)
        digest = hashlib.sha256(root).hexdigest()
        write_json(directory / "manifest.json", l1=l1, root_hash=digest, cmdline=f"quiet nsev.root={digest},00,1")
        return digest, root

    def run(self, *arguments, **options):
        return self.host.run("env", "-u", "XDG_DATA_HOME", f"HOME={self.home}", "nsevctl", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def record(self):
        return json.loads((self.store / "guests/web/deployment.json").read_text())

    def key(self):
        return bytes.fromhex((self.store / "guests/web/disk.key").read_text())

    def parts(self):
        return sorted(path.name.split(".")[3] for path in self.uploads.glob("*"))

    def deploy_unattested(self, *arguments):
        """A rehearsal has no Secure Processor, so that is as far as it gets."""
        result = self.json("deploy", "web", *arguments, expect=5)
        assert not result["key_released"] and "rehearsal" in result["reasons"][0]
        return result

    def call(self, guest, message):
        return self.host.run("busctl", "--json=short", "call", *MANAGER, "AskGuest", "stss", guest, 0, message, "",
                             expect=None)

    def ask(self, message):
        """Again while nsevd says to, as a busy machine may hold a guest up for longer than nsevd waits."""
        def attempt():
            result = self.call("web", message if isinstance(message, str) else json.dumps(message))
            assert result.returncode == 0 or "try again" in result.stderr, result.stderr
            return result.stdout

        return json.loads(json.loads(eventually(attempt))["data"][0]["answer"]["data"])


@pytest.fixture(scope="module")
def shared_tenant(tmp_path_factory):
    state, home = tmp_path_factory.mktemp("host"), tmp_path_factory.mktemp("home")
    policy = write_json(state / "policy.json", rules=[{"quota": {"storage_mib": 200}}])
    with Sandbox(state, options=["--policy", policy]) as sandbox:
        sandbox.run("sh", "-ec", START_SSH, home)
        yield Tenant(sandbox, home)


@pytest.fixture
def tenant(shared_tenant):
    shared_tenant.image = shared_tenant.make_image()
    yield shared_tenant
    shared_tenant.host.reset()
    shutil.rmtree(shared_tenant.store)


def test_a_guest_without_a_report_gets_no_key(tenant):
    tenant.deploy_unattested(*SMALL, *PASSTHROUGH)
    guest = tenant.store / "guests/web"
    assert tenant.ask({"request": "status"}) == {"state": "locked"}
    assert tenant.host.virsh("list", "--autostart", "--name").stdout.split() == ["web"]
    assert "launch 1: no key released: " in (guest / "decisions.log").read_text()
    assert not (guest / "known_hosts").exists() and "Include" not in (tenant.home / ".ssh/config").read_text()
    assert [path.stat().st_mode & 0o777 for path in (guest, guest / "disk.key", guest / "id_ed25519")] == [
        0o700, 0o400, 0o600]
    assert "rehearsal" in tenant.run("unlock", "web", expect=5).stderr

    root, = tenant.uploads.glob("*.root-*")
    assert root.read_bytes() == encrypt_root(tenant.key(), *tenant.image)
    assert tenant.record()["initdata"] == initdata(
        "web", " ".join((guest / "id_ed25519.pub").read_text().split()[:2]) + "\n", tenant.key())

    # The guest takes only its own settings and their key, and says why it cannot go on.
    statement = json.loads(tenant.ask({"request": "attest", "challenge": "0" * 64})["statement"])

    def send(settings, key, recipient=bytes.fromhex(statement["key"])):
        return tenant.ask({"request": "unlock", "box": seal(recipient, {"initdata": settings, "disk_key": key.hex()})})

    assert "these settings" in send(initdata("web", "", bytes(32)), bytes(32))["error"]
    assert "disk key" in send(tenant.record()["initdata"], bytes(32))["error"]
    assert "another launch" in send(tenant.record()["initdata"], tenant.key(), b"\x09" + bytes(31))["error"]
    for nonsense in "", "[", "{}", '{"request": "unlock"}', '{"request": "attest", "challenge": "00"}', "x" * 65536:
        assert "error" in tenant.ask(nonsense)
    assert tenant.ask({"request": "status"}) == {"state": "locked"}
    send(tenant.record()["initdata"], tenant.key())
    assert "nsev-root" in eventually(lambda: tenant.ask({"request": "status"}).get("cause"))


def test_a_deploy_is_repeated_updated_and_undone(tenant):
    tenant.deploy_unattested(*SMALL, *PASSTHROUGH)
    keys = {path: path.read_bytes() for path in tenant.store.glob("guests/web/*") if path.name[:3] in ("dis", "id_")}
    disk, = tenant.uploads.glob("*.data.img")
    inode, parts = disk.stat().st_ino, tenant.parts()
    again = tenant.run("deploy", "web", expect=5).stderr
    assert "Uploading" not in again and "launch 1: " in again

    digest, _ = tenant.make_image()
    again = tenant.run("deploy", "web", expect=5).stderr
    assert again.count("Uploading") == 1 and "launch 2: " in again
    assert tenant.parts() == [*parts[:3], f"root-{digest[:16]}"]

    tenant.run("undeploy", "web")
    assert (tenant.parts(), disk.stat().st_ino, tenant.host.guests()) == (["data"], inode, {})
    assert len(keys) == 3 and {path: path.read_bytes() for path in keys} == keys
    assert "not deployed" in tenant.run("unlock", "web", expect=7).stderr
    tenant.run("undeploy", "web", "--delete-data")
    assert tenant.parts() == [] and not (tenant.store / "guests/web").exists()


def test_an_interrupted_upload_is_repeated_and_leaves_nothing(tenant):
    _, root = tenant.image
    tenant.make_image()
    (tenant.store / "images/web/root").write_bytes(root + b"x")
    assert "is damaged" in tenant.run("deploy", "web", *SMALL, *PASSTHROUGH, expect=1).stderr
    key = tenant.key()

    tenant.make_image()
    tenant.deploy_unattested()
    files = json.loads(tenant.host.run("busctl", "--json=short", "call", *MANAGER, "ListFiles", "s", "").stdout)
    assert len(files["data"][0]["files"]["data"]) == len(tenant.parts()) == 4 and tenant.key() == key


def test_host_data_binds_the_keys_of_a_guest_with_its_own_key(tenant):
    run("ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-C", "Zoë's laptop", "-f", tenant.store / "friend")
    friend = (tenant.store / "friend.pub").read_text()
    (tenant.store / "keys").write_bytes(f"\ufeff# A friend\r\n\r\n  {friend.strip()}\r\n".encode("utf-16-le"))
    # The test's firmware has only the table that is measured, and boots nothing.
    tenant.run("deploy", "web", *SMALL, "--ssh-key", tenant.store / "keys", "--wait", 1, expect=8)

    settings = tenant.record()["initdata"]
    assert json.loads(settings)["data"]["authorized_keys"].splitlines()[1:] == [" ".join(friend.split()[:2])]
    security = ElementTree.fromstring(tenant.record()["xml"]).find("launchSecurity")
    assert base64.b64decode(security.find("hostData").text) == hashlib.sha256(settings.encode()).digest()
    assert tenant.host.guests()["web"]["mechanism"] == "virtualization"


@pytest.mark.parametrize("arguments, code, cause", [
    (["web"], 2, "--host is missing"), (["Web!", *SMALL], 2, "cannot be a host name"),
    (["other", *SMALL], 7, "nsevctl image build other"),
    (["web", *SMALL[2:], "--host", "absent.invalid:x"], 2, "--host"),
    (["web", "--host", "far", "--memory", "2048"], 2, "with a unit"),
    (["web", "--host", "far", "--disk", "1M"], 2, "128 MiB"),
    (["web", *SMALL, "--mechanism", "passthrough"], 2, "--l1-measurement"), (["web", *SMALL, "--as-l1"], 2, "without"),
    (["web", *SMALL, "--asids", "2"], 2, "only for --as-l1"), (["web", *SMALL, "--forget", "skipp"], 2, "skip"),
    (["web", *SMALL, "--root", "/absent"], 2, "not a file"), (["www", "--image", "web", *SMALL], 8, "Host www already"),
    (["far", "--image", "web", *SMALL], 2, "name of the host"),
    (["web", *SMALL, "--skip", "measurement"], 2, "cannot skip"),
    (["web", *SMALL, "--min-tcb", "snp=1"], 2, "differs between processors"),
    (["web", *SMALL, "--ssh-key", "/etc/passwd"], 2, "not an OpenSSH public key")])
def test_a_mistake_is_explained_and_nothing_is_made(tenant, arguments, code, cause):
    assert cause in tenant.run("deploy", *arguments, expect=code).stderr
    assert tenant.parts() == [] and [*tenant.store.glob("guests/*/*")] == []


def test_a_deploy_keeps_to_the_quota(tenant):
    assert "quota of 200 MiB" in tenant.run("deploy", "web", "--host", "far", "--disk", "201M", expect=4).stderr
    assert tenant.parts() == [] and tenant.host.guests() == {}


def test_another_guests_name_is_left_to_it(tenant):
    tenant.host.nsevctl("define", "-", stdin=domain("web"))
    assert "another guest named web" in tenant.run("deploy", "web", *SMALL, expect=8).stderr
    assert tenant.parts() == []


def test_data_is_never_given_up_unasked(tenant):
    tenant.deploy_unattested(*SMALL, *PASSTHROUGH)
    write_json(tenant.store / "guests/web/deployment.json", **{**tenant.record(), "released": True})
    assert "give --disk 128M" in tenant.run("deploy", "web", "--disk", "130M", expect=8).stderr

    assert "another host or tenant" in tenant.run("deploy", "web", "--tenant", "other", expect=8).stderr

    key = tenant.store / "guests/web/disk.key"
    key.rename(key.with_name("aside"))
    assert "restore it from your backup" in tenant.run("deploy", "web", expect=7).stderr and not key.exists()
    next(tenant.uploads.glob("*.data.img")).unlink()
    assert "does not have the guest's data disk" in tenant.run("deploy", "web", expect=7).stderr


def test_the_watcher_decides_once_about_each_launch(tenant):
    tenant.deploy_unattested(*SMALL, *PASSTHROUGH)
    log = tenant.store / "guests/web/decisions.log"
    tenant.host.run("sh", "-c", f"env -u XDG_DATA_HOME HOME={tenant.home} nsevctl unlock --watch >/dev/null 2>&1 &")
    try:
        eventually(lambda: log.read_text().count("launch 1: no key released") == 2)
        tenant.host.run("sh", "-c", "nsevctl stop --force web && sandboxctl kill nsevd && sandboxctl start nsevd")
        tenant.host.nsevctl("start", "web")
        eventually(lambda: "launch 2: no key released" in log.read_text(), 180)
        assert log.read_text().count("launch 1: ") == 2
    finally:
        tenant.host.signal("TERM", "nsevctl")


def test_a_guest_without_the_channel_or_silent_on_it_is_reported(tenant):
    channel = "<channel type='unix'><target type='virtio' name='org.nsev.init.0'/></channel>"
    tenant.host.nsevctl("create", "-", stdin=domain("deaf"))
    tenant.host.nsevctl("create", "-", stdin=domain("silent", devices=channel))
    assert "has no <channel" in tenant.call("deaf", "hello").stderr
    assert "has not answered" in tenant.call("silent", "hello").stderr
    assert "printable ASCII" in tenant.call("silent", "two\nlines").stderr


@pytest.mark.parametrize("arguments, code, cause", [
    (["--package", "a b"], 2, "not the name of a package"), (["--package", "-x"], 2, "not the name of a package"),
    (["--from", "/absent"], 2, "cannot read"), (["--files", "/etc/passwd"], 2, "not what --files takes"),
    (["--as-l1"], 2, "--deb"), (["--append", "a\nb"], 2, "one line"), (["--kit", "/absent"], 3, "nsev-tenant")])
def test_a_build_that_cannot_work_is_refused(tenant, arguments, code, cause):
    assert cause in tenant.run("image", "build", "web", *arguments, expect=code).stderr
