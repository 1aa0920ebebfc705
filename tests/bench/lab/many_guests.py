# SPDX-License-Identifier: LGPL-2.1-or-later
"""Prints the rows of ./dev bench lab-many-guests."""

import tempfile
from pathlib import Path

from lab.crowd import room_for

SIZES = (1, 4, 16)

with tempfile.TemporaryDirectory() as state, room_for(max(SIZES), "sev-snp", Path(state)) as crowd:
    alone, *others = levels = [crowd.measure(size) for size in SIZES]
    leftovers = crowd.leftovers()

for level in others:
    print(f"A guest's life among {level.size}, against alone\texits\t{level.exits.total()}\t{alone.exits.total()}\t"
          + ("1.25x at most" if level.size == max(SIZES) else "-"))
for part in alone.exits:
    print(f"Its {part} among {max(SIZES)}, against alone\texits\t{levels[-1].exits[part]}\t{alone.exits[part]}\t-")
for level in levels:
    for host, queue in level.queues.items():
        print(f"With {level.size}: Secure Processor commands that waited in {host}, against all\tcommands\t"
              f"{queue['waits']}\t{queue['commands']}\t-")
    print(f"With {level.size}: real ASIDs in use\tASIDs\t{level.asids}\t-\t-")
    print(f"With {level.size}: the real RMP's pages under them\tpages\t{level.rmp_pages}\t-\t-")
print(f"Left afterwards, of ASIDs, RMP pages, VMs and nsevd's pools\titems\t{sum(leftovers.values())}\t-\tunder 1")
