/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Linux's 64-bit boot protocol. See Documentation/arch/x86/boot.rst and zero-page.rst there. */

#include "firmware/linux.h"

#include "firmware/area.h"
#include "firmware/fail.h"
#include "firmware/fw-cfg.h"
#include "firmware/memory-map.h"

#define SECTOR_SIZE 512
#define ENTRY_64_OFFSET 0x200

#define VERSION_WITH_RSDP 0x020e
#define LOADER_UNREGISTERED 0xff
#define LOADFLAG_SEV_PASSTHROUGH (1U << 4)
#define XLF_KERNEL_64 (1U << 0)
#define XLF_CAN_BE_LOADED_ABOVE_4G (1U << 1)
#define XLF_SEV_PASSTHROUGH (1U << 14)

/* The names are Linux's, and each gap is named for its offset. */
typedef struct _packed_ SetupHeader {
    uint8_t setup_sects;
    uint8_t gap_1f2[0x202 - 0x1f2];
    char magic[4];
    uint16_t version;
    uint8_t gap_208[0x210 - 0x208];
    uint8_t type_of_loader;
    uint8_t loadflags;
    uint8_t gap_212[0x218 - 0x212];
    uint32_t ramdisk_image;
    uint32_t ramdisk_size;
    uint8_t gap_220[0x228 - 0x220];
    uint32_t cmd_line_ptr;
    uint32_t initrd_addr_max;
    uint32_t kernel_alignment;
    uint8_t relocatable_kernel;
    uint8_t min_alignment;
    uint16_t xloadflags;
    uint32_t cmdline_size;
    uint8_t gap_23c[0x240 - 0x23c];
    uint64_t hardware_subarch_data;
    uint8_t gap_248[0x258 - 0x248];
    uint64_t pref_address;
    uint32_t init_size;
    uint8_t gap_264[0x26c - 0x264];
} SetupHeader;

typedef struct _packed_ BootParams {
    uint8_t gap_000[0x070];
    uint64_t acpi_rsdp_addr;
    uint8_t gap_078[0x0c0 - 0x078];
    uint32_t ext_ramdisk_image;
    uint32_t ext_ramdisk_size;
    uint32_t ext_cmd_line_ptr;
    uint8_t gap_0cc[0x1e8 - 0x0cc];
    uint8_t e820_entries;
    uint8_t gap_1e9[0x1f1 - 0x1e9];
    SetupHeader hdr;
    uint8_t gap_26c[0x2d0 - 0x26c];
    E820Entry e820_table[E820_ENTRIES_MAX];
    uint8_t gap_cd0[0x1000 - 0xcd0];
} BootParams;

_Static_assert(sizeof(BootParams) == PAGE_SIZE, "the boot parameters are one page");

static void check_kernel(const SetupHeader *header) {
    const uint16_t anywhere = XLF_KERNEL_64 | XLF_CAN_BE_LOADED_ABOVE_4G;

    if (memcmp(header->magic, "HdrS", sizeof(header->magic)) != 0 || header->version < VERSION_WITH_RSDP ||
        !(header->xloadflags & XLF_SEV_PASSTHROUGH))
        fail("the kernel is not marked for passthrough; use a bzImage built with nsev's kernel patches and "
             "CONFIG_AMD_SEV_PASSTHROUGH=y");
    if (!header->relocatable_kernel || (header->xloadflags & anywhere) != anywhere)
        fail("the kernel cannot run at any address; build it with CONFIG_RELOCATABLE=y");
}

/* Returns the entry point. */
static uint64_t load_kernel(SetupHeader *header) {
    /* This is the file as it was. In the older setup item, QEMU has filled in addresses of its own choice. */
    FwCfgItem file = fw_cfg_file("etc/boot/kernel");

    if (file.size == 0)
        fail("QEMU was given no bzImage; add <kernel> to <os>");
    fw_cfg_read(file, offsetof(BootParams, hdr), header, sizeof(*header));
    check_kernel(header);

    uint32_t setup_size = (header->setup_sects + 1U) * SECTOR_SIZE, size = file.size - setup_size;
    if (file.size <= setup_size + ENTRY_64_OFFSET)
        fail("the kernel's file is cut short; copy it again");

    /* Loaded below its preferred address, the kernel would unpack itself there all the same. */
    uint64_t address = memory_map_place("kernel", size > header->init_size ? size : header->init_size,
                                        header->kernel_alignment, header->pref_address);
    fw_cfg_read(file, setup_size, pointer_to(address), size);
    return address + ENTRY_64_OFFSET;
}

static void load_initrd(BootParams *params) {
    FwCfgItem initrd = fw_cfg_initrd();

    if (initrd.size == 0)
        return;

    uint64_t address = memory_map_place("initrd", initrd.size, PAGE_SIZE, MIB);
    fw_cfg_read(initrd, 0, pointer_to(address), initrd.size);
    params->hdr.ramdisk_image = (uint32_t)address;
    params->ext_ramdisk_image = address >> 32;
    params->hdr.ramdisk_size = initrd.size;
}

static void load_command_line(BootParams *params) {
    FwCfgItem line = fw_cfg_command_line();
    uint64_t longest = params->hdr.cmdline_size;

    if (line.size > longest + 1)
        fail("the kernel takes a command line of at most %lu bytes; shorten <cmdline>", longest);

    /* Linux copies the whole buffer, however short the line. */
    char *buffer = area_allocate(longest + 1, 1);
    fw_cfg_read(line, 0, buffer, line.size);
    params->hdr.cmd_line_ptr = (uint32_t)address_of(buffer);
    params->ext_cmd_line_ptr = address_of(buffer) >> 32;
}

void linux_boot(uint64_t rsdp, uint64_t ghcb_secret) {
    BootParams *params = area_allocate(sizeof(*params), PAGE_SIZE);
    uint64_t entry = load_kernel(&params->hdr);

    load_initrd(params);
    load_command_line(params);
    params->hdr.type_of_loader = LOADER_UNREGISTERED;
    params->hdr.loadflags |= LOADFLAG_SEV_PASSTHROUGH;
    params->hdr.hardware_subarch_data = ghcb_secret;
    params->acpi_rsdp_addr = rsdp;
    params->e820_entries = memory_map_export(params->e820_table);

    __asm__ volatile("jmp *%0" : : "r"(entry), "S"(params) : "memory");
    __builtin_unreachable();
}
