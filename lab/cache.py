# SPDX-License-Identifier: LGPL-2.1-or-later
"""Things that take long to make, kept outside the checkout under a hash of all that goes into them."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .common import LabError, Word, environment, say

ROOT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nsev/lab"
PROGRESS_SECONDS = 30
UNUSED_SECONDS = 14 * 24 * 3600


class Build:
    """One artifact in the making. What is left in `out` is kept; `work` is not."""

    def __init__(self, what: str, directory: Path) -> None:
        self.what = what
        self.out = directory / "out"
        self.work = directory / "work"
        self.log = directory / "log"
        self.started = self.reported = time.monotonic()
        self.out.mkdir(parents=True)
        self.work.mkdir()

    def run(self, *command: Word, cwd: Path | None = None) -> None:
        with self.log.open("ab") as log, subprocess.Popen(
            command, cwd=cwd or self.work, env=environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process:
            while process.poll() is None:
                try:
                    process.wait(1)
                except subprocess.TimeoutExpired:
                    self.show_progress()
        if process.returncode != 0:
            raise LabError("\n".join([*self.last_lines(30), f"making {self.what} failed; all of it is in {self.log}"]))

    def last_lines(self, count: int) -> list[str]:
        return self.log.read_text(errors="replace").splitlines()[-count:]

    def show_progress(self) -> None:
        now = time.monotonic()
        if now - self.reported >= PROGRESS_SECONDS:
            self.reported = now
            latest = re.sub(r"\s+", " ", "".join(self.last_lines(1))).strip()
            say(f"  {self.what}, {now - self.started:.0f} s: {latest[:70]}")


@contextmanager
def locked(name: str) -> Iterator[None]:
    ROOT.mkdir(parents=True, exist_ok=True)
    with (ROOT / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fingerprint(inputs: Iterable[Word]) -> str:
    """A path inside the cache stands for its content already, and any other is read."""
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, str):
            data = item.encode()
        elif item.is_relative_to(ROOT):
            data = bytes(item.relative_to(ROOT))
        else:
            data = item.read_bytes()
        digest.update(hashlib.sha256(data).digest())
    return digest.hexdigest()[:12]


def forget_unused(name: str) -> None:
    for old in ROOT.glob(f"{name}-{'[0-9a-f]' * 12}"):
        if time.time() - old.stat().st_mtime > UNUSED_SECONDS:
            shutil.rmtree(old)


def artifact(name: str, what: str, inputs: Iterable[Word], make: Callable[[Build], None]) -> Path:
    """Returns the directory that `make` filled for these inputs, calling it if it never has."""
    path = ROOT / f"{name}-{fingerprint(inputs)}"
    with locked(name):
        if not path.exists():
            say(f"making {what}")
            forget_unused(name)
            unfinished = ROOT / f"{name}.unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            build = Build(what, unfinished)
            make(build)
            build.out.rename(path)
            shutil.rmtree(unfinished)
        path.touch()
    return path
