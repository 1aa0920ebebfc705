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
    # Subdirectories, each with a series that applies on top of the one before. A patch's subject starts with its
    # part's name in brackets, so that it keeps its place through any rebase.
    parts: tuple[str, ...] = ("",)

    def patches(self, through: str | None = None) -> list[Path]:
        """`through` is the last part that is wanted."""
        parts = self.parts[:self.parts.index(through) + 1] if through else self.parts
        return [self.directory / part / line for part in parts
                for line in map(str.strip, (self.directory / part / "series").read_text().splitlines())
                if line and not line.startswith("#")]

    def apply(self, tree: Path, patches: list[Path] | None = None) -> None:
        """Brings `tree` to these patches, or all, from any others. Touches only files that differ, for make's sake."""
        patches = self.patches() if patches is None else patches
        pristine, listing = tree / PRISTINE / "files", tree / PRISTINE / "list"
        pristine.mkdir(parents=True, exist_ok=True)
        known = set(listing.read_text().split()) if listing.exists() else set()
        named = {name for patch in patches
                 for pair in re.findall(r"^diff --git a/(\S+) b/(\S+)", patch.read_text(), re.MULTILINE)
                 for name in pair}
        for name in named - known:
            synchronize(tree / name, pristine / name)
        listing.write_text("\n".join(sorted(known | named)))

        with tempfile.TemporaryDirectory() as temporary:
            patched = Path(shutil.copytree(pristine, Path(temporary) / "tree"))
            for patch in patches:
                output("patch", "--batch", "--binary", "--fuzz=0", "--no-backup-if-mismatch", "-p1", "-i", patch,
                       cwd=patched)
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
            output("git", "am", "--keep-non-patch", "--keep-cr", *self.patches(), cwd=repository)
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
            parts = self.sort_into_parts(new)
            for patch in self.patches():
                patch.unlink(missing_ok=True)
            for part, patches in parts.items():
                names = [f"{number:04}{patch.name[4:].removeprefix(part and f'-{part}')}"
                         for number, patch in enumerate(patches, 1)]
                for patch, name in zip(patches, names):
                    shutil.copy(patch, self.directory / part / name)
                (self.directory / part / "series").write_text("".join(f"{name}\n" for name in names))
        say(f"exported {len(new)} patches to {self.directory}")

    def sort_into_parts(self, patches: list[Path]) -> dict[str, list[Path]]:
        parts: dict[str, list[Path]] = {part: [] for part in self.parts}
        allowed = self.parts
        for patch in patches:
            subject = re.findall(r"^Subject: \[PATCH\] (.*)", patch.read_text(), re.MULTILINE)[0]
            part = next((part for part in allowed if not part or subject.startswith(f"[{part}] ")), None)
            if part is None:
                order = ", ".join(f"[{part}]" for part in self.parts)
                raise LabError(f"the commit '{subject}' is in no series, or out of order; with 'git rebase -i {BASE}', "
                               f"make each subject start with one of these, in this order: {order}")
            parts[part].append(patch)
            allowed = allowed[allowed.index(part):]
        return parts


def synchronize(source: Path, target: Path) -> None:
    if not source.exists():
        target.unlink(missing_ok=True)
    elif not target.exists() or target.read_bytes() != source.read_bytes():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
