# SPDX-License-Identifier: LGPL-2.1-or-later
"""A tenant's own computer: a Debian 13 with accounts, and of nsev only the package nsev-tenant. It needs root."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Self

from . import bootstrap, cache, debian
from .common import LAB, LabError, output

# What nsev-tenant depends on or recommends, and what adds accounts.
PACKAGES = """
    adduser ca-certificates fuse2fs libcurl4t64 libjansson4 libunistring5 libxml2 mkosi mount openssh-client qemu-utils
    uidmap
""".split()
COMMAND_SECONDS = 3600

Result = subprocess.CompletedProcess[str]


def older_libraries() -> list[Path]:
    """A package that was built on Debian 12 needs one that Debian 13 no longer has."""
    def download(build: cache.Build) -> None:
        debian.fetch(build, "download", "libunistring2")
        shutil.copytree(build.work, build.out, dirs_exist_ok=True)

    if debian.release() == "trixie":
        return []
    return list(cache.artifact("older-libraries", "a copy of a library", [], download).iterdir())


class Computer:
    """It shares this machine's network, to reach Debian's mirror and the lab's ports on the loopback interface."""

    def __init__(self, root: Path, package: Path) -> None:
        if os.getuid() != 0:
            raise LabError("only root can make a tenant's computer, which has accounts of its own; use sudo")
        self.root = root
        root.mkdir(parents=True)
        system = bootstrap.install_debian_13("tenant-system", PACKAGES)
        output("tar", "--extract", "--numeric-owner", "--xattrs", "--file", system, "--directory", root)
        self.process = subprocess.Popen(
            ["unshare", "--mount", "--pid", "--fork", "--kill-child", LAB / "system-files/enter", root],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        if not self.process.stdout or self.process.stdout.readline() != "ready\n":
            raise LabError(f"cannot enter {root}")
        self.init = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().strip()

        (root / "tmp/packages").mkdir()
        for file in package, *older_libraries():
            shutil.copy(file, root / "tmp/packages")
        self.sh("root", "dpkg --install /tmp/packages/*.deb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def command(self, user: str, script: str) -> list[str]:
        return ["nsenter", "--target", self.init, "--mount", "--pid", "setpriv", "--reuid", user, "--regid", user,
                "--init-groups", "--reset-env", "bash", "-ec", f"cd; export LANG=C.UTF-8\n{script}"]

    def sh(self, user: str, script: str, expect: int | None = 0) -> Result:
        """`expect` is the exit status that the script must have, or None for any."""
        result = subprocess.run(self.command(user, script), stdin=subprocess.DEVNULL, capture_output=True, text=True,
                                errors="replace", timeout=COMMAND_SECONDS)
        if expect not in (None, result.returncode):
            raise LabError(f"for {user}, this ended with {result.returncode}:\n{script}\n{result.stdout}\n"
                           f"{result.stderr[-8000:]}")
        return result

    def add_account(self, user: str) -> Path:
        """Returns its home, as this machine sees it."""
        self.sh("root", f"adduser --quiet --disabled-password --comment '' {user}")
        return self.root / "home" / user
