# SPDX-License-Identifier: LGPL-2.1-or-later
"""Linux 6.12: Debian's own kernel, our small one, and KVM's selftests.

A kernel is a directory with `vmlinuz`, and with `modules/` that holds those which the lab loads, uncompressed.
"""

import lzma
import os
import re
import shutil
from pathlib import Path

from . import cache, debian
from .common import JOBS, LAB, TOP, LabError, output, unpack_source
from .series import Series

SOURCE_PACKAGE = "linux-source-6.12"
CONFIG = LAB / "kernel.config"
CHECKED_CONFIG = LAB / "checked-kernel.config"
# Under ES and SNP, Linux decodes an instruction for its first #VC before KASAN has its shadow memory.
UNCHECKED = [f"KASAN_SANITIZE_{name}.o=n" for name in ("maccess", "inat", "insn", "insn-eval")]
SELFTESTS = ["sev_init2_tests", "sev_smoke_test", "svm_int_ctl_test", "svm_nested_shutdown_test",
             "svm_nested_soft_inject_test", "svm_vmcall_test"]
# Those that our series adds.
INTERFACE_SELFTESTS = [f"nested_sev_{topic}_test"
                       for topic in ("request", "run", "npt", "command", "rmp", "passthrough")]
SELFTESTS_DIRECTORY = "tools/testing/selftests/kvm"

# What each level's init loads, where the kernel has it as a module. Ciphers are looked up by name, so nothing
# depends on them.
HOST_MODULES = ["virtio_blk", "crc32c_generic", "ext4", "overlay", "9pnet_virtio", "9p", "tun", "bridge", "msr", "ccp",
                "kvm-amd", "vhost_net", "vhost_vsock"]
GUEST_MODULES = ["virtio_blk", "virtio_net", "ghash-generic", "ctr", "gcm", "sev-guest"]
# What a guest is given only when it needs them.
VSOCK_MODULES = ["vmw_vsock_virtio_transport"]
MODULES = {"host": HOST_MODULES, "guest": GUEST_MODULES, "vsock": VSOCK_MODULES}


def unpack(tree: Path) -> None:
    def download(build: cache.Build) -> None:
        debian.unpack(build, [SOURCE_PACKAGE], build.work / "root")
        (build.work / f"root/usr/src/{SOURCE_PACKAGE}.tar.xz").rename(build.out / "linux.tar.xz")

    source = cache.artifact("linux-source", "a copy of Linux's source", [source_version()], download)
    unpack_source(source / "linux.tar.xz", tree)


SERIES = Series(TOP / "kernel-patches", unpack)


def source_version() -> str:
    return debian.field(SOURCE_PACKAGE, "Version")


def patches_touching(paths: str) -> list[Path]:
    """`paths` is a regular expression for the start of a path."""
    return [patch for patch in SERIES.patches() if re.search(f"^diff --git a/(?:{paths})", patch.read_text(), re.M)]


def kernel_patches() -> list[Path]:
    """Without those that change only the selftests."""
    return patches_touching(f"(?!{SELFTESTS_DIRECTORY}/)")


def stock_release() -> str:
    """As `uname -r` has it."""
    latest = "linux-image-6.12-amd64" if debian.release() == "bookworm" else "linux-image-amd64"
    return debian.field(latest, "Depends").split()[0].removeprefix("linux-image-")


def load_order(modules: Path, wanted: list[str]) -> list[str]:
    """Those of `wanted` that are modules, each after what it depends on."""
    order: list[str] = []

    def visit(name: str) -> None:
        file = next(modules.rglob(name.replace("_", "-").replace("-", "[-_]") + ".ko*"), None)
        if file and str(file) not in order:
            for dependency in filter(None, output("modinfo", "--field", "depends", file).strip().split(",")):
                visit(dependency)
            order.append(str(file))

    for name in wanted:
        visit(name)
    return order


def collect_modules(modules: Path, out: Path) -> None:
    (out / "modules").mkdir()
    for role, wanted in MODULES.items():
        names = []
        for file in map(Path, load_order(modules, wanted)):
            names.append(file.name.removesuffix(".xz"))
            data = file.read_bytes()
            (out / "modules" / names[-1]).write_bytes(lzma.decompress(data) if file.suffix == ".xz" else data)
        (out / "modules" / role).write_text("".join(f"{name}\n" for name in names))


def stock_kernel() -> Path:
    def make(build: cache.Build) -> None:
        debian.unpack(build, [f"linux-image-{stock_release()}"], build.work / "root")
        shutil.copy(build.work / f"root/boot/vmlinuz-{stock_release()}", build.out / "vmlinuz")
        collect_modules(build.work / "root/usr/lib/modules", build.out)

    return cache.artifact("stock-kernel", "a copy of Debian's kernel", [stock_release(), str(MODULES)], make)


def kbuild(build: cache.Build, tree: Path, *targets: str) -> None:
    """A tree has the directories `source` and `build`."""
    build.run("make", f"O={tree / 'build'}", JOBS, "KBUILD_BUILD_USER=nsev", "KBUILD_BUILD_HOST=lab", *targets,
              cwd=tree / "source")


def add_options(build: cache.Build, tree: Path, options: Path) -> None:
    build.run(tree / "source/scripts/kconfig/merge_config.sh", "-m", ".config", options, cwd=tree / "build")
    kbuild(build, tree, "olddefconfig")
    # Kconfig silently drops an option whose dependencies are not met.
    have = set((tree / "build/.config").read_text().splitlines())
    lost = [line for line in options.read_text().splitlines()
            if line.startswith("CONFIG_") and not line.endswith("=n") and line not in have]
    if lost:
        raise LabError(f"{options} asks for {', '.join(lost)}, which this kernel does not allow; add what they need")


