/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* An EFI program that runs tiny SVM guests, and tells the serial port what the CPU made of each. */

#include <cpuid.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GIB (UINT64_C(1) << 30)
#define PAGE __attribute__((aligned(4096)))
#define COM1 0x3f8
#define DEBUG_EXIT 0xf4

#define MSR_APIC_BASE 0x1b
#define MSR_X2APIC_TIMER 0x839
#define MSR_EFER 0xc0000080
#define MSR_STAR 0xc0000081
#define MSR_TSC_RATIO 0xc0000104
#define MSR_HOST_SAVE_AREA 0xc0010117
#define EFER_LONG_MODE 0x500
#define EFER_SVME 0x1000
#define CR0_PROTECTED 0x11
#define CR0_AM (1U << 18)
#define CR0_PAGING (1U << 31)
#define CR4_PAE 0x20
#define CR4_SMEP (1U << 20)
#define FLAGS_AC (1U << 18)

#define PTE_WRITABLE 3
#define PTE_USER 4
#define PTE_LARGE 0x80
#define PTE_GLOBAL 0x100

#define INTERCEPT_NMI (UINT64_C(1) << 1)
#define INTERCEPT_SELECTIVE_CR0 (UINT64_C(1) << 5)
#define INTERCEPT_VMRUN_AND_VMMCALL (UINT64_C(3) << 32)
#define INTERCEPT_SKINIT (UINT64_C(1) << 38)
#define EXIT_VMMCALL 0x81
#define V_LBR 1
#define V_VMLOAD_VMSAVE 2
#define V_NMI_PENDING (1U << 11)
#define V_NMI_BLOCKED (1U << 12)
#define V_NMI_ENABLED (1U << 26)

/* Offsets in a VMCB. A segment's selector comes first, and then its attributes and its limit. */
enum {
    EXCEPTIONS = 0x8,
    INTERCEPTS = 0xc,
    TSC_OFFSET = 0x50,
    ASID_AND_FLUSH = 0x58,
    VIRTUAL_INTERRUPTS = 0x60,
    EXIT_CODE = 0x70,
    EXIT_INFO = 0x78,
    EXIT_EVENT = 0x88,
    NESTED_PAGING = 0x90,
    NESTED_CR3 = 0xb0,
    EXTENSIONS = 0xb8,
    CLEAN = 0xc0,
    CS = 0x410,
    SS = 0x420,
    EFER = 0x4d0,
    CR4 = 0x548,
    CR3 = 0x550,
    CR0 = 0x558,
    RFLAGS = 0x570,
    RIP = 0x578,
    RAX = 0x5f8,
    STAR = 0x600,
    PAT = 0x668,
    DEBUGCTL = 0x670,
    BRANCH_FROM = 0x678,
    BRANCH_TO = 0x680,
};

typedef struct Tables {
    uint64_t pml4[512], pdpt[512];
} Tables;

typedef struct Registers {
    uint64_t rcx, rdx, rsi, rdi;
} Registers;

static uint8_t vmcb[4096] PAGE, host_save_area[4096] PAGE, data[4 * 4096] PAGE;
static Tables host PAGE, guest PAGE, nested PAGE;

#define GUEST(name, code)                                           \
    extern const char name[] __attribute__((visibility("hidden"))); \
    __asm__(".pushsection .text\n" #name ": " code "\nvmmcall\n.popsection")

GUEST(nothing, "");
GUEST(load_status_word, "lmsw %ax");
GUEST(secure_init, "skinit");
GUEST(load, "mov (%rax), %rax");
GUEST(jump, "jmp 1f; nop; nop; 1:");
GUEST(read_tsc, "rdtsc");
GUEST(save_state, "vmsave");
GUEST(copy, "rep movsb");
GUEST(fill, "rep stosl");

static void out(uint16_t port, char byte) {
    __asm__ volatile("outb %0, %1" : : "a"(byte), "Nd"(port));
}

static void tell(const char *name, uint64_t value) {
    out(COM1, '<');
    for (; *name; name++)
        out(COM1, *name);
    out(COM1, '=');
    for (int shift = 60; shift >= 0; shift -= 4)
        out(COM1, "0123456789abcdef"[value >> shift & 15]);
    out(COM1, '>');
}

static uint64_t read_msr(uint32_t msr) {
    uint32_t low, high;

    __asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(msr));
    return (uint64_t)high << 32 | low;
}

static void write_msr(uint32_t msr, uint64_t value) {
    __asm__ volatile("wrmsr" : : "c"(msr), "a"((uint32_t)value), "d"((uint32_t)(value >> 32)));
}

