# SPDX-License-Identifier: LGPL-2.1-or-later
"""The Debian packages that make a host an L0 or an L1, and those of Xen, Nova's driver, tenants and the lab."""

import os
import shutil
import tempfile
from pathlib import Path

from . import cache, debian, images, kernel_packages, machine, ovmf, parts, qemu, xen
from .changelog import changelog, our_version
from .common import JOBS, LAB, TOP, LabError, Word, say

# Older ones give /dev/sev to no SNP guest, unless cgroup_device_acl gives it to every guest.
LIBVIRT_WITH_SNP = "libvirt-daemon-driver-qemu (>= 10.5)"
# Debian 12's cannot boot an SNP guest.
OVMF_WITH_SNP = f"ovmf (>= {ovmf.WITH_SNP})"
# The emulator loads Debian's BIOS and option ROMs.
LAB_DEPENDS = ["${shlibs:Depends}", "cpio", "kmod", "python3 (>= 3.11)", "python3-cryptography",
               "qemu-system-data (>= 1:10.0)", "seabios"]
TENANT_DEPENDS = ["${shlibs:Depends}", "ca-certificates", "libcurl4", "openssh-client"]
# The driver overrides methods that are private to this release of Nova.
NOVA_DEPENDS = ["nova-compute (>= 2:31)", "nova-compute (<< 2:32)", "python3-jeepney"]


def only_package(directory: Path) -> Path:
    package, = directory.glob("*.deb")
    return package


