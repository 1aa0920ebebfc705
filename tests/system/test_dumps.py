# SPDX-License-Identifier: LGPL-2.1-or-later
"""libvirt can copy a passthrough guest's memory as plain text, and may do so only where L0 cannot read it."""

from contextlib import contextmanager

import pytest

from harness import domain

TRUSTING = "l1='trusted' mechanism='passthrough'"
LEAK = "would reach L0 as plain text"
PEEK = """if True:
    import libvirt
    print(len(libvirt.open().lookupByName("guest").memoryPeek(0, 16, libvirt.VIR_MEMORY_PHYSICAL)))
    """


@contextmanager
def mounted(sandbox, point, kind):
    """An overlay stands for a disk of L0's, since this computer's own may all be encrypted."""
    layers = "-o lowerdir=/run/layers/lower,upperdir=/run/layers/upper,workdir=/run/layers/work"
    sandbox.run("bash", "-ec", f"""mkdir -p {point} /run/layers/{{lower,upper,work}}
        mount -t {kind} {layers if kind == 'overlay' else ''} none {point}""")
    try:
        yield point
    finally:
        sandbox.nsevctl("delete", "--force", "guest", expect=None)
        sandbox.run("sh", "-ec", f"umount --lazy {point}; rm -r /run/layers")


@pytest.fixture
def places(sandbox):
    with mounted(sandbox, "/run/disk", "overlay"):
        sandbox.run("sh", "-ec", """mkdir /run/disk/below /run/memory; cd /run/memory
            ln -s /run/disk/below directory; ln -s /run/disk/absent dangling
            touch /run/disk/present; ln -s /run/disk/present file; ln -s /run/memory /run/disk/back""")
        yield
        sandbox.run("rm", "-r", "/run/memory")


def written(sandbox):
    return sandbox.run("find", "/run/disk", "/run/memory", "-type", "f", "-size", "+0").stdout.split()


def test_a_passthrough_guest_is_dumped_nowhere_that_l0_can_read(sandbox, kernel, places):
    sandbox.nsevctl("create", "-", stdin=domain(request=TRUSTING, kernel=kernel))
    for options in "--memory-only", "--memory-only --format kdump-zlib":
        for path in "disk/core", "memory/../disk/core", "memory/directory/core", "memory/file":
            assert LEAK in sandbox.virsh(f"dump {options} guest /run/{path}", expect=1).stderr
    assert "cannot tell where" in sandbox.virsh("dump --memory-only guest /run/memory/dangling", expect=1).stderr
    assert written(sandbox) == [] and sandbox.json("show", "guest")["state"] == "running"


def test_the_memory_of_an_introspected_guest_can_be_dumped_to_memory(sandbox, kernel, places):
    sandbox.nsevctl("create", "-", stdin=domain(request="l1='trusted' introspection='yes'", kernel=kernel))
    sandbox.virsh("dump --memory-only guest /run/disk/back/core")
    assert written(sandbox) == ["/run/memory/core"]
    assert int(sandbox.run("stat", "-c", "%s", "/run/memory/core").stdout) > 128 << 20
    assert sandbox.json("show", "guest")["state"] == "running"


def test_a_dump_can_go_through_a_pipe(sandbox, kernel, places):
    sandbox.nsevctl("create", "-", stdin=domain(request=TRUSTING, kernel=kernel))
    size = sandbox.run("sh", "-ec", """mkfifo /run/memory/pipe; wc -c </run/memory/pipe &
        virsh --quiet dump --memory-only guest /run/memory/pipe; wait""").stdout
    assert int(size) > 128 << 20


@pytest.mark.parametrize("asked", [None, "l1='untrusted'"], ids=["unmanaged", "own-key"])
def test_other_guests_are_dumped_anywhere(sandbox, places, asked):
    sandbox.virsh("create", "/dev/stdin", stdin=domain(request=asked))
    sandbox.virsh("dump --memory-only guest /run/disk/core")
    assert written(sandbox) == ["/run/disk/core"]


@pytest.mark.parametrize("kind, refused", [("overlay", True), ("tmpfs", False)])
def test_a_peek_passes_through_libvirts_directory(sandbox, kernel, kind, refused):
    with mounted(sandbox, "/var/lib/libvirt/qemu", kind):
        sandbox.nsevctl("create", "-", stdin=domain(request=TRUSTING, kernel=kernel))
        result = sandbox.run("/usr/bin/python3", "-c", PEEK, expect=int(refused))
        assert LEAK in result.stderr if refused else result.stdout == "16\n"


def test_a_passthrough_guest_cannot_be_set_to_dump_at_a_crash(sandbox, kernel):
    sandbox.nsevctl("create", "-", stdin=domain(request=TRUSTING, kernel=kernel))
    for options in "coredump-destroy", "coredump-restart --live", "coredump-destroy --config":
        assert LEAK in sandbox.virsh(f"set-lifecycle-action guest crash {options}", expect=1).stderr
    sandbox.virsh("set-lifecycle-action guest crash preserve --config")
