# SPDX-License-Identifier: LGPL-2.1-or-later
"""The Debian packages that make a host an L0 or an L1."""

import shutil
import tempfile
from pathlib import Path

from . import cache, debian, kernel_packages, machine, ovmf, qemu
from .changelog import changelog, our_version
from .common import JOBS, LAB, TOP, LabError, Word, say

# Older ones give /dev/sev to no SNP guest, unless cgroup_device_acl gives it to every guest.
LIBVIRT_WITH_SNP = "libvirt-daemon-driver-qemu (>= 10.5)"
# Debian 12's cannot boot an SNP guest.
OVMF_WITH_SNP = f"ovmf (>= {ovmf.WITH_SNP})"


def only_package(directory: Path) -> Path:
    package, = directory.glob("*.deb")
    return package


def install(source: Path, target: Path, mode: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(mode)


def seal(build: cache.Build, name: str, version: str, architecture: str, depends: list[str]) -> None:
    """Makes a package of what is in debian/NAME, with its texts from lab/packaging.

    A module is loaded only when it is used, so the libraries that only modules need are recommended.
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
    modules = [f"-e{module}" for module in sorted((control / name).rglob("*.so"))]
    build.run("dh_shlibdeps", "--exclude=.so", "--", "-dRecommends", *modules, "-dDepends")
    for step in "installdocs", "installchangelogs", "compress", "fixperms", "gencontrol", "md5sums":
        build.run(f"dh_{step}")
    build.run("dh_builddeb", f"--destdir={build.out}")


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
             ["${shlibs:Depends}", "qemu-system-x86 (>= 1:10.0)", LIBVIRT_WITH_SNP, OVMF_WITH_SNP, "nsev"])

    return only_package(cache.artifact("qemu-package", "QEMU's package", [files, *recipe("nsev-qemu")], make))


def ovmf_package() -> Path:
    image = ovmf.amdsev()

    def make(build: cache.Build) -> None:
        # libvirt's AppArmor helper follows links, and accepts firmware only in a few directories such as QEMU's.
        share = build.work / "debian/nsev-ovmf/usr/share"
        install(image, share / "qemu/nsev" / image.name, 0o644)
        (share / "nsev").mkdir()
        (share / "nsev" / image.name).symlink_to(f"../qemu/nsev/{image.name}")
        seal(build, "nsev-ovmf", our_version(ovmf.source_version()), "all", [OVMF_WITH_SNP])

    return only_package(cache.artifact("ovmf-package", "the firmware's package", [image, *recipe("nsev-ovmf")], make))


def newer_ovmf_package() -> Path:
    """Debian 13's, as it is."""
    def make(build: cache.Build) -> None:
        debian.fetch(build, "download", "ovmf")
        shutil.move(only_package(build.work), build.out)

    version = debian.field("ovmf", "Version")
    return only_package(cache.artifact("stock-ovmf-package", "a copy of Debian 13's OVMF", [version], make))


def nsev_package(directory: Path) -> Path:
    """From the release's tarball, so that nothing else in the checkout gets in."""
    say("making nsev's package")
    build = cache.Build("nsev's package", directory)
    build.run("make", "-C", machine.built_programs(), "distdir", f"distdir={build.work / 'nsev'}")
    build.run("env", "DEB_BUILD_OPTIONS=nocheck noautodbgsym", "dpkg-buildpackage", "--build=binary", "--no-sign",
              "--build-profiles=nocheck", JOBS, cwd=build.work / "nsev")
    return only_package(build.work)


def deliver(package: Path, directory: Path) -> Path:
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
        delivered = [deliver(package, directory) for package in made]
        shutil.rmtree(scratch)
    return delivered
