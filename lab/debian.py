# SPDX-License-Identifier: LGPL-2.1-or-later
"""Debian's packages and sources, through an apt of our own that needs no root and installs nothing."""

import functools
import platform
import re
import shutil
import time
from pathlib import Path

from . import cache
from .common import LabError, Word, output, say

STATE = cache.ROOT / "apt"
LISTS_SECONDS = 7 * 24 * 3600
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

# On Debian 12, libvirt and QEMU come from backports, as they do on the host. OVMF comes from Debian 13, since
# 12's touches the APIC through a private mapping, and KVM stops an SNP guest that does.
BOOKWORM_PINS = [("src:libvirt src:qemu src:seabios", "bookworm-backports", 500), ("src:edk2", "trixie", 500),
                 ("*", "trixie", -1)]

# The sources of QEMU and edk2 are Debian 13's on either release.
SUITES = {"trixie": {"trixie": "deb deb-src", "trixie-security": "deb deb-src"},
          "bookworm": {"bookworm": "deb", "bookworm-security": "deb", "bookworm-backports": "deb",
                       "trixie": "deb deb-src", "trixie-security": "deb-src"}}


def release() -> str:
    """The machine runs programs that were built on the host, so it has the host's release."""
    codename = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
    if codename not in ("bookworm", "trixie"):
        raise LabError("the lab is built from Debian's packages, and needs Debian 12 or 13; use a container of either")
    return codename


def mirror(suite: str) -> str:
    found = output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", f"Release: {suite}").split()
    if not found:
        raise LabError(f"apt knows no mirror for {suite}; add it to apt's sources, and run 'apt-get update' as root")
    return found[0]


def write_sources() -> None:
    main, security = mirror(release()), mirror(f"{release()}-security")
    old = release() == "bookworm"
    entries = [(types, security if suite.endswith("-security") else main, suite)
               for suite, types in SUITES[release()].items()]
    (STATE / "sources/lab.sources").write_text("".join(
        f"Types: {types}\nURIs: {uri}\nSuites: {suite}\nComponents: main\nSigned-By: {KEYRING}\n\n"
        for types, uri, suite in entries))
    (STATE / "preferences").write_text("".join(
        f"Package: {packages}\nPin: release n={suite}\nPin-Priority: {priority}\n\n"
        for packages, suite, priority in BOOKWORM_PINS if old))


@functools.cache
def options() -> list[str]:
    """Sets our apt up, and fetches its lists if they are old."""
    settings = {"Dir::Etc::SourceList": "/dev/null", "Dir::Etc::SourceParts": STATE / "sources",
                "Dir::Etc::Preferences": STATE / "preferences", "Dir::Etc::PreferencesParts": STATE / "none",
                "Dir::State::Lists": STATE / "lists", "Dir::State::Status": "/dev/null", "Dir::Cache": STATE,
                "Dir::Cache::pkgcache": "pkgcache.bin", "Dir::Cache::srcpkgcache": "srcpkgcache.bin",
                "APT::Install-Recommends": "false", "Debug::NoLocking": "true", "Acquire::Retries": "3"}
    words = [word for name, value in settings.items() for word in ("-o", f"{name}={value}")]

    with cache.locked("apt"):
        stamp, suites = STATE / "updated", str(SUITES[release()])
        if not stamp.exists() or stamp.read_text() != suites or time.time() - stamp.stat().st_mtime > LISTS_SECONDS:
            say("fetching Debian's package lists")
            shutil.rmtree(STATE / "answers", ignore_errors=True)
            for directory in "answers", "sources", "none", "lists/partial", "archives/partial":
                (STATE / directory).mkdir(parents=True, exist_ok=True)
            write_sources()
            output("apt-get", *words, "update")
            stamp.write_text(suites)
    return words


def fetch(build: cache.Build, *arguments: Word) -> None:
    try:
        build.run("apt-get", *options(), "--yes", *arguments)
    except LabError as error:
        # Most likely a security update has replaced the version that the lists name.
        (STATE / "updated").unlink()
        raise LabError(f"{error}\nThe package lists may be out of date, and the next run fetches new ones.") from None


def ask(program: str, *arguments: str) -> str:
    """apt takes seconds over each question, and its answers change only with its lists."""
    words = options()
    answer = STATE / "answers" / cache.fingerprint([program, *arguments])
    with cache.locked("apt"):
        if not answer.exists():
            answer.write_text(output(program, *words, *arguments))
        return answer.read_text()


def field(package: str, name: str) -> str:
    record = ask("apt-cache", "--no-all-versions", "show", package)
    return str(re.findall(rf"^{name}: (.*)", record, re.MULTILINE)[0])


def source_version(package: str) -> str:
    """The newest of a source package, without its epoch."""
    files = ask("apt-get", "source", "--only-source", "--print-uris", package)
    return str(re.findall(rf" {package}_(\S+)\.dsc ", files)[0])


def unpack_patched(package: str, tree: Path) -> None:
    """The newest source of a package, with Debian's patches applied."""
    def download(build: cache.Build) -> None:
        fetch(build, "source", "--download-only", "--only-source", package)
        shutil.copytree(build.work, build.out, dirs_exist_ok=True)

    version = source_version(package)
    source = cache.artifact(f"{package}-source", f"a copy of the source of {package}", [version], download)
    tree.parent.mkdir(parents=True, exist_ok=True)
    # apt has checked the files against the archive's signature.
    output("dpkg-source", "--extract", "--no-check", "--no-copy", source / f"{package}_{version}.dsc", tree)
    shutil.rmtree(tree / ".pc")


def closure(packages: list[str], suite: str | None = None) -> list[str]:
    """NAME=VERSION for the packages and all that they depend on, from `suite` wherever it has them."""
    target = ["--target-release", suite] if suite and suite != release() else []
    plan = ask("apt-get", "--simulate", *target, "install", *packages)
    return sorted(f"{name}={version}" for name, version in re.findall(r"^Inst (\S+) \((\S+)", plan, re.MULTILINE))


def unpack(build: cache.Build, packages: list[str], root: Path) -> None:
    """Unpacks just these packages into `root`, and runs none of their scripts."""
    fetch(build, "download", *packages)
    for name in "bin", "sbin", "lib", "lib64":
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    build.run("bash", "-eo", "pipefail", "-c", """for package in *.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --no-same-owner -C "$0"
        rm "$package"
    done""", root)
