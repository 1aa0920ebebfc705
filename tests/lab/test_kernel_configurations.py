# SPDX-License-Identifier: LGPL-2.1-or-later
"""The kernel series must not break a kernel that leaves its features out."""

import pytest

from lab import linux
from lab.kernel_checks import KVM, SEV_GUEST, SEV_HOST, built_with

CONFIGURATIONS = {
    "kvm-without-sev": KVM,
    "sev-host-only": SEV_HOST,
    "sev-guest-without-kvm": [*SEV_GUEST, "AMD_SEV_PASSTHROUGH"],
}


@pytest.mark.nested
@pytest.mark.xdist_group("kernel-configurations")
@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_it_builds_and_links_without_a_warning(name):
    built = built_with(f"a kernel that is {name}", linux.kernel_patches(), CONFIGURATIONS[name])

    # A macro with a module parameter's name would rename it.
    assert b"parmtype=false" not in (built / "modinfo").read_bytes()
