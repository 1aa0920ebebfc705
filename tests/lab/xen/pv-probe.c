/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* A paravirtualized dom0 or domU that tries what Xen does differently under SEV, and prints each result as
 * <NAME=HEX>. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define __XEN_INTERFACE_VERSION__ __XEN_LATEST_INTERFACE_VERSION__
#include <xen.h>

#include <arch-x86/cpuid.h>
#include <event_channel.h>
#include <hypfs.h>
#include <io/console.h>
#include <memory.h>
#include <physdev.h>
#include <platform.h>
#include <sched.h>

#define PAGE_SIZE 4096
#define PRESENT 0x1
#define PRESENT_WRITABLE 0x3
#define UNCACHED 0x18
#define FRAME_BITS 0xffffff000
#define SECRET_WORDS 4
#define TRAP_FLAG 0x100
#define DEBUG_EXCEPTION 1
#define NO_FPU_EXCEPTION 7
/* The configuration space of QEMU's "edu" device, in slot 5, and the buffer through which it copies. */
#define EDU_COMMAND (0x80000000 | 5 << 11 | 0x04)
#define EDU_BAR0 (0x80000000 | 5 << 11 | 0x10)
#define EDU_BUFFER 0x40000
#define MEMORY_AND_BUS_MASTER 0x6
#define MSI_ADDRESS_OF_CPU_0 0xfee00000
#define MSI_NMI 0x400
#define PCI_ADDRESS_PORT 0xcf8
#define PCI_DATA_PORT 0xcfc

typedef struct Page {
    _Alignas(PAGE_SIZE) volatile uint64_t words[PAGE_SIZE / 8];
} Page;

/* The device's registers, by their indexes, and its commands. */
enum {
    EDU_INVERTER = 1,
    EDU_SOURCE = 0x20,
    EDU_DESTINATION = 0x22,
    EDU_COUNT = 0x24,
    EDU_DMA = 0x26
};
enum {
    DMA_RUNNING = 1,
    DMA_FROM_BUFFER = 2
};

typedef struct Leaf {
    uint32_t a, b, c, d;
} Leaf;

/* The notes name the loader and Xen's version. Xen passes start_info in RSI, as if it were a second argument.
 */
__asm__(".pushsection .note.Xen, \"a\", @note\n"
        ".balign 4; .long 4, 8, 8; .asciz \"Xen\", \"generic\"\n"
        ".balign 4; .long 4, 8, 5; .asciz \"Xen\", \"xen-3.0\"\n"
        ".popsection\n"
        /* Drops Xen's frame, and leaves 1 in EAX. Xen has cleared the trap flag. */
        "on_trap: mov 40(%rsp), %rsp; mov $1, %eax; jmp *%rdx\n");
void on_trap(void);
void start(uint64_t unused, const start_info_t *info);

static const start_info_t *start_info;
static Page secret, marker, reused, window;

static long hypercall5(long number, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth,
                       uint64_t fifth) {
    register uint64_t r10 __asm__("r10") = fourth;
    register uint64_t r8 __asm__("r8") = fifth;

    __asm__ volatile("syscall"
                     : "+a"(number), "+D"(first), "+S"(second), "+d"(third), "+r"(r10), "+r"(r8)
                     :
                     : "rcx", "r11", "memory");
    return number;
}

/* Where one of these has a fourth argument, it names the domain. */
static long hypercall(long number, uint64_t first, uint64_t second, uint64_t third) {
    return hypercall5(number, first, second, third, DOMID_SELF, 0);
}

/* All that a domU prints fits in its ring. */
static void print(const char *text, size_t size) {
    if (start_info->flags & SIF_INITDOMAIN) {
        hypercall(__HYPERVISOR_console_io, CONSOLEIO_write, size, (uintptr_t)text);
        return;
    }

    volatile struct xencons_interface *ring =
        (void *)(machine_to_phys_mapping[start_info->console.domU.mfn] * PAGE_SIZE);
    for (size_t i = 0; i < size; i++) {
        ring->out[ring->out_prod] = text[i];
        ring->out_prod++;
    }
    hypercall(__HYPERVISOR_event_channel_op, EVTCHNOP_send, (uintptr_t)&start_info->console.domU.evtchn, 0);
}

