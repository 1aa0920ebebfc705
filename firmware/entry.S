/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * Every CPU starts here at once, in long mode, with no stack. RDI is the C-bit's mask, RSI the APIC id, RBX the
 * secret that seals a GHCB, and RDX has the flags below. docs/firmware.md has the whole contract.
 */

#define FLAG_ENCRYPTED_STATE 1
#define FLAG_BOOT_CPU 2

#define MAILBOX_WAKE_UP 1
#define MAILBOX_VECTOR 8

#define STACK_SIZE 16384

    .section .head, "ax"
    .ascii "SEVPASS1"

    .globl entry
entry:
    test $FLAG_BOOT_CPU, %dl
    jz wait_for_mailbox

    lea stack_end(%rip), %rsp
    lea gdt(%rip), %rax
    mov %rax, gdt_base(%rip)
    lgdt gdt_limit(%rip)

    mov %edx, %esi
    and $FLAG_ENCRYPTED_STATE, %esi
    mov %rbx, %rdx
    call firmware_main

/*
 * Linux follows each command with KVM_HC_KICK_CPU, which ends a HLT even with interrupts off, or the next HLT
 * if it comes early. The command and the APIC id are read in one load: with two, a CPU could pair its own id
 * with the command to the CPU before it.
 */
wait_for_mailbox:
    shl $32, %rsi
    or $MAILBOX_WAKE_UP, %rsi
1:  cmp wakeup_mailbox(%rip), %rsi
    je 2f
    hlt
    jmp 1b

2:  mov paging_root(%rip), %rax
    mov %rax, %cr3
    mov wakeup_mailbox + MAILBOX_VECTOR(%rip), %rax
    movw $0, wakeup_mailbox(%rip)
    jmp *%rax

/* Linux's boot protocol asks for a GDT that matches the selectors, which QEMU has already loaded. */
    .data
    .balign 8
gdt:
    .quad 0, 0
    .quad 0x00af9b000000ffff
    .quad 0x00cf93000000ffff
gdt_limit:
    .word gdt_limit - gdt - 1
gdt_base:
    .quad 0

    .bss
    .balign 4096
    .globl wakeup_mailbox
wakeup_mailbox:
    .skip 4096

    .skip STACK_SIZE
stack_end:

    .section .note.GNU-stack, "", @progbits