static uint64_t get(size_t offset) {
    uint64_t value;

    __builtin_memcpy(&value, vmcb + offset, sizeof(value));
    return value;
}

static void set(size_t offset, uint64_t value) {
    __builtin_memcpy(vmcb + offset, &value, sizeof(value));
}

static void map_identically(Tables *tables, uint64_t flags) {
    tables->pml4[0] = (uintptr_t)tables->pdpt | flags;
    for (uint64_t i = 0; i < 4; i++)
        tables->pdpt[i] = i * GIB | PTE_LARGE | flags;
}

/* A 64-bit guest that exits at any exception. Its second GiB is the first again, and it has no third. */
static void prepare(const char *code) {
    for (size_t offset = 0; offset < sizeof(vmcb); offset += 8)
        *(volatile uint64_t *)(vmcb + offset) = 0;
    map_identically(&guest, PTE_WRITABLE | PTE_USER);
    map_identically(&nested, PTE_WRITABLE | PTE_USER);
    nested.pdpt[1] = nested.pdpt[0];
    nested.pdpt[2] = 0;

    set(EXCEPTIONS, UINT32_MAX);
    set(INTERCEPTS, INTERCEPT_VMRUN_AND_VMMCALL);
    set(ASID_AND_FLUSH, UINT64_C(1) << 32 | 1);
    set(NESTED_PAGING, 1);
    set(NESTED_CR3, (uintptr_t)&nested);
    set(CS, UINT64_C(0xffffffff0a9b0008));
    set(SS, UINT64_C(0xffffffff0c930010));
    set(EFER, EFER_SVME | EFER_LONG_MODE);
    set(CR0, CR0_PROTECTED | CR0_PAGING);
    set(CR3, (uintptr_t)&guest);
    set(CR4, CR4_PAE);
    set(RFLAGS, 2);
    set(RIP, (uintptr_t)code);
}

static uint64_t run_with(Registers *registers) {
    __asm__ volatile("vmrun"
                     : "+c"(registers->rcx), "+d"(registers->rdx), "+S"(registers->rsi), "+D"(registers->rdi)
                     : "a"(vmcb)
                     : "memory");
    return get(EXIT_CODE);
}

static uint64_t run(void) {
    return run_with(&(Registers){0});
}

static uint64_t run_32_bit(uint64_t cr3) {
    prepare(nothing);
    set(CS, UINT64_C(0xffffffff0c9b0008));
    set(EFER, EFER_SVME);
    set(CR0, CR0_PROTECTED);
    set(CR3, cr3);
    return run();
}

static uint64_t load_as_user(uint64_t cr0, size_t offset) {
    prepare(load);
    set(CS, UINT64_C(0xffffffff0afb000b));
    set(SS, UINT64_C(0xffffffff0cf30013));
    set(CR0, get(CR0) | cr0);
    set(RFLAGS, 2 | FLAGS_AC);
    set(RAX, (uintptr_t)data + offset);
    return run();
}

static uint64_t fetch_from_nowhere(uint64_t host_cr4) {
    __asm__ volatile("mov %0, %%cr4" : : "r"(host_cr4));
    prepare(nothing);
    set(RIP, 2 * GIB);
    run();
    return get(EXIT_INFO);
}

static void probe_faults(void) {
    tell("32-bit", run_32_bit(0));
    tell("32-bit with a reserved bit in CR3", run_32_bit(UINT64_C(1) << 60));

    prepare(load_status_word);
    set(INTERCEPTS, get(INTERCEPTS) | INTERCEPT_SELECTIVE_CR0);
    set(RAX, CR0_PROTECTED);
    tell("LMSW that changes nothing", run());

    prepare(secure_init);
    set(INTERCEPTS, get(INTERCEPTS) | INTERCEPT_SKINIT);
    tell("SKINIT, which the CPU lacks", run());

    tell("aligned load", load_as_user(CR0_AM, 8));
    tell("unaligned load", load_as_user(CR0_AM, 4));
    tell("unaligned load without CR0.AM", load_as_user(0, 4));

    tell("nested fetch fault", fetch_from_nowhere(CR4_PAE));
    tell("nested fetch fault with SMEP", fetch_from_nowhere(CR4_PAE | CR4_SMEP));

    prepare(nothing);
    nested.pml4[0] |= PTE_GLOBAL;
    tell("global PML4E", run());
}

