# SPDX-License-Identifier: LGPL-2.1-or-later
"""Paths, messages and running commands."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
LAB = TOP / "lab"
VARIANTS = ("sev", "sev-es", "sev-snp")
HYPERVISORS = ("kvm", "xen")
JOBS = f"-j{len(os.sched_getaffinity(0))}"

Word = str | Path


class LabError(Exception):
    """Something that the user is told of in a message, with no traceback."""


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def environment() -> dict[str, str]:
    """Debian's own Python and tools come first, whatever else is on the user's PATH."""
    return {**os.environ, "PATH": "/usr/bin:/usr/sbin:/bin:/sbin", "LC_ALL": "C.UTF-8"}


def output(*command: Word, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """Runs a short command, and returns what it printed."""
    result = subprocess.run(command, cwd=cwd, env=env or environment(), stdin=subprocess.DEVNULL, capture_output=True,
                            text=True)
    if result.returncode != 0:
        raise LabError(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}".rstrip())
    return result.stdout


def wait_until(check: Callable[[], object], seconds: float, pause: float = 0.1) -> bool:
    """Says whether `check` returned something true in time."""
    deadline = time.monotonic() + seconds
    while not check():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


def unpack_source(tarball: Path, tree: Path) -> None:
    """`tree` does not exist yet, and becomes the tarball's top directory."""
    tree.mkdir(parents=True)
    output("tar", "-x", "--strip-components=1", "--no-same-owner", "-f", tarball, "-C", tree)
