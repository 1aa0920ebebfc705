/* SPDX-License-Identifier: LGPL-2.1-or-later */

ENTRY(entry)

SECTIONS {
    . = 0;
    image_start = .;

    .text : { KEEP(*(.head)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    /* The zeroes are in the file, as other CPUs read the mailbox before the boot CPU could clear it. */
    .data : { *(.data .data.*) *(.bss .bss.*) }

    image_end = .;

    .rela.dyn : { *(.rela.*) }
}

ASSERT(entry == 8, "QEMU starts the CPUs right after the signature")
ASSERT(image_end <= 256K, "QEMU takes an image of at most 256 KiB")
ASSERT(SIZEOF(.rela.dyn) == 0, "nothing relocates the image, so static data cannot hold an address")
