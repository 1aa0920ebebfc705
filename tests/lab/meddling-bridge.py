#!/usr/bin/python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""A dishonest host's systemd-stdio-bridge. /run/meddle names what it changes, always to text of the same length."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

CHANGES = {
    # To the tenant, a report for another challenge is an old one.
    "challenge": (rb'(?<="challenge":")[0-9a-f]{64}', b"0" * 64),
    "key": (rb'(?<=\\"key\\":\\")[0-9a-f]{64}', b"09" + b"0" * 62),
    "host-key": (rb"(?<=AAAAC3NzaC1lZDI1NTE5AAAAI)[A-Za-z0-9+/]{43}", b"A" * 43),
}


def relay(source, target):
    pattern, replacement = CHANGES[Path("/run/meddle").read_text().strip()]
    while data := os.read(source, 1 << 20):
        target.write(re.sub(pattern, replacement, data))
        target.flush()
    target.close()


bridge = subprocess.Popen(["/usr/bin/systemd-stdio-bridge", *sys.argv[1:]], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE)
threading.Thread(target=relay, args=(0, bridge.stdin), daemon=True).start()
relay(bridge.stdout.fileno(), sys.stdout.buffer)
