# SPDX-License-Identifier: LGPL-2.1-or-later
"""A patch series: applying it to a source tree, and turning it into git commits and back."""

import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .common import LabError, output, say

BASE = "upstream"
PRISTINE = ".nsev-pristine"


@dataclass
class Series:
    directory: Path
    # Unpacks the upstream source into a directory that does not exist yet.
    unpack: Callable[[Path], None]

    def patches(self) -> list[Path]:
        lines = (line.strip() for line in (self.directory / "series").read_text().splitlines())
        return [self.directory / line for line in lines if line and not line.startswith("#")]

    def apply(self, tree: Path) -> None:
        """Brings `tree` to this series from any earlier one, touching only files that differ, for make's sake."""
        pristine, listing = tree / PRISTINE / "files", tree / PRISTINE / "list"
        pristine.mkdir(parents=True, exist_ok=True)
        known = set(listing.read_text().split()) if listing.exists() else set()
        named = {name for patch in self.patches()
                 for pair in re.findall(r"^diff --git a/(\S+) b/(\S+)", patch.read_text(), re.MULTILINE)
                 for name in pair}
        for name in named - known:
            synchronize(tree / name, pristine / name)
        listing.write_text("\n".join(sorted(known | named)))

        with tempfile.TemporaryDirectory() as temporary:
            patched = Path(shutil.copytree(pristine, Path(temporary) / "tree"))
            for patch in self.patches():
                output("patch", "--batch", "--fuzz=0", "--no-backup-if-mismatch", "-p1", "-i", patch, cwd=patched)
            for name in known | named:
                synchronize(patched / name, tree / name)

    def edit(self, repository: Path) -> None:
        if repository.exists():
            raise LabError(f"{repository} exists already; name a new directory")
        self.unpack(repository)
        # Debian's .gitignore for Linux ignores every new file, which would then be missing from the series.
        (repository / ".gitignore").unlink(missing_ok=True)
        for command in (["init", "--quiet", "--initial-branch", BASE], ["add", "--all", "--force"],
                        ["commit", "--quiet", "--message", "Import the upstream source"],
                        ["switch", "--quiet", "--create", "nsev"]):
            output("git", *command, cwd=repository)
        if self.patches():
            output("git", "am", *self.patches(), cwd=repository)
        say(f"the series is branch nsev in {repository}, on top of branch {BASE}")

    def export(self, repository: Path) -> None:
        if not (repository / ".git").exists():
            raise LabError(f"{repository} is not a git repository; make one with './dev series edit'")
        if output("git", "status", "--porcelain", "--untracked-files=no", cwd=repository):
            raise LabError(f"{repository} has changes that are not committed; commit or stash them")

        with tempfile.TemporaryDirectory() as temporary:
            output("git", "format-patch", "--zero-commit", "--no-signature", "--no-numbered", "--abbrev=12",
                   "--output-directory", temporary, f"{BASE}..HEAD", cwd=repository)
            new = sorted(Path(temporary).iterdir())
            for patch in self.patches():
                patch.unlink(missing_ok=True)
            for patch in new:
                shutil.copy(patch, self.directory)
        (self.directory / "series").write_text("".join(f"{patch.name}\n" for patch in new))
        say(f"exported {len(new)} patches to {self.directory}")


def synchronize(source: Path, target: Path) -> None:
    if not source.exists():
        target.unlink(missing_ok=True)
    elif not target.exists() or target.read_bytes() != source.read_bytes():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
