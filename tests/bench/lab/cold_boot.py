# SPDX-License-Identifier: LGPL-2.1-or-later
"""Boots L0, an SNP L1 and a guest with its own key, and prints the seconds. It uses the lab that is on Python's path,
and only what the lab of release 0.2 has too."""

import tempfile
import time
from pathlib import Path

from lab.guests import l2
from lab.hosts import L0, L1

with tempfile.TemporaryDirectory() as state, L0(Path(state), "sev-snp", bare=True) as l0:
    # By now all has been built, and the emulator has just been started.
    start = time.monotonic()
    guest = l2(L1(l0), "virtualization")
    guest.create()
    guest.await_shell()
    print(time.monotonic() - start)
