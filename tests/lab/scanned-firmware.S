/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Firmware for an SEV guest that keeps using two pages at once, for code and for data, and checks what it gets. */

#define CODE 0x1000
#define DATA_BOUNDARY 0x5000
#define FPU_AREA (DATA_BOUNDARY + 0x1000 - 0x100)
#define INITIAL_CONTROL_WORD 0x37f
#define EXIT_PORT 0xf4
#define VECTORS 32
#define IN_RAM(label) (CODE + label - code)
/* In units of 65536 cycles */
#define DURATION 50000

.macro read_time
    rdtsc
    shrd $16, %edx, %eax
.endm

    .code16
code:
    read_time
    mov %eax, %esi
    fninit
round:
    /* The page of this variable has translated code too. */
    mov %ebx, IN_RAM(variable)
    mov %ebx, DATA_BOUNDARY - 2
    fxsave FPU_AREA
    jmp straddle
check:
    cmp $0x12345678, %eax
    jne wrong
    cmp %ebx, IN_RAM(variable)
    jne wrong
    cmp %ebx, DATA_BOUNDARY - 2
    jne wrong
    cmpw $INITIAL_CONTROL_WORD, FPU_AREA
    jne wrong
    inc %ebx
    read_time
    sub %esi, %eax
    cmp $DURATION, %eax
    jb round
    mov $1, %al
    jmp end
wrong:
    mov $2, %al
end:
    out %al, $EXIT_PORT
    hlt
variable:
    .long 0

    .org 0x1000 - 3
straddle:
    mov $0x12345678, %eax
    jmp check
code_end:

start:
    xor %si, %si
    mov $CODE, %di
    mov $code_end - code, %cx
    rep movsb %cs:(%si), %es:(%di)
    xor %di, %di
    mov $IN_RAM(wrong), %eax
    mov $VECTORS, %cx
    rep stosl
    ljmp $0, $CODE

    .org 0xfff0
    jmp start
    .org 0x10000
