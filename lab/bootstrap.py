# SPDX-License-Identifier: LGPL-2.1-or-later
"""Installs Debian into a tarball, changes such a system, and makes a file system of it. None of that needs root."""

import shlex
from pathlib import Path

from . import cache, debian
from .common import Word

# Even for root: the packages' scripts must not see this machine's processes and mounts.
MMDEBSTRAP = ["mmdebstrap", "--mode=unshare"]
SYSTEM = "system.tar"


def upload(when: str, source: Path, target: str) -> list[str]:
    return [f'--{when}-hook=mkdir -p "$1"{shlex.quote(str(Path(target).parent))}',
            f"--{when}-hook=upload {shlex.quote(str(source))} {shlex.quote(target)}"]


def install(name: str, suite: str, sources: str, packages: list[str], versions: list[str], *options: str) -> Path:
    """A system in which every package's scripts have run. It is made again when `versions` change."""
    def make(build: cache.Build) -> None:
        (build.work / "lab.sources").write_text(sources)
        # Only root could unpack /dev again.
        build.run(*MMDEBSTRAP, "--skip=output/dev", "--variant=essential", f"--include={','.join(packages)}",
                  *(f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("locale", "man")),
                  *options, suite, build.out / SYSTEM, build.work / "lab.sources")

    inputs = [suite, *packages, *versions, *options]
    return cache.artifact(name, f"an installed Debian {suite}", inputs, make) / SYSTEM


def debian_13_sources() -> str:
    """Whichever release this machine has."""
    return (f"Types: deb\nURIs: {debian.mirror(debian.release())}\nSuites: trixie\nComponents: main\n"
            f"Signed-By: {debian.KEYRING}\n")


def debian_13_records(packages: list[str]) -> str:
    """They change when Debian updates one of the packages."""
    return debian.ask("apt-cache", "show", *(f"{package}/trixie" for package in packages))


def install_debian_13(name: str, packages: list[str], *options: str) -> Path:
    return install(name, "trixie", debian_13_sources(), packages, [debian_13_records(packages)], *options)


def customize(build: cache.Build, system: Path, files: dict[str, Path], script: str, *results: str) -> None:
    """Puts `files` in a copy of `system`, and runs `script` there with no mirror to ask.

    The copy is left in the build's `work`, and the files named by `results` are fetched into its `out`.
    """
    hooks = [word for target, source in files.items() for word in upload("customize", source, target)]
    hooks.append(f'--customize-hook=chroot "$1" bash -euo pipefail -c {shlex.quote(script)}')
    hooks += [f"--customize-hook=copy-out {shlex.quote(path)} {shlex.quote(str(build.out))}" for path in results]
    # It takes its sources from standard input, which has none.
    build.run(*MMDEBSTRAP, "--variant=custom", "--skip=update", f"--setup-hook=tar-in {shlex.quote(str(system))} /",
              '--setup-hook=mkdir "$1"/dev', *hooks, "", SYSTEM, "-")


def make_ext4(build: cache.Build, disk: Path, size_mib: int, *options: Word) -> None:
    """Of the system that customize() has left."""
    build.run("fakeroot", "sh", "-ec", f'mkdir root; tar -xf {SYSTEM} -C root; mke2fs -q -t ext4 -d root "$@"', "sh",
              *options, disk, f"{size_mib}M")
