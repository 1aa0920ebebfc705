# SPDX-License-Identifier: LGPL-2.1-or-later
"""Puts one question to both nsevctl and Debian 13's go-sev-guest."""

import json
import os
import re
import shutil
import time
from base64 import b64encode
from pathlib import Path

from evidence import der, pem, tenant
from harness import run

GOPATH = Path("/usr/share/gocode")
LIBRARY = "src/github.com/google/go-sev-guest"

# Where a byte is changed in turn: one in each field that is signed, and in each half of the signature.
OFFSETS = [0x4, 0x8, 0x10, 0x20, 0x30, 0x34, 0x38, 0x40, 0x48, 0x50, 0x90, 0xc0, 0xe0, 0x110, 0x140, 0x160, 0x180,
           0x1a0, 0x1e0, 0x1e8, 0x1f0, 0x29f, 0x2a0, 0x2e8]


def altered(report):
    return [report[:at] + bytes([report[at] ^ 1]) + report[at + 1:] for at in OFFSETS]


class Verifiers:
    def __init__(self, directory):
        self.directory, self.program = directory, directory / "second-opinion"
        # Debian's package lacks the files with the built-in roots. We always name a root, so they may be empty.
        trust = shutil.copytree(GOPATH / LIBRARY, directory / LIBRARY) / "verify/trust"
        for name in re.findall(r"go:embed (\S+)", (trust / "trust.go").read_text()):
            (trust / name).touch()
        run("go", "build", "-o", self.program, Path(__file__).with_name("second-opinion.go"), timeout=900,
            env={**os.environ, "GO111MODULE": "off", "GOPATH": f"{directory}:{GOPATH}"})

    def accept(self, report, vcek, intermediate, root, *, measurement, data, snp=0, id_key=None, at=None,
               amd_product=""):
        """Their verdict, which must be the same. The VCEK is DER, and the two above it are objects."""
        at, data = at or int(time.time()), data.ljust(64, b"\0")
        for name, contents in {"report": report, "vcek": vcek, "root": pem(intermediate, root)}.items():
            (self.directory / name).write_bytes(contents)
        ours = tenant(self.directory, "verify", "report", "--cert=vcek", "--root=root", "--skip=revocation", "--at", at,
                      "--measurement", measurement.hex(), "--report-data", data.hex(), f"--min-tcb=milan:snp={snp}",
                      f"--min-tcb=genoa:snp={snp}", *(["--id-key", id_key.hex()] if id_key else []), expect=None)

        demands = {"GuestPolicy": {"SMT": True}, "Measurement": measurement, "ReportData": data, "VMPL": 0,
                   "MinimumTCB": {"SnpSpl": snp}, "MinimumLaunchTCB": {"SnpSpl": snp}, "RequireIDBlock": bool(id_key),
                   "TrustedIDKeyHashes": [id_key] if id_key else [], "PermitProvisionalFirmware": True}
        question = {"Report": report, "Vcek": vcek, "Chain": der(intermediate) + der(root), "At": at,
                    "AmdProduct": amd_product, "Demands": demands}
        theirs = run(self.program, stdin=json.dumps(question, default=lambda raw: b64encode(raw).decode()), expect=None)
        assert ours.returncode == theirs.returncode in (0, 5), (ours.stderr, theirs.stdout, theirs.stderr)
        return ours.returncode == 0