static void report(const char *name, uint64_t value) {
    char line[80], *end = line;

    *end++ = '<';
    while (*name)
        *end++ = *name++;
    *end++ = '=';
    for (int shift = 60; shift >= 0; shift -= 4)
        *end++ = "0123456789abcdef"[value >> shift & 0xf];
    *end++ = '>';
    *end++ = '\n';
    print(line, end - line);
}

static xen_pfn_t mfn_of(const Page *page) {
    return ((const xen_pfn_t *)start_info->mfn_list)[(uintptr_t)page / PAGE_SIZE];
}

static long set_entry(const Page *page, uint64_t entry) {
    return hypercall(__HYPERVISOR_update_va_mapping, (uintptr_t)page, entry, UVMF_INVLPG);
}

static long map(const Page *page, uint64_t more_bits) {
    return set_entry(page, mfn_of(page) * PAGE_SIZE | PRESENT_WRITABLE | more_bits);
}

/* The initial tables map each page at its own pseudo-physical address. */
static bool is_mapped_with(const Page *page, uint64_t bit) {
    const uint64_t *table = (const uint64_t *)start_info->pt_base;

    for (int shift = 39; shift > 12; shift -= 9) {
        uint64_t mfn = (table[(uintptr_t)page >> shift & 511] & FRAME_BITS) / PAGE_SIZE;

        table = (const uint64_t *)(machine_to_phys_mapping[mfn] * PAGE_SIZE);
    }
    return table[(uintptr_t)page / PAGE_SIZE & 511] & bit;
}

static long set_state(xen_pfn_t mfn, uint32_t count, uint32_t state) {
    xen_platform_op_t op = {
        .cmd = XENPF_set_page_state,
        .interface_version = XENPF_INTERFACE_VERSION,
        .u.set_page_state = {.mfn = mfn, .nr_mfns = count, .state = state},
    };

    return -hypercall(__HYPERVISOR_platform_op, (uintptr_t)&op, 0, 0);
}

static bool is_refused(unsigned command, const Page *page) {
    mmuext_op_t op = {.cmd = command, .arg1.mfn = mfn_of(page)};

    return hypercall(__HYPERVISOR_mmuext_op, (uintptr_t)&op, 1, 0) != 0;
}

/* Outside the page, the secret is only ever inverted. */
static void keep_secret(const char *name, Page *page) {
    for (int i = 0; i < SECRET_WORDS; i++) {
        uint64_t inverted;

        __asm__ volatile("1: rdrand %0; jnc 1b" : "=r"(inverted));
        page->words[i] = inverted;
        __asm__ volatile("notq %0" : "+m"(page->words[i]));
        report(name, inverted);
    }
}

/* Returns the C-bit as a mask. */
static uint64_t probe_cpuid(void) {
    Leaf leaf = {.a = XEN_CPUID_LEAF(0)};

    __asm__ volatile("cpuid" : "+a"(leaf.a), "=b"(leaf.b), "+c"(leaf.c), "=d"(leaf.d));
    report("Xen answers a plain CPUID", leaf.b == XEN_CPUID_SIGNATURE_EBX);

    leaf = (Leaf){.a = XEN_CPUID_LEAF(5)};
    __asm__ volatile(XEN_CPUID : "+a"(leaf.a), "=b"(leaf.b), "+c"(leaf.c), "=d"(leaf.d));
    report("encryption", leaf.c);
    return leaf.c & XEN_CPUID_MEMORY_ENCRYPTED ? 1ULL << (leaf.c & XEN_CPUID_ENCRYPTION_BIT_MASK) : 0;
}

static void probe_sharing(uint64_t c_bit) {
    xen_pfn_t mfn = mfn_of(&reused);

    report("sharing a mapped page", set_state(mfn, 1, XENPF_PAGE_STATE_SHARED));
    report("sharing a page of Xen's",
           set_state(start_info->shared_info / PAGE_SIZE, 1, XENPF_PAGE_STATE_SHARED));
    set_entry(&reused, 0);
    report("sharing it with a mapped neighbour", set_state(mfn, 2, XENPF_PAGE_STATE_SHARED));
    report("unsharing a private page", set_state(mfn, 1, XENPF_PAGE_STATE_PRIVATE));
    report("sharing", set_state(mfn, 1, XENPF_PAGE_STATE_SHARED));

    report("mapping a shared page with the C-bit", -map(&reused, c_bit));
    map(&reused, 0);
    for (size_t i = 0; i < PAGE_SIZE / 8; i++)
        reused.words[i] = 0;
    report("unsharing a mapped page", set_state(mfn, 1, XENPF_PAGE_STATE_PRIVATE));
    set_entry(&reused, 0);
    report("Xen will not clear a shared page", is_refused(MMUEXT_CLEAR_PAGE, &reused));

    report("unsharing", set_state(mfn, 1, XENPF_PAGE_STATE_PRIVATE));
    report("Xen will not clear a private page", is_refused(MMUEXT_CLEAR_PAGE, &reused));
    map(&reused, c_bit);
    report("a cleared page", reused.words[1]);
}

