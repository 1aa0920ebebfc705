# SPDX-License-Identifier: LGPL-2.1-or-later
"""The D-Bus methods with which a tenant puts files on a host."""

import os
from pathlib import Path

import pytest
from jeepney import DBusAddress, HeaderFields, MessageType, new_method_call
from jeepney.io.blocking import open_dbus_connection

from harness import MANAGER, Sandbox, domain, eventually, write_json

MIB = 1 << 20
SIGNATURES = {"ListFiles": "s", "Upload": "ssttay", "CreateFile": "sst", "RemoveFile": "ss"}


@pytest.fixture(scope="module")
def shared_host(tmp_path_factory):
    state = tmp_path_factory.mktemp("uploads")
    policy = write_json(state / "policy.json", rules=[
        {"match": {"tenant": "small"}, "quota": {"storage_mib": 3}},
        {"match": {"tenant": "banned"}, "mechanisms": []}, {}])
    with Sandbox(state, options=["--policy", policy]) as sandbox:
        yield sandbox


class Files:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.top = Path(f"/proc/{sandbox.holder}/root/var/lib/libvirt/images/nsev")
        self.bus = open_dbus_connection(f"unix:path=/proc/{sandbox.holder}/root/run/dbus/system_bus_socket")

    def call(self, method, *arguments):
        """Returns the result, or the error's last name."""
        reply = self.bus.send_and_get_reply(
            new_method_call(DBusAddress(MANAGER[1], MANAGER[0], MANAGER[2]), method, SIGNATURES[method], arguments))
        if reply.header.message_type == MessageType.error:
            return reply.header.fields[HeaderFields.error_name].rpartition(".")[2]
        return {key: value for key, (_, value) in reply.body[0].items()}

    def listed(self, tenant):
        return {file["name"][1]: (file["size"][1], file["complete"][1])
                for file in self.call("ListFiles", tenant)["files"]}

    def stored(self):
        return {str(path.relative_to(self.top)) for path in self.top.glob("*/*")}


@pytest.fixture
def files(shared_host):
    files = Files(shared_host)
    with files.bus:
        yield files
    shared_host.terminate_nsevd()
    shared_host.run("rm", "-rf", "/var/lib/libvirt/images/nsev")
    shared_host.reset()


def test_a_file_appears_only_when_it_is_whole(files):
    data = os.urandom(3000)
    assert files.call("Upload", "acme", "kernel", 3000, 0, data[:1000]) == {}
    assert files.call("Upload", "acme", "kernel", 3000, 1000, data[1000:2000]) == {}
    assert (files.stored(), files.listed("acme")) == (set(), {"kernel": (3000, False)})
    assert files.call("Upload", "acme", "kernel", 3000, 2000, data[2000:]) == {}

    listing = files.call("ListFiles", "acme")
    assert (listing["path_prefix"], listing["used_mib"]) == ("/var/lib/libvirt/images/nsev/acme/upload.", 1)
    stored = files.top / "acme/upload.kernel"
    assert (stored.read_bytes(), stored.stat().st_mode & 0o777, stored.parent.stat().st_mode & 0o777) == (
        data, 0o600, 0o711)
    assert files.listed("other") == {}


def test_only_firmware_is_public(files):
    files.call("Upload", "", "OVMF.fd", 1, 0, b"a")
    assert (files.top / "default/upload.OVMF.fd").stat().st_mode & 0o777 == 0o644


def test_nothing_is_replaced(files):
    files.call("Upload", "", "file", 1, 0, b"a")
    assert [files.call("Upload", "", "file", 1, 0, b"b"), files.call("CreateFile", "", "file", 1)] == ["Conflict"] * 2
    assert (files.top / "default/upload.file").read_bytes() == b"a"


