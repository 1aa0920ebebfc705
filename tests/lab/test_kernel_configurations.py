# SPDX-License-Identifier: LGPL-2.1-or-later
"""The kernel series must not break a kernel that leaves its features out."""

import pytest

from lab import cache, linux

COMMON = "64BIT CPU_SUP_AMD WERROR PCI ACPI HIGH_RES_TIMERS"
KVM = "VIRTUALIZATION KVM KVM_AMD"
CONFIGURATIONS = {
    "kvm-without-sev": KVM,
    "sev-host-only": f"{KVM} CRYPTO CRYPTO_HW CRYPTO_DEV_CCP CRYPTO_DEV_CCP_DD CRYPTO_DEV_SP_PSP AMD_IOMMU "
                     "IOMMU_SUPPORT KVM_AMD_SEV",
    "sev-guest-without-kvm": "SMP EFI EFI_STUB HYPERVISOR_GUEST PARAVIRT KVM_GUEST AMD_MEM_ENCRYPT "
                             "AMD_SEV_PASSTHROUGH",
}


@pytest.mark.nested
@pytest.mark.xdist_group("kernel-configurations")
@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_it_builds_and_links_without_a_warning(name):
    options = f"{COMMON} {CONFIGURATIONS[name]}".split()

    def make(build):
        tree = linux.lasting_tree("linux-tree-for-configurations")
        linux.SERIES.apply(tree / "source")
        (build.work / "options").write_text("".join(f"CONFIG_{option}=y\n" for option in options))
        linux.kbuild(build, tree, "tinyconfig")
        linux.add_options(build, tree, build.work / "options")
        linux.kbuild(build, tree, "vmlinux")
        (build.out / "modinfo").write_bytes((tree / "build/modules.builtin.modinfo").read_bytes())

    built = cache.artifact("linux-configuration", f"a kernel that is {name}",
                           [linux.source_version(), *options, *linux.SERIES.patches()], make)
    # A macro with a module parameter's name would rename it.
    assert b"parmtype=false" not in (built / "modinfo").read_bytes()