static void write_port(uint16_t port, uint32_t value) {
    __asm__ volatile("outl %0, %1" : : "a"(value), "d"(port));
}

static void copy_by_dma(volatile uint32_t *registers, uint32_t destination, uint32_t source) {
    registers[EDU_SOURCE] = source;
    registers[EDU_DESTINATION] = destination;
    registers[EDU_COUNT] = sizeof(uint32_t);
    registers[EDU_DMA] = DMA_RUNNING | (source == EDU_BUFFER ? DMA_FROM_BUFFER : 0);
    while (registers[EDU_DMA] & DMA_RUNNING)
        ;
}

/* The device reads an interrupt message from the shared page, and sends it twice. */
static void probe_device(void) {
    struct physdev_set_iopl iopl = {.iopl = 1};
    volatile uint32_t *registers = (volatile uint32_t *)&window;
    uint32_t bar;

    hypercall(__HYPERVISOR_physdev_op, PHYSDEVOP_set_iopl, (uintptr_t)&iopl, 0);
    write_port(PCI_ADDRESS_PORT, EDU_COMMAND);
    write_port(PCI_DATA_PORT, MEMORY_AND_BUS_MASTER);
    write_port(PCI_ADDRESS_PORT, EDU_BAR0);
    __asm__ volatile("inl %w1, %0" : "=a"(bar) : "d"(PCI_DATA_PORT));
    set_entry(&window, (bar & -PAGE_SIZE) | PRESENT_WRITABLE | UNCACHED);
    registers[EDU_INVERTER] = 0x12345678;
    report("the device's answer", registers[EDU_INVERTER]);

    marker.words[SECRET_WORDS] = MSI_NMI;
    copy_by_dma(registers, EDU_BUFFER, mfn_of(&marker) * PAGE_SIZE + SECRET_WORDS * sizeof(uint64_t));
    for (int i = 0; i < 2; i++)
        copy_by_dma(registers, MSI_ADDRESS_OF_CPU_0, EDU_BUFFER);
}

static void probe_debugging(void) {
    trap_info_t traps[] = {{.vector = DEBUG_EXCEPTION, .cs = FLAT_KERNEL_CS, .address = (uintptr_t)on_trap},
                           {}};
    uint32_t vector = 0;

    hypercall(__HYPERVISOR_set_trap_table, (uintptr_t)traps, 0, 0);
    __asm__ volatile("lea 1f(%%rip), %%rdx; pushf; orl %1, (%%rsp); popf; nop; nop; 1:"
                     : "+a"(vector)
                     : "i"(TRAP_FLAG)
                     : "rdx", "memory");
    report("a single step", vector);

    /* Xen writes DR7 for a breakpoint at address 0. */
    report("setting a breakpoint", -hypercall(__HYPERVISOR_set_debugreg, 7, 1, 0));
}

#define FAULTS_WITHOUT_FPU(instruction)                              \
    ({                                                               \
        uint32_t faulted = 0;                                        \
                                                                     \
        hypercall(__HYPERVISOR_fpu_taskswitch, 1, 0, 0);             \
        __asm__ volatile("lea 1f(%%rip), %%rdx; " instruction "; 1:" \
                         : "+a"(faulted)                             \
                         : "b"(&fpu_state)                           \
                         : "rdx", "memory");                         \
        faulted;                                                     \
    })

/* Xen gives a domain its FPU at the first such fault. Without one, it would use another domain's. */
static void probe_lazy_fpu(void) {
    static Page fpu_state;
    trap_info_t traps[] = {{.vector = NO_FPU_EXCEPTION, .cs = FLAT_KERNEL_CS, .address = (uintptr_t)on_trap},
                           {}};

    hypercall(__HYPERVISOR_set_trap_table, (uintptr_t)traps, 0, 0);
    report("XSAVE needs the FPU", FAULTS_WITHOUT_FPU("xsave (%%rbx)"));
    report("XRSTOR needs the FPU", FAULTS_WITHOUT_FPU("xrstor (%%rbx)"));
    report("SHA needs the FPU", FAULTS_WITHOUT_FPU("sha256msg1 %%xmm0, %%xmm1"));
    report("EMMS needs the FPU", FAULTS_WITHOUT_FPU("emms"));
}