def lasting_tree(name: str) -> Path:
    """One tree serves every version of the series, so that a change costs only the files that it touches."""
    return cache.artifact(name, "a tree to build Linux in", [source_version()],
                          lambda unpacking: unpack(unpacking.out / "source"))


def lab_tree(checked: bool = False) -> Path:
    return lasting_tree("checked-linux-tree" if checked else "linux-tree")


def lab_configs(checked: bool) -> list[Path]:
    return [CONFIG, CHECKED_CONFIG] if checked else [CONFIG]


def lab_name(checked: bool) -> str:
    """Of the artifact, whose lock also guards the tree."""
    return "checked-kernel" if checked else "lab-kernel"


def configure_lab_tree(build: cache.Build, checked: bool = False) -> Path:
    """The caller holds the lock that lab_name gives."""
    tree = lab_tree(checked)
    SERIES.apply(tree / "source")
    kbuild(build, tree, "tinyconfig")
    for config in lab_configs(checked):
        add_options(build, tree, config)
    return tree


def lab_kernel(checked: bool = False) -> Path:
    def make(build: cache.Build) -> None:
        tree = configure_lab_tree(build, checked)
        kbuild(build, tree, *(UNCHECKED if checked else []), "bzImage", "modules")
        shutil.copy(tree / "build/arch/x86/boot/bzImage", build.out / "vmlinuz")
        # The tree may also hold the modules of a package that was built from an earlier series.
        kbuild(build, tree, f"INSTALL_MOD_PATH={build.work}", "modules_install")
        collect_modules(build.work / "lib/modules", build.out)

    return cache.artifact(lab_name(checked), "the lab's kernel" + (" with lockdep and KASAN" if checked else ""),
                          [source_version(), *lab_configs(checked), str(MODULES), *kernel_patches(),
                           *(UNCHECKED if checked else [])], make)


def hosts_are_checked() -> bool:
    return os.environ.get("NSEV_LAB_CHECKS") == "1"


def host_kernel() -> Path:
    """That of L0 and L1."""
    return lab_kernel(hosts_are_checked())


def selftests() -> Path:
    """Built from the source as Debian ships it, which our series has not touched."""
    def make(build: cache.Build) -> None:
        source = build.work / "linux"
        tests = source / SELFTESTS_DIRECTORY
        unpack(source)
        build.run("make", JOBS, "headers", cwd=source)
        build.run("make", JOBS, *(tests / "x86_64" / name for name in SELFTESTS), cwd=tests)
        for name in SELFTESTS:
            shutil.copy(tests / "x86_64" / name, build.out)

    return cache.artifact("selftests", "KVM's selftests", [source_version(), *SELFTESTS], make)


def interface_selftests() -> Path:
    """They take nothing from the kernel but its headers for userspace, so most changes to it do not rebuild them."""
    def make(build: cache.Build) -> None:
        programs = [build.work / "x86_64" / name for name in INTERFACE_SELFTESTS]
        with cache.locked("lab-kernel"):
            tree = lab_tree()
            SERIES.apply(tree / "source")
            kbuild(build, tree, "headers")
            build.run("make", JOBS, f"OUTPUT={build.work}", f"KHDR_INCLUDES=-isystem {tree}/build/usr/include",
                      *programs, cwd=tree / "source" / SELFTESTS_DIRECTORY)
        for program in programs:
            shutil.copy(program, build.out)

    patches = patches_touching(rf"{SELFTESTS_DIRECTORY}/|\S*include/uapi/")
    return cache.artifact("interface-selftests", "the selftests of the L0-L1 interface",
                          [source_version(), *INTERFACE_SELFTESTS, *patches], make)


def build_module(build: cache.Build, source: Path, headers: Path) -> None:
    shutil.copy(source, build.work)
    (build.work / "Kbuild").write_text(f"obj-m := {source.stem}.o\nccflags-y := -Werror\n")
    build.run("make", "-C", headers, f"M={build.work}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
    build.run("strip", "--strip-debug", "-o", build.out / f"{source.stem}.ko", f"{source.stem}.ko")


def lab_module(source: Path, checked: bool = False) -> Path:
    """Builds one C file as a module for the lab's kernel, with the headers of the one that was built last."""
    def make(build: cache.Build) -> None:
        with cache.locked(lab_name(checked)):
            build_module(build, source, lab_tree(checked) / "build")

    return cache.artifact(f"lab-{source.stem}", f"the module {source.stem}", [lab_kernel(checked), source], make)


def host_module(source: Path) -> Path:
    return lab_module(source, hosts_are_checked())


def stock_module(source: Path) -> Path:
    """Builds one C file as a module for Debian's kernel."""
    def make(build: cache.Build) -> None:
        root, headers = build.work / "root", f"linux-headers-{stock_release()}"
        parts = [word.split()[0] for word in debian.field(headers, "Depends").split(", ")
                 if word.startswith(("linux-headers-", "linux-kbuild-"))]
        debian.unpack(build, [headers, *parts], root)
        makefile = root / "usr/src" / headers / "Makefile"
        makefile.write_text(makefile.read_text().replace(" /usr/src/", f" {root}/usr/src/"))
        build_module(build, source, makefile.parent)

    return cache.artifact(source.stem, f"the module {source.stem}", [stock_release(), source], make)
