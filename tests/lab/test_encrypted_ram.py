# SPDX-License-Identifier: LGPL-2.1-or-later
"""The emulator converts a page in place for whichever key uses it next. No CPU may see it under another's key."""

import shlex

from bare_guests import assemble
from harness import run
from lab import encryption
from lab.hosts import L0

# QEMU's status once the guest has written 1 to isa-debug-exit.
ALL_WAS_RIGHT = 3
SCANNER = """#include <sys/mman.h>
int main(void) {
    volatile char *ram = mmap(0, 0x8000, PROT_READ, MAP_SHARED, 0, 0);
    for (unsigned page = 0;; page++) ram[page % 8 * 4096];
}"""


def test_a_guest_runs_rightly_while_another_cpu_reads_its_pages(tmp_path):
    assemble("scanned-firmware.S", tmp_path / "firmware.bin")
    run("gcc", "-static", "-x", "c", "-o", tmp_path / "scan", "-", stdin=SCANNER)

    with L0(tmp_path, "sev", bare=True, seconds=300) as l0:
        l0.sh("truncate --size 2M /run/ram; taskset 2 /lab/scan </run/ram &")
        l0.sh(f"""taskset 1 qemu-system-x86_64 -nodefaults -display none -no-reboot -accel kvm -cpu host -m 2 \\
            -object memory-backend-file,id=ram,size=2M,mem-path=/run/ram,share=on -machine q35,memory-backend=ram \\
            -bios /lab/firmware.bin -device isa-debug-exit,iobase=0xf4 {shlex.join(encryption.own_key("sev"))}""",
              expect=ALL_WAS_RIGHT)
        assert l0.complaints() == ""
