# SPDX-License-Identifier: LGPL-2.1-or-later
"""Builds the EFI programs that tests give to firmware."""

from pathlib import Path

from harness import run

APPLICATION, DRIVER = 10, 11
# QEMU takes up to 128 KiB of a kernel to be its setup code.
KERNEL_SIZE = 135_531


def build(source, file, *flags, subsystem=APPLICATION):
    file.parent.mkdir(parents=True, exist_ok=True)
    run("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-fpie", "-mno-red-zone", "-mgeneral-regs-only",
        "-fno-ident", "-fno-stack-protector", "-fno-asynchronous-unwind-tables", *flags, "-c", "-o", f"{file}.o",
        Path(__file__).parent / source)
    run("ld", "-m", "i386pep", "--subsystem", subsystem, "--entry", "efi_main", "--strip-all", "-o", file, f"{file}.o")
    return file.read_bytes()


def build_kernel(source, file, *flags):
    """One that QEMU's -kernel takes."""
    file.write_bytes(build(source, file, *flags).ljust(KERNEL_SIZE, b"\0"))
