/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/blob.h"
#include "lib/base/choice.h"

/* QEMU maps no more than this below 4 GiB. */
#define FIRMWARE_SIZE_MAX (16 * MIB)
#define FIRMWARE_SECTIONS_MAX 64
#define HASH_TABLE_SIZE 176 /* padded to whole AES blocks */

/* There are others, which are measured as memory is. */
typedef enum SectionType {
    SECTION_MEMORY = 1,
    SECTION_SECRETS = 2,
    SECTION_CPUID = 3,
    SECTION_KERNEL_HASHES = 0x10,
} SectionType;

/* Guest memory that the firmware sets aside. Zeroed if it has none for the purpose. */
typedef struct FirmwareArea {
    uint32_t address;
    uint32_t size;
} FirmwareArea;

typedef struct FirmwareSection {
    FirmwareArea area; /* whole pages */
    uint32_t type;
} FirmwareSection;

/* What the table at the end of an OVMF image tells the hypervisor. Zeroed for an image that has no table. */
typedef struct FirmwareTable {
    uint32_t ap_reset_address;
    FirmwareArea kernel_hashes;
    FirmwareArea secret;
    FirmwareSection sections[FIRMWARE_SECTIONS_MAX]; /* for SNP */
    size_t n_sections;
} FirmwareTable;

int firmware_table_parse(const char *source, const Blob *image, FirmwareTable *ret, Error *error);

/* Plain SEV needs none. */
bool firmware_has_table_for(const FirmwareTable *table, Variant variant);
bool firmware_has_room_for_hashes(const FirmwareTable *table, Variant variant);
