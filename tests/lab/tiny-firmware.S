/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Firmware for an ES or SNP passthrough guest that does one thing. BEHAVIOUR is the label at which it starts. */

#define MSR_GHCB 0xc0010130
#define GHCB_SEAL 0xff0
#define GHCB_OWNER 0xff8
#define TERMINATE_WITH_SET_1_CODE_2 0x21100
#define INTERRUPT_GATE 0x8e000010
#define VECTOR 4
#define GENERAL_PROTECTION 13
#define IDT_SIZE (16 * (GENERAL_PROTECTION + 1))
#define MIB (1 << 20)

start:
    .ascii "SEVPASS1"
    jmp BEHAVIOUR

spin:
    jmp spin

/* With no IDT, this is a triple fault. */
crash:
    ud2

.macro set_gate vector, handler
    lea \handler(%rip), %rax
    mov %ax, idt + 16 * \vector(%rip)
    movl $INTERRUPT_GATE, idt + 16 * \vector + 2(%rip)
    shr $16, %rax
    mov %rax, idt + 16 * \vector + 6(%rip)
.endm

.macro load_table instruction, table, size
    lea \table(%rip), %rax
    movw $\size - 1, table_pointer(%rip)
    mov %rax, table_pointer + 2(%rip)
    \instruction table_pointer(%rip)
.endm

/* Each stack is in a page that nothing has touched, so a nested page fault cuts each delivery short. */
interrupt:
    set_gate 3, interrupt_again
    set_gate VECTOR, terminate
    load_table lgdt, gdt, 32
    load_table lidt, idt, IDT_SIZE
    lea start - 4 * MIB(%rip), %rsp
    int3
    ud2
interrupt_again:
    lea start - 8 * MIB(%rip), %rsp
    int $VECTOR
    ud2

/* Asks to be terminated only if it may not rescind a page. */
rescind:
    set_gate GENERAL_PROTECTION, terminate
    load_table lgdt, gdt, 32
    load_table lidt, idt, IDT_SIZE
    lea start - 4 * MIB(%rip), %rsp
    lea start - 8 * MIB(%rip), %rax
    xor %ecx, %ecx
    xor %edx, %edx
    pvalidate
    ud2

/* Each seals a request, and asks to be terminated once that has been answered. This is vCPU 0. */
request_of_vcpu_1:
    movw $1, start - 4 * MIB + GHCB_OWNER(%rip)
request_of_vcpu_0:
    lea start - 4 * MIB(%rip), %rax
    xor %rax, %rbx
    mov %rbx, GHCB_SEAL(%rax)
    mov %rax, %rdx
    shr $32, %rdx
    mov $MSR_GHCB, %ecx
    wrmsr
    rep; vmmcall

terminate:
    mov $MSR_GHCB, %ecx
    mov $TERMINATE_WITH_SET_1_CODE_2, %eax
    xor %edx, %edx
    wrmsr
    rep; vmmcall
    hlt

    .balign 4096
gdt:
    .quad 0, 0, 0x00af9b000000ffff, 0x00cf93000000ffff
idt:
    .skip IDT_SIZE
table_pointer:
    .skip 10
    .balign 4096
