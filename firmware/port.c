/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Port I/O: by instruction, or by request to the hypervisor where the instruction would raise #VC. */

#include "firmware/port.h"

/* From AMD's GHCB specification. */
#define MSR_GHCB 0xc0010130
#define MSR_REQUEST_TERMINATION 0x100
#define PROTOCOL_VERSION 1

#define EXIT_IOIO 0x7b
#define IOIO_READ 1U
#define IOIO_WIDTH_SHIFT 4
#define IOIO_ADDRESS_64 (1U << 9)
#define IOIO_PORT_SHIFT 16

/* Each is the index of a field, and of its bit in the bitmap. */
typedef enum GhcbField {
    GHCB_RAX = 0x1f8 / 8,
    GHCB_EXIT_CODE = 0x390 / 8,
    GHCB_EXIT_INFO_1 = 0x398 / 8,
    GHCB_EXIT_INFO_2 = 0x3a0 / 8,
} GhcbField;

typedef struct Ghcb {
    uint64_t fields[0x3f0 / 8];
    uint8_t valid_bitmap[16];
    uint8_t unused[0xff0 - 0x400];
    /* Ours, in reserved space. L1 takes no page for a GHCB without it, and clears it once it has replied. */
    volatile uint64_t seal;
    uint16_t vcpu; /* also ours; only vCPU 0 makes requests */
    uint16_t protocol_version;
    uint32_t usage;
} Ghcb;

_Static_assert(sizeof(Ghcb) == PAGE_SIZE, "a GHCB is one page");

static _Alignas(PAGE_SIZE) Ghcb ghcb;
static bool use_ghcb;
static uint64_t seal;

void port_use_ghcb(uint64_t secret) {
    /* An L1 that gives no secret clears no seal, and has to be told so. */
    seal = secret != 0 ? secret ^ address_of(&ghcb) : 0;
    ghcb.protocol_version = PROTOCOL_VERSION;
    use_ghcb = true;
}

static void vmgexit(uint64_t ghcb_msr) {
    __asm__ volatile("wrmsr; rep; vmmcall"
                     :
                     : "c"(MSR_GHCB), "a"((uint32_t)ghcb_msr), "d"((uint32_t)(ghcb_msr >> 32))
                     : "memory");
}

static void ghcb_set(GhcbField field, uint64_t value) {
    ghcb.fields[field] = value;
    ghcb.valid_bitmap[field / 8] |= 1U << (field % 8);
}

static uint32_t ghcb_io(uint16_t port, PortWidth width, uint32_t direction, uint32_t value) {
    memset(ghcb.valid_bitmap, 0, sizeof(ghcb.valid_bitmap));
    ghcb_set(GHCB_RAX, value);
    ghcb_set(GHCB_EXIT_CODE, EXIT_IOIO);
    ghcb_set(GHCB_EXIT_INFO_1,
             (uint32_t)port << IOIO_PORT_SHIFT | IOIO_ADDRESS_64 | width << IOIO_WIDTH_SHIFT | direction);
    ghcb_set(GHCB_EXIT_INFO_2, 0);

    /* L0 can stop or resume this CPU at any point, so the seal comes last, and the reply may not be there
     * yet. */
    __asm__ volatile("" : : : "memory");
    ghcb.seal = seal;
    do
        vmgexit(address_of(&ghcb));
    while (ghcb.seal != 0);

    /* Without I/O there is no way to say why. */
    while ((uint32_t)ghcb.fields[GHCB_EXIT_INFO_1] != 0)
        vmgexit(MSR_REQUEST_TERMINATION);
    return (uint32_t)ghcb.fields[GHCB_RAX];
}

uint32_t port_read(uint16_t port, PortWidth width) {
    uint32_t value;

    if (use_ghcb)
        value = ghcb_io(port, width, IOIO_READ, 0);
    else if (width == PORT_8)
        __asm__ volatile("inb %w1, %b0" : "=a"(value) : "d"(port) : "memory");
    else
        __asm__ volatile("inl %w1, %0" : "=a"(value) : "d"(port) : "memory");
    return width == PORT_8 ? (uint8_t)value : value;
}

void port_write(uint16_t port, PortWidth width, uint32_t value) {
    if (use_ghcb)
        ghcb_io(port, width, 0, value);
    else if (width == PORT_8)
        __asm__ volatile("outb %b0, %w1" : : "a"(value), "d"(port) : "memory");
    else
        __asm__ volatile("outl %0, %w1" : : "a"(value), "d"(port) : "memory");
}
