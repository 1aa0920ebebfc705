/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs etc/table-loader, QEMU's script for linking its ACPI tables. See hw/acpi/bios-linker-loader.c there.
 */

#include "firmware/table-loader.h"

#include "firmware/area.h"
#include "firmware/fail.h"
#include "firmware/fw-cfg.h"

#define FILE_RSDP "etc/acpi/rsdp"
#define FILE_TABLES "etc/acpi/tables"

#define COMMAND_ALLOCATE 1
#define COMMAND_ADD_POINTER 2
#define COMMAND_ADD_CHECKSUM 3
#define COMMAND_WRITE_POINTER 4

typedef struct Command {
    uint32_t type;
    char file[FW_CFG_NAME_SIZE];
    union {
        struct {
            uint32_t alignment;
        } allocate;
        struct {
            char target[FW_CFG_NAME_SIZE];
            uint32_t offset;
            uint8_t size;
        } add_pointer;
        struct {
            uint32_t offset;
            uint32_t start;
            uint32_t size;
        } add_checksum;
        struct {
            char target[FW_CFG_NAME_SIZE];
            uint32_t offset;
            uint32_t target_offset;
            uint8_t size;
        } write_pointer;
    };
} Command;

_Static_assert(sizeof(Command) == 128, "QEMU pads every command to this size");

typedef struct Blob {
    const char *name;
    uint8_t *bytes;
    uint32_t size;
    struct Blob *next;
} Blob;

static Blob *blobs;

static _Noreturn void fail_script(const char *file) {
    fail("QEMU's script for the ACPI tables is wrong about %s; use the QEMU that came with this firmware",
         file);
}

/* Returns a part of a file that has been loaded. */
static uint8_t *blob_at(const char *name, uint64_t offset, uint64_t size) {
    for (const Blob *blob = blobs; blob; blob = blob->next)
        if (strncmp(blob->name, name, FW_CFG_NAME_SIZE) == 0 && offset + size <= blob->size)
            return blob->bytes + offset;
    fail_script(name);
}

/* The zone that QEMU asks for is ignored: Linux is told where the RSDP is, and does not search. */
static void allocate(const Command *command) {
    FwCfgItem file = fw_cfg_file(command->file);
    uint32_t alignment = command->allocate.alignment;
    Blob *blob = area_allocate(sizeof(*blob), _Alignof(Blob));

    if (file.size == 0 || alignment == 0 || (alignment & (alignment - 1)))
        fail_script(command->file);

    *blob = (Blob){command->file, area_allocate(file.size, alignment), file.size, blobs};
    blobs = blob;
    fw_cfg_read(file, 0, blob->bytes, file.size);
}

static void check_pointer(const char *target, uint64_t address, uint8_t size) {
    if (size != sizeof(uint32_t) && size != sizeof(uint64_t))
        fail_script(target);
    if (size == sizeof(uint32_t) && address > UINT32_MAX &&
        strncmp(target, FILE_TABLES, sizeof(FILE_TABLES)) != 0)
        fail("a device needs %s below 4 GiB, but the firmware's memory is above; remove the device", target);
}

static void add_pointer(const Command *command) {
    uint8_t size = command->add_pointer.size;
    uint8_t *field = blob_at(command->file, command->add_pointer.offset, size);
    uint64_t target = address_of(blob_at(command->add_pointer.target, 0, 0)), value = 0;

    check_pointer(command->add_pointer.target, target, size);
    memcpy(&value, field, size);
    value += target;
    memcpy(field, &value, size);
}

static void add_checksum(const Command *command) {
    uint32_t size = command->add_checksum.size;

    table_set_checksum(blob_at(command->file, command->add_checksum.start, size), size,
                       blob_at(command->file, command->add_checksum.offset, 1));
}

/* Tells a device where its blob is. */
static void write_pointer(const Command *command) {
    const char *target = command->write_pointer.target;
    uint64_t address = address_of(blob_at(target, command->write_pointer.target_offset, 0));

    check_pointer(target, address, command->write_pointer.size);
    fw_cfg_write(fw_cfg_file(command->file), command->write_pointer.offset, &address,
                 command->write_pointer.size);
}

const void *table_loader_run(void) {
    FwCfgItem script = fw_cfg_file("etc/table-loader");

    if (script.size == 0)
        fail(
            "the machine has no ACPI, by which Linux finds its CPUs and interrupts; add <acpi/> to <features>");

    Command *commands = area_allocate(script.size, _Alignof(Command));
    fw_cfg_read(script, 0, commands, script.size);

    for (const Command *command = commands; command < commands + script.size / sizeof(*command); command++)
        switch (command->type) {
        case COMMAND_ALLOCATE:
            allocate(command);
            break;
        case COMMAND_ADD_POINTER:
            add_pointer(command);
            break;
        case COMMAND_ADD_CHECKSUM:
            add_checksum(command);
            break;
        case COMMAND_WRITE_POINTER:
            write_pointer(command);
            break;
        default: /* Padding, or a later command, which QEMU allows firmware to skip. */
            break;
        }
    return blob_at(FILE_RSDP, 0, 0);
}

/* The area is aligned to its size, so all of its addresses have the same high half. */
const void *table_loader_follow(uint32_t pointer) {
    return pointer_to((area_start() & ~(uint64_t)UINT32_MAX) | pointer);
}

void table_set_checksum(const void *table, size_t size, uint8_t *checksum) {
    const uint8_t *bytes = table;
    uint8_t sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += bytes[i];
    *checksum -= sum;
}
