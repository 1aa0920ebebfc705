/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* QEMU's firmware configuration device, by DMA alone. See docs/specs/fw_cfg.rst in QEMU. */

#include "firmware/fw-cfg.h"

#include "firmware/area.h"
#include "firmware/fail.h"
#include "firmware/port.h"

#define PORT_DMA_HIGH 0x514
#define PORT_DMA_LOW 0x518

#define DMA_ERROR 0x01U
#define DMA_READ 0x02U
#define DMA_SKIP 0x04U
#define DMA_SELECT 0x08U
#define DMA_WRITE 0x10U
#define DMA_KEY_SHIFT 16

#define KEY_INITRD_SIZE 0x0b
#define KEY_INITRD_DATA 0x12
#define KEY_COMMAND_LINE_SIZE 0x14
#define KEY_COMMAND_LINE_DATA 0x15
#define KEY_DIRECTORY 0x19

/* The numbers in these two are big-endian. */
typedef struct DmaRequest {
    uint32_t control;
    uint32_t size;
    uint64_t address;
} DmaRequest;

typedef struct File {
    uint32_t size;
    uint16_t key;
    uint16_t reserved;
    char name[FW_CFG_NAME_SIZE];
} File;

static File *files;
static uint32_t file_count;

/* QEMU has finished by the time that the second write returns. */
static void dma(uint32_t control, uint64_t address, uint32_t size) {
    volatile DmaRequest request = {
        .control = __builtin_bswap32(control),
        .size = __builtin_bswap32(size),
        .address = __builtin_bswap64(address),
    };

    port_write(PORT_DMA_HIGH, PORT_32, __builtin_bswap32(address_of(&request) >> 32));
    port_write(PORT_DMA_LOW, PORT_32, __builtin_bswap32((uint32_t)address_of(&request)));

    if (request.control == __builtin_bswap32(DMA_ERROR))
        fail("QEMU refused a transfer of %lu bytes through fw_cfg; see QEMU's log", (unsigned long)size);
    if (request.control != 0)
        fail(
            "QEMU does not answer fw_cfg's DMA; use a current machine type, and run the guest as a passthrough "
            "guest");
}

static void transfer(uint16_t key, uint32_t offset, uint32_t direction, uint64_t address, uint32_t size) {
    uint32_t select = (uint32_t)key << DMA_KEY_SHIFT | DMA_SELECT;

    if (offset > 0) {
        dma(select | DMA_SKIP, 0, offset);
        select = 0;
    }
    dma(select | direction, address, size);
}

void fw_cfg_read(FwCfgItem item, uint32_t offset, void *buffer, uint32_t size) {
    transfer(item.key, offset, DMA_READ, address_of(buffer), size);
}

void fw_cfg_write(FwCfgItem item, uint32_t offset, const void *buffer, uint32_t size) {
    transfer(item.key, offset, DMA_WRITE, address_of(buffer), size);
}

static uint32_t read_number(uint16_t key) {
    uint32_t number = 0;

    transfer(key, 0, DMA_READ, address_of(&number), sizeof(number));
    return number;
}

void fw_cfg_init(void) {
    file_count = __builtin_bswap32(read_number(KEY_DIRECTORY));
    files = area_allocate(file_count * sizeof(File), _Alignof(File));
    transfer(KEY_DIRECTORY, sizeof(file_count), DMA_READ, address_of(files), file_count * sizeof(File));
}

FwCfgItem fw_cfg_file(const char *name) {
    for (const File *file = files; file < files + file_count; file++)
        if (strncmp(file->name, name, FW_CFG_NAME_SIZE) == 0)
            return (FwCfgItem){__builtin_bswap16(file->key), __builtin_bswap32(file->size)};
    return (FwCfgItem){0};
}

FwCfgItem fw_cfg_initrd(void) {
    return (FwCfgItem){KEY_INITRD_DATA, read_number(KEY_INITRD_SIZE)};
}

FwCfgItem fw_cfg_command_line(void) {
    return (FwCfgItem){KEY_COMMAND_LINE_DATA, read_number(KEY_COMMAND_LINE_SIZE)};
}