static void probe_branches(void) {
    prepare(jump);
    set(EXTENSIONS, V_LBR);
    run();
    tell("unrecorded branch", get(BRANCH_FROM));

    set(RIP, (uintptr_t)jump);
    set(DEBUGCTL, 1);
    run();
    tell("branch from", get(BRANCH_FROM) - (uintptr_t)jump);
    tell("branch to", get(BRANCH_TO) - (uintptr_t)jump);
}

static uint64_t count_bytes(uint8_t value) {
    uint64_t count = 0;

    for (size_t i = 0; i < sizeof(data); i++)
        count += data[i] == value;
    return count;
}

static void probe_strings(void) {
    uintptr_t base = (uintptr_t)data;
    Registers registers = {.rcx = 2000, .rdi = base + 1};

    prepare(fill);
    set(RAX, 0x01020202);
    run_with(&registers);
    tell("filled", count_bytes(2));

    /* Each byte is then the one that was just written. */
    data[0] = 7;
    registers = (Registers){.rcx = 9000, .rsi = base, .rdi = base + 1};
    prepare(copy);
    run_with(&registers);
    tell("copied over itself", count_bytes(7));

    registers = (Registers){.rcx = 3000, .rsi = base, .rdi = base + 10000};
    prepare(copy);
    run_with(&registers);
    tell("copied", count_bytes(7));

    registers = (Registers){.rcx = 3000, .rsi = 2 * GIB - 100, .rdi = base};
    prepare(copy);
    nested.pdpt[1] = nested.pdpt[3];
    run_with(&registers);
    tell("left to copy at a fault", registers.rcx);
}

/* With no IDT, an NMI shows as the event that an exception has interrupted. */
static uint64_t run_with_nmi(uint64_t intercept, uint64_t state) {
    prepare(nothing);
    set(INTERCEPTS, get(INTERCEPTS) | intercept);
    set(VIRTUAL_INTERRUPTS, V_NMI_ENABLED | state);
    return run();
}

static bool has_virtual_vmsave(void) {
    unsigned eax, ebx, ecx, edx;

    __cpuid(0x8000000a, eax, ebx, ecx, edx);
    return edx & 1U << 15;
}

static void probe_extensions(void) {
    Registers registers = {0};

    run_with_nmi(INTERCEPT_NMI, V_NMI_PENDING);
    tell("event with a pending NMI", (uint32_t)get(EXIT_EVENT));
    tell("blocked NMI", run_with_nmi(INTERCEPT_NMI, V_NMI_PENDING | V_NMI_BLOCKED));
    tell("virtual NMIs without the intercept", run_with_nmi(0, 0));

    uint64_t before = __builtin_ia32_rdtsc();
    write_msr(MSR_TSC_RATIO, UINT64_C(100) << 32);
    prepare(read_tsc);
    run_with(&registers);
    write_msr(MSR_TSC_RATIO, UINT64_C(1) << 32);
    tell("TSC ratio", (registers.rdx << 32 | get(RAX)) / before);

    prepare(save_state);
    write_msr(MSR_STAR, 0x5a5a);
    set(EXTENSIONS, V_VMLOAD_VMSAVE);
    set(RAX, GIB + (uintptr_t)data);
    if (has_virtual_vmsave() && run() == EXIT_VMMCALL)
        tell("STAR at the nested address", *(volatile uint16_t *)(data + STAR));

    /* Only the last of these changes a field that it calls clean. */
    for (uint64_t i = 0; i < 3; i++) {
        set(RIP, (uintptr_t)nothing);
        set(TSC_OFFSET, i);
        set(CLEAN, i == 2 ? UINT32_MAX : UINT32_MAX - 1);
        run();
    }
}

__attribute__((ms_abi)) void efi_main(void);

__attribute__((ms_abi)) void efi_main(void) {
    map_identically(&host, PTE_WRITABLE);
    __asm__ volatile("cli; mov %0, %%cr3" : : "r"(&host) : "memory");
    /* Without NX. */
    write_msr(MSR_EFER, EFER_SVME | EFER_LONG_MODE);
    write_msr(MSR_HOST_SAVE_AREA, (uintptr_t)host_save_area);

    probe_faults();
    probe_branches();
    probe_strings();
    probe_extensions();

    write_msr(MSR_APIC_BASE, read_msr(MSR_APIC_BASE) | 0xc00);
    uint64_t count = read_msr(MSR_X2APIC_TIMER);
    tell("the APIC's timer runs", read_msr(MSR_X2APIC_TIMER) != count);
    out(DEBUG_EXIT, 0);
}
