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


@pytest.fixture(scope="session")
def kernel():
    return guest_image() / "vmlinuz"
