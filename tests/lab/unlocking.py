# SPDX-License-Identifier: LGPL-2.1-or-later
"""The side of examples/unlock that has the disk's key: an L2's tenant, or an L1's owner."""

import json
import os

from harness import BIN, TOP, run
from lab_harness import trust_in_reports

EXAMPLE = TOP / "examples/unlock"
READY = "Waiting for the disk's key"


class KeyHolder:
    """The example's scripts, in a directory that the machine cannot see."""

    def __init__(self, home, **variables):
        self.home, self.variables = home, variables

    def run(self, script, *arguments, **options):
        return run(EXAMPLE / script, *arguments, cwd=self.home,
                   env={**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", **self.variables}, **options)

    def challenge(self):
        return self.run("tenant", "challenge").stdout

    def release(self, evidence, expect=0):
        return self.run("tenant", "release", "--json", *trust_in_reports(), stdin=evidence, expect=expect)

    def objections(self, evidence):
        """The checks for which the key is withheld."""
        result = self.release(evidence, expect=5)
        assert result.stdout == ""
        verdict, _ = json.JSONDecoder().raw_decode(result.stderr[result.stderr.index("{"):])
        return [check["name"] for check in verdict["checks"] if check["result"] == "failed"]