def install(source: Path, target: Path, mode: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(mode)


def seal(build: cache.Build, name: str, version: str, architecture: str, depends: list[str],
         programs: list[Path], modules: list[Path]) -> None:
    """Makes a package of what is in debian/NAME, with its texts from lab/packaging.

    It depends on the libraries of `programs`. A module is loaded only when it is used, so the libraries that only
    `modules` need are recommended.
    """
    stanza = (LAB / f"packaging/{name}.control").read_text()
    control = build.work / "debian"
    shutil.copy(LAB / f"packaging/{name}.copyright", control / "copyright")
    (control / "control").write_text(
        f"Source: {name}\nSection: admin\nPriority: optional\nMaintainer: {changelog('Maintainer')}\n"
        "Build-Depends: debhelper-compat (= 13)\nRules-Requires-Root: no\n\n"
        f"Package: {name}\nArchitecture: {architecture}\nDepends: {', '.join(depends)}\n{stanza}")
    (control / "changelog").write_text(
        f"{name} ({version}) unstable; urgency=medium\n\n  * Built with nsev {changelog('Version')}.\n\n"
        f" -- {changelog('Maintainer')}  {changelog('Date')}\n")
    if programs:
        build.run("dpkg-shlibdeps", f"-Tdebian/{name}.substvars", "-dDepends", *programs, "-dRecommends", *modules)
    for step in "installdocs", "installchangelogs", "compress", "fixperms", "gencontrol", "md5sums":
        build.run(f"dh_{step}")
    build.run("dh_builddeb", f"--destdir={build.out}", "--", "-Zzstd")


def recipe(name: str) -> list[Word]:
    return [Path(__file__), TOP / "debian/changelog", *sorted(LAB.glob(f"packaging/{name}.*"))]


def qemu_package() -> Path:
    files = qemu.shipped()

    def make(build: cache.Build) -> None:
        root = build.work / "debian/nsev-qemu"
        install(files / qemu.PROGRAM, root / f"usr/bin/nsev-{qemu.PROGRAM}", 0o755)
        for module in (files / "modules").iterdir():
            install(module, root / qemu.MODULES / module.name, 0o644)
        build.run("strip", "--remove-section=.comment", *filter(Path.is_file, root.rglob("*")))
        # Debian's QEMU brings the option ROMs that ours loads, and nsev the AppArmor and udev rules.
        seal(build, "nsev-qemu", our_version(qemu.source_version()), "amd64",
             ["${shlibs:Depends}", "qemu-system-x86 (>= 1:10.0)", LIBVIRT_WITH_SNP, OVMF_WITH_SNP, "nsev"],
             [root / f"usr/bin/nsev-{qemu.PROGRAM}"], sorted(root.rglob("*.so")))

    return only_package(cache.artifact("qemu-package", "QEMU's package", [files, *recipe("nsev-qemu")], make))


def ovmf_package() -> Path:
    image = ovmf.amdsev()

    def make(build: cache.Build) -> None:
        # libvirt's AppArmor helper follows links, and accepts firmware only in a few directories such as QEMU's.
        share = build.work / "debian/nsev-ovmf/usr/share"
        install(image, share / "qemu/nsev" / image.name, 0o644)
        (share / "nsev").mkdir()
        (share / "nsev" / image.name).symlink_to(f"../qemu/nsev/{image.name}")
        seal(build, "nsev-ovmf", our_version(ovmf.source_version()), "all", [OVMF_WITH_SNP], [], [])

    return only_package(cache.artifact("ovmf-package", "the firmware's package", [image, *recipe("nsev-ovmf")], make))


def newer_ovmf_package() -> Path:
    """Debian 13's, as it is."""
    def make(build: cache.Build) -> None:
        debian.fetch(build, "download", "ovmf")
        shutil.move(only_package(build.work), build.out)

    version = debian.field("ovmf", "Version")
    return only_package(cache.artifact("stock-ovmf-package", "a copy of Debian 13's OVMF", [version], make))


def lab_package() -> Path:
    """It has the layout of a checkout, as far as the lab needs one, with the parts ready made."""
    made = {name: make() for name, make in parts.BUILDERS.items()}
    files = {**{str(file.relative_to(TOP)): file for file in [
                *sorted(LAB.glob("*.py")), LAB / "init/host", TOP / "tools/sandboxctl", TOP / "tools/common.sh",
                TOP / "units/org.nsev.Manager1.conf"]},
             **{f"build/{name}": machine.built_programs() / name
                for name in ("nsevctl", "nsevd", "nsev-hook", "libnsev-filter.so", "passthrough.bin")},
             "nsev-lab": LAB / "packaging/nsev-lab"}
    manual = TOP / "docs/nsev-lab.md"

    def make(build: cache.Build) -> None:
        usr = build.work / "debian/nsev-lab/usr"
        top = usr / "lib/nsev-lab"
        for name, file in files.items():
            install(file, top / name, 0o755 if os.access(file, os.X_OK) else 0o644)
        (top / "parts").mkdir()
        for name, part in made.items():
            build.run("cp", "--recursive", part, top / "parts" / name)
        build.run("resize2fs", "-f", "-M", top / "parts/root.img")
        (usr / "bin").mkdir()
        (usr / "bin/nsev-lab").symlink_to("../lib/nsev-lab/nsev-lab")
        install(manual, usr / "share/doc/nsev-lab" / manual.name, 0o644)
        (usr / "share/doc/nsev-lab/root-packages").write_text("\n".join([*images.root_packages(), ""]))
        # The other programs run inside the machine, on the libraries of its root image.
        seal(build, "nsev-lab", changelog("Version"), "amd64", LAB_DEPENDS, [top / "parts/emulator"], [])

    return only_package(cache.artifact("lab-package", "the lab's package",
                                       [*made.values(), *files.values(), manual, *recipe("nsev-lab")], make))


def nova_package() -> Path:
    modules, command = sorted(TOP.glob("nova-driver/nsev/*.py")), TOP / "nova-driver/nsev-nova-flavors"
    manual = TOP / "docs/openstack.md"

    def make(build: cache.Build) -> None:
        usr = build.work / "debian/nsev-nova/usr"
        for module in modules:
            install(module, usr / "lib/python3/dist-packages/nova/virt/nsev" / module.name, 0o644)
        install(command, usr / "bin" / command.name, 0o755)
        install(manual, usr / "share/doc/nsev-nova" / manual.name, 0o644)
        seal(build, "nsev-nova", changelog("Version"), "all", [*NOVA_DEPENDS, f"nsev (>= {changelog('Version')})"],
             [], [])

    return only_package(cache.artifact("nova-package", "the package of Nova's driver",
                                       [*modules, command, manual, *recipe("nsev-nova")], make))


def xen_package() -> Path:
    hypervisor, manual = xen.hypervisor() / "xen.efi", TOP / "docs/xen.md"

    def make(build: cache.Build) -> None:
        root = build.work / "debian/nsev-xen"
        install(hypervisor, root / "usr/lib/nsev-xen/xen.efi", 0o644)
        install(xen.IMAGE_TOOL, root / "usr/bin" / xen.IMAGE_TOOL.name, 0o755)
        install(manual, root / "usr/share/doc/nsev-xen" / manual.name, 0o644)
        # libvirt makes it only at the first definition, which is too late for nsevd to watch it.
        (root / "etc/libvirt/libxl").mkdir(parents=True)
        seal(build, "nsev-xen", our_version(xen.source_version()), "amd64",
             ["binutils", "libvirt-daemon-driver-xen", f"nsev (>= {changelog('Version')})", xen.tools_package()],
             [], [])

    return only_package(cache.artifact("xen-package", "Xen's package",
                                       [hypervisor, xen.IMAGE_TOOL, manual, *recipe("nsev-xen")], make))


def nsev_package(directory: Path) -> Path:
    """From the release's tarball, so that nothing else in the checkout gets in."""
    say("making nsev's package")
    build = cache.Build("nsev's package", directory)
    build.run("make", "-C", machine.built_programs(), "distdir", f"distdir={build.work / 'nsev'}")
    build.run("env", "DEB_BUILD_OPTIONS=nocheck noautodbgsym", "dpkg-buildpackage", "--build=binary", "--no-sign",
              "--build-profiles=nocheck", JOBS, cwd=build.work / "nsev")
    return only_package(build.work)


def tenant_package(directory: Path, built: Path, kernel: Path) -> Path:
    """`built` is the tree in which nsev's own package was made."""
    build = cache.Build("the tenant's package", directory)
    usr = build.work / "debian/nsev-tenant/usr"
    kit = usr / "share/nsev/image"
    shutil.copytree(built / "image", kit)
    for name in ("bin/nsevctl", "share/man/man1/nsevctl.1.gz", "share/bash-completion/completions/nsevctl"):
        install(built / "debian/nsev/usr" / name, usr / name, 0o755 if name.startswith("bin") else 0o644)
    install(built / "debian/build/nsev-init", kit / "nsev-init", 0o755)
    install(built / "debian/build/passthrough.bin", kit / "passthrough.bin", 0o644)
    install(ovmf.amdsev(), kit / "OVMF.amdsev.fd", 0o644)
    install(kernel, kit / "linux-image.deb", 0o644)
    install(built / "units/nsev-unlock.service", usr / "lib/systemd/user/nsev-unlock.service", 0o644)
    for page in built.glob("docs/*.md"):
        install(page, usr / "share/doc/nsev-tenant/docs" / page.name, 0o644)
    build.run("strip", kit / "nsev-init")
    seal(build, "nsev-tenant", changelog("Version"), "amd64", TENANT_DEPENDS, [usr / "bin/nsevctl"], [])
    return only_package(build.out)


def deliver(package: Path, directory: Path) -> Path:
    directory.mkdir(exist_ok=True)
    for earlier in directory.glob(f"{package.name.partition('_')[0]}_*.deb"):
        earlier.unlink()
    return Path(shutil.copy(package, directory))


def make_all(kernel_config: str, directory: Path) -> list[Path]:
    """Leaves `directory` alone until all are made."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise LabError(f"cannot write to {directory}: {error.strerror}; name another with --output") from None

    # Kept after a failure, for its log.
    scratch = cache.ROOT / "nsev-package.unfinished"
    with cache.locked("nsev-package"):
        shutil.rmtree(scratch, ignore_errors=True)
        made = [nsev_package(scratch), qemu_package(), ovmf_package(),
                *([newer_ovmf_package()] if debian.release() == "bookworm" else []),
                *kernel_packages.packages(kernel_config)]
        # Apart, so that a host can be given all that is in the directory itself.
        others = {"xen": xen_package(), "nova": nova_package(),
                  "tenant": tenant_package(scratch / "tenant", scratch / "work/nsev", made[-1]), "lab": lab_package()}
        delivered = [*(deliver(package, directory) for package in made),
                     *(deliver(package, directory / name) for name, package in others.items())]
        shutil.rmtree(scratch)
    return delivered
