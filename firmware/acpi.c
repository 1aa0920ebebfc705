/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * QEMU's tables refer to each other by 32-bit pointers, and have no wakeup mailbox. This file replaces the
 * RSDP, the RSDT, the FADT and the MADT, and keeps the rest.
 */

#include "firmware/acpi.h"

#include "firmware/area.h"
#include "firmware/entry.h"
#include "firmware/table-loader.h"

#define TABLE_ALIGNMENT 16
#define RSDP_REVISION_WITH_XSDT 2
#define FADT_REVISION_WITH_X_FIELDS 3
#define MADT_TYPE_WAKEUP 0x10

typedef struct _packed_ Rsdp {
    char signature[8];
    uint8_t checksum;
    char oem_id[6];
    uint8_t revision;
    uint32_t rsdt;
    /* From revision 2. */
    uint32_t size;
    uint64_t xsdt;
    uint8_t extended_checksum;
    uint8_t reserved[3];
} Rsdp;

typedef struct _packed_ Header {
    char signature[4];
    uint32_t size;
    uint8_t revision;
    uint8_t checksum;
    uint8_t origin[26];
} Header;

typedef struct _packed_ Rsdt {
    Header header;
    uint32_t tables[];
} Rsdt;

typedef struct _packed_ Xsdt {
    Header header;
    uint64_t tables[];
} Xsdt;

typedef struct _packed_ Fadt {
    Header header;
    uint32_t facs;
    uint32_t dsdt;
    uint8_t registers_and_flags[88];
    /* From revision 3. */
    uint64_t x_facs;
    uint64_t x_dsdt;
    uint8_t x_registers[96];
} Fadt;

_Static_assert(sizeof(Fadt) == 244, "the size of revision 3");

typedef struct _packed_ MadtWakeup {
    uint8_t type;
    uint8_t size;
    uint16_t mailbox_version;
    uint32_t reserved;
    uint64_t mailbox;
} MadtWakeup;

/* Returns a copy of a table, filled with zeroes up to the size. */
static void *table_grow(const Header *table, uint32_t size) {
    if (size < table->size)
        size = table->size;

    Header *copy = memcpy(area_allocate(size, TABLE_ALIGNMENT), table, table->size);
    copy->size = size;
    return copy;
}

static uint64_t table_finish(Header *table) {
    table_set_checksum(table, table->size, &table->checksum);
    return address_of(table);
}

/* The pc machine's is of revision 1. Its X_ registers can stay zero, which means that the old fields hold. */
static uint64_t replace_fadt(const Header *original) {
    Fadt *fadt = table_grow(original, sizeof(Fadt));

    if (fadt->header.revision < FADT_REVISION_WITH_X_FIELDS)
        fadt->header.revision = FADT_REVISION_WITH_X_FIELDS;
    fadt->x_facs = address_of(table_loader_follow(fadt->facs));
    fadt->x_dsdt = address_of(table_loader_follow(fadt->dsdt));
    fadt->facs = fadt->dsdt = 0;
    return table_finish(&fadt->header);
}

static uint64_t replace_madt(const Header *original) {
    MadtWakeup wakeup = {
        .type = MADT_TYPE_WAKEUP, .size = sizeof(wakeup), .mailbox = address_of(wakeup_mailbox)};
    Header *madt = table_grow(original, original->size + sizeof(wakeup));

    memcpy((uint8_t *)madt + original->size, &wakeup, sizeof(wakeup));
    return table_finish(madt);
}

static uint64_t replace_rsdt(const Rsdt *rsdt) {
    size_t count = (rsdt->header.size - sizeof(Header)) / sizeof(rsdt->tables[0]);
    Xsdt *xsdt = table_grow(&rsdt->header, sizeof(Header) + count * sizeof(xsdt->tables[0]));

    memcpy(xsdt->header.signature, "XSDT", sizeof(xsdt->header.signature));
    for (size_t i = 0; i < count; i++) {
        const Header *table = table_loader_follow(rsdt->tables[i]);

        if (memcmp(table->signature, "FACP", sizeof(table->signature)) == 0)
            xsdt->tables[i] = replace_fadt(table);
        else if (memcmp(table->signature, "APIC", sizeof(table->signature)) == 0)
            xsdt->tables[i] = replace_madt(table);
        else
            xsdt->tables[i] = address_of(table);
    }
    return table_finish(&xsdt->header);
}

uint64_t acpi_init(void) {
    const Rsdp *original = table_loader_run();
    Rsdp *rsdp = memcpy(area_allocate(sizeof(*rsdp), TABLE_ALIGNMENT), original, offsetof(Rsdp, rsdt));

    rsdp->revision = RSDP_REVISION_WITH_XSDT;
    rsdp->size = sizeof(*rsdp);
    rsdp->xsdt = replace_rsdt(table_loader_follow(original->rsdt));
    table_set_checksum(rsdp, offsetof(Rsdp, size), &rsdp->checksum);
    table_set_checksum(rsdp, sizeof(*rsdp), &rsdp->extended_checksum);
    return address_of(rsdp);
}
