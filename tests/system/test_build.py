# SPDX-License-Identifier: LGPL-2.1-or-later
"""What the build leaves for editors and packagers."""

import json
from pathlib import Path

import pytest

from harness import BIN, TOP, run


def test_compile_commands_has_a_working_command_for_every_source():
    entries = {Path(entry["file"]).resolve(): entry
               for entry in json.loads((BIN / "compile_commands.json").read_text())}
    assert {source for folder in ("cli", "daemon", "firmware", "lib", "libvirt-hooks", "policy")
            for source in (TOP / folder).rglob("*.c")} <= entries.keys()
    for source in "cli/nsevctl.c", "firmware/main.c":
        entry = entries[TOP / source]
        run(*entry["arguments"], "-fsyntax-only", cwd=entry["directory"])


@pytest.mark.skipif(not (TOP / ".git").exists(), reason="only a clone knows which files belong")
def test_the_tarball_has_every_file(tmp_path):
    run("make", "-C", BIN, "distdir", f"distdir={tmp_path}/nsev")
    tracked = run("git", "-C", TOP, "ls-files", "-z").stdout.split("\0")[:-1]
    assert [name for name in tracked if not (tmp_path / "nsev" / name).exists() and ".git" not in name] == []