/* The value's first eight bytes. */
static uint64_t read_hypfs(const char *path, size_t path_size) {
    struct {
        struct xen_hypfs_direntry entry;
        uint64_t value;
    } __attribute__((packed)) answer = {};
    uint64_t result = hypercall5(__HYPERVISOR_hypfs_op, XEN_HYPFS_OP_read, (uintptr_t)path, path_size,
                                 (uintptr_t)&answer, sizeof(answer));

    return result ?: answer.value;
}

#define READ_OWN_NODE(name) read_hypfs("/pv-domain/0/" name, sizeof("/pv-domain/0/" name))

static void probe_protection(void) {
    uint64_t switches = READ_OWN_NODE("xpti-switches");

    report("a hypercall switches page tables", READ_OWN_NODE("xpti-switches") > switches);
    report("xpti", READ_OWN_NODE("xpti"));
    report("memory-encryption", READ_OWN_NODE("memory-encryption"));
}

/* This is VMGEXIT under ES, which the CPU allows at any privilege level. */
static void exit_to_l0(void) {
    uint64_t result = 0;

    __asm__ volatile("rep; vmmcall" : "+a"(result));
}

static long platform_op(uint32_t command) {
    xen_platform_op_t op = {.cmd = command, .interface_version = XENPF_INTERFACE_VERSION};

    return -hypercall(__HYPERVISOR_platform_op, (uintptr_t)&op, 0, 0);
}

/* Dom0's bounce buffers are runs of 64 frames, so this comes across each. */
static void probe_all_frames(uint64_t c_bit) {
    uint64_t last = hypercall(__HYPERVISOR_memory_op, XENMEM_maximum_ram_page, 0, 0), mapped = 0, plain = 0;

    for (xen_pfn_t mfn = 0; mfn < last; mfn += 16)
        if (set_entry(&window, mfn * PAGE_SIZE | PRESENT) == 0) {
            mapped++;
            plain += !is_mapped_with(&window, c_bit);
        }
    report("some frames can be mapped", mapped > 0);
    report("frames that can be mapped as plain text", plain);
}

static void probe_as_domu(uint64_t c_bit) {
    report("mapping a private page without the C-bit", -map(&secret, 0));
    report("a private page is mapped with the C-bit", is_mapped_with(&secret, c_bit));
    keep_secret("secret", &secret);
    probe_all_frames(c_bit);
    report("mapping a device fails", set_entry(&window, MSI_ADDRESS_OF_CPU_0 | PRESENT_WRITABLE) != 0);

    set_entry(&reused, 0);
    report("sharing", set_state(mfn_of(&reused), 1, XENPF_PAGE_STATE_SHARED));
    report("finding the secrets page", platform_op(XENPF_get_snp_secrets));
    report("asking for a report", platform_op(XENPF_snp_guest_request));
}

static void probe_as_dom0(uint64_t c_bit) {
    report("mapping a private page without the C-bit", -map(&secret, 0));
    report("a private page is mapped with the C-bit", is_mapped_with(&secret, c_bit));
    keep_secret("secret", &secret);
    if (c_bit) {
        probe_sharing(c_bit);
        set_entry(&marker, 0);
        set_state(mfn_of(&marker), 1, XENPF_PAGE_STATE_SHARED);
        map(&marker, 0);
    }
    keep_secret("marker", &marker);

    probe_protection();
    probe_device();
    probe_debugging();
    probe_lazy_fpu();
}

void start(uint64_t unused, const start_info_t *info) {
    (void)unused;
    start_info = info;
    if (info->flags & SIF_INITDOMAIN)
        probe_as_dom0(probe_cpuid());
    else
        probe_as_domu(probe_cpuid());
    exit_to_l0();
    report("done", 1);

    /* Blocking would unmask events, for which there is no handler. */
    for (struct sched_poll nothing = {0};;)
        hypercall(__HYPERVISOR_sched_op, SCHEDOP_poll, (uint64_t)&nothing, 0);
}
