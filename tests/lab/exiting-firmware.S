/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Firmware for an unencrypted guest that writes to one page, and from then on only exits. */

    .code16
    .org 0xfff0
    push %ax
again:
    cpuid
    jmp again
    .org 0x10000
