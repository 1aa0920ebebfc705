# SPDX-License-Identifier: LGPL-2.1-or-later
import pytest

from harness import Sandbox, guest_image


@pytest.fixture(scope="session")
def shared_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("sandbox")) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(shared_sandbox):
    """An empty rehearsal of an SNP L1 with both mechanisms and 14 ASIDs, under the default policy."""
    yield shared_sandbox
    shared_sandbox.reset()


@pytest.fixture
def unfiltered(sandbox):
    with sandbox.without_filter():
        yield sandbox


@pytest.fixture(scope="session")
def kernel():
    return guest_image() / "vmlinuz"


@pytest.fixture(scope="session")
def plain_qemu(tmp_path_factory):
    """The fault to inject: a QEMU that claims KVM and SEV, and runs its guests with neither."""
    path = tmp_path_factory.mktemp("qemu") / "qemu-system-x86_64"
    path.write_text("""#!/bin/bash
        arguments=()
        while [ $# -gt 0 ]; do
            [[ $1 = -object && $2 = *lsec0* ]] && shift 2 && continue
            [[ $1 = -readconfig || $1 =~ ^-(object|machine)$ && $2 = *=nsev0* ]] && shift 2 && continue
            arguments+=("${1/,confidential-guest-support=lsec0/}")
            [ "$1" = kvm ] && arguments[-1]=tcg
            [ "$1" = mem-lock=on ] && arguments[-1]=mem-lock=off
            shift
        done
        exec /usr/bin/qemu-system-x86_64 "${arguments[@]}"
        """)
    path.chmod(0o755)
    return path