def test_pieces_must_follow_each_other(files):
    assert files.call("Upload", "", "file", 4, 2, b"cd") == "Conflict"
    files.call("Upload", "", "file", 4, 0, b"a")
    for size, offset, data, error in ((4, 2, b"c", "Conflict"), (5, 1, b"b", "Conflict"), (4, 1, b"bcde", "Invalid"),
                                      (4, 2**64 - 1, b"bc", "Invalid")):
        assert files.call("Upload", "", "file", size, offset, data) == error
    assert files.call("Upload", "", "file", 2, 0, b"xy") == {}
    assert (files.top / "default/upload.file").read_bytes() == b"xy"


def test_a_killed_nsevd_leaves_no_part_of_an_upload(files):
    files.call("Upload", "small", "file", 3 * MIB, 0, b"a")
    files.sandbox.run("sh", "-c", "sandboxctl kill nsevd; sandboxctl start nsevd")
    assert (files.stored(), files.listed("small")) == (set(), {})


def test_an_upload_that_was_given_up_frees_its_quota(files):
    files.call("Upload", "small", "file", 3 * MIB, 0, b"a")
    assert files.call("CreateFile", "small", "other", MIB) == "Quota"
    eventually(lambda: files.listed("small") == {}, seconds=300)
    files.call("CreateFile", "small", "other", MIB)
    assert files.stored() == {"small/upload.other"}


def test_the_quota_counts_whole_files_and_those_on_their_way(files):
    assert files.call("CreateFile", "small", "disk", 2 * MIB) == {}
    assert files.call("Upload", "small", "first", 2, 0, b"a") == {}
    assert files.call("Upload", "small", "second", 1, 0, b"a") == "Quota"
    assert files.call("Upload", "small", "first", 2, 0, b"a") == {}
    assert files.call("RemoveFile", "small", "first") == {}
    assert files.call("Upload", "small", "second", 1, 0, b"a") == {}
    assert [files.call("ListFiles", "small")[key] for key in ("used_mib", "quota_mib")] == [3, 3]
    assert (files.top / "small/upload.disk").stat().st_blocks * 512 >= 2 * MIB
    assert files.call("CreateFile", "banned", "disk", 1) == "Quota"


def test_there_are_limits_without_a_quota(files):
    assert [files.call("CreateFile", "", "disk.img", size) for size in (0, 2**64 - 1, 2**46)] == [
        "Invalid", "Invalid", "Capacity"]
    assert files.call("CreateFile", "", "kernel", 256 * MIB + 1) == "Invalid"
    assert [files.call("Upload", "", f"file{number}", 2, 0, b"a") for number in range(9)] == [{}] * 8 + ["Busy"]
    assert files.call("Upload", "other", "file", 2, 0, b"a") == {}


@pytest.mark.parametrize("tenant, name, error", [
    ("", "../x", "Invalid"), ("", "a/b", "Invalid"), ("", "", "Invalid"), ("", "x" * 161, "Invalid"),
    ("..", "x", "Invalid"), ("a/b", "x", "Invalid"), ("x" * 300, "x", "Invalid"), ("", "x.qcow2", "NotAuthorized"),
    ("", "qcow2", "NotAuthorized")])
def test_a_name_cannot_leave_the_directory_or_be_read_as_qcow2(files, tenant, name, error):
    assert [files.call("CreateFile", tenant, name, 1), files.call("RemoveFile", tenant, name)] == [error] * 2
    assert files.stored() == set()


def test_roots_files_are_neither_listed_nor_removed(files):
    files.sandbox.run("install", "-D", "/dev/null", "/var/lib/libvirt/images/nsev/acme/base.img")
    assert files.call("RemoveFile", "acme", "base.img") == {}
    assert (files.listed("acme"), files.stored()) == ({}, {"acme/base.img"})


def test_a_disk_in_use_is_not_removed(files):
    files.call("CreateFile", "", "disk", MIB)
    files.sandbox.nsevctl("create", "-", stdin=domain(devices="""<disk type='file'><target dev='vda' bus='virtio'/>
        <source file='/var/lib/libvirt/images/nsev/default/upload.disk'/></disk>"""))
    assert files.call("RemoveFile", "", "disk") == "Conflict"
    files.sandbox.nsevctl("stop", "--force", "guest")
    assert files.call("RemoveFile", "", "disk") == {} and files.stored() == set()
