# SPDX-License-Identifier: LGPL-2.1-or-later
"""Small kernels that are built only to see that the series compiles and links, with warnings as errors."""

import re
import shutil
from pathlib import Path

from . import cache, linux
from .common import say

COMMON = "64BIT CPU_SUP_AMD WERROR PCI ACPI HIGH_RES_TIMERS".split()
KVM = "VIRTUALIZATION KVM KVM_AMD".split()
SEV_HOST = [*KVM, *"CRYPTO CRYPTO_HW CRYPTO_DEV_CCP CRYPTO_DEV_CCP_DD CRYPTO_DEV_SP_PSP AMD_IOMMU IOMMU_SUPPORT "
            "KVM_AMD_SEV".split()]
SEV_GUEST = "SMP EFI EFI_STUB HYPERVISOR_GUEST PARAVIRT KVM_GUEST AMD_MEM_ENCRYPT".split()
# With these, every file that the series changes is compiled.
EVERYTHING = [*SEV_HOST, *SEV_GUEST, *"DEBUG_FS SYSFS CGROUPS CGROUP_MISC FW_CFG_SYSFS VIRT_DRIVERS SEV_GUEST".split()]


def built_with(what: str, patches: list[Path], options: list[str]) -> Path:
    """The result holds `modinfo`, which describes the modules that are built in."""
    def make(build: cache.Build) -> None:
        tree = linux.lasting_tree("linux-tree-for-configurations")
        linux.SERIES.apply(tree / "source", patches)
        (build.work / "options").write_text("".join(f"CONFIG_{option}=y\n" for option in [*COMMON, *options]))
        linux.kbuild(build, tree, "tinyconfig")
        linux.add_options(build, tree, build.work / "options")
        linux.kbuild(build, tree, "bzImage")
        shutil.copy(tree / "build/modules.builtin.modinfo", build.out / "modinfo")

    return cache.artifact("linux-configuration", what, [linux.source_version(), *COMMON, *options, *patches], make)


def build_each_step() -> None:
    """Each option that a patch adds is on from that patch onwards."""
    patches, options = linux.kernel_patches(), [*EVERYTHING]
    for count, patch in enumerate(patches, 1):
        options += re.findall(r"(?m)^\+config (\w+)", patch.read_text())
        built_with(f"a kernel that ends with {patch.name}", patches[:count], options)
    say(f"each of the {len(patches)} patches builds and links at its step")
