# SPDX-License-Identifier: LGPL-2.1-or-later
"""What the build leaves for editors."""

import json
from pathlib import Path

from harness import BIN, TOP, run


def test_compile_commands_has_a_working_command_for_every_source():
    entries = {Path(entry["file"]).resolve(): entry
               for entry in json.loads((BIN / "compile_commands.json").read_text())}
    assert {source for folder in ("cli", "daemon", "firmware", "lib", "libvirt-hooks", "policy")
            for source in (TOP / folder).rglob("*.c")} <= entries.keys()
    for source in "cli/nsevctl.c", "firmware/main.c":
        entry = entries[TOP / source]
        run(*entry["arguments"], "-fsyntax-only", cwd=entry["directory"])
