/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* An EFI program that tells the serial port its NAME and what it was given by the host, and then fails. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EFIAPI __attribute__((ms_abi))
#define EFI_ABORTED (UINT64_C(1) << 63 | 21)
#define BY_PROTOCOL 2
#define COM1 0x3f8

#ifndef NAME
#define NAME "probe"
#endif

typedef struct Guid {
    uint32_t a;
    uint16_t b, c;
    uint8_t d[8];
} Guid;

typedef struct Rng {
    void *get_info;
    size_t(EFIAPI *get_rng)(struct Rng *, const Guid *algorithm, size_t size, void *value);
} Rng;

typedef struct RuntimeServices {
    uint64_t unused[9];
    size_t(EFIAPI *get_variable)(const uint16_t *name, const Guid *, uint32_t *attributes, size_t *size,
                                 void *);
} RuntimeServices;

typedef struct BootServices {
    uint64_t unused[19];
    size_t(EFIAPI *handle_protocol)(void *handle, const Guid *, Rng **);
    uint64_t unused_too[2];
    size_t(EFIAPI *locate_handle)(int search, const Guid *, void *key, size_t *size, void **handles);
} BootServices;

typedef struct SystemTable {
    uint64_t unused[11];
    RuntimeServices *runtime;
    BootServices *boot;
    size_t n_tables;
    struct {
        Guid guid;
        const char *data;
    } *tables;
} SystemTable;

typedef struct Rsdp {
    char signature[8], unused[8];
    uint32_t rsdt;
} Rsdp;

typedef struct Rsdt {
    uint32_t signature, length, unused[7];
    uint32_t tables[];
} Rsdt;

static const Guid rng_protocol = {
    0x3152bca5, 0xeade, 0x433d, {0x86, 0x2e, 0xc0, 0x1c, 0xdc, 0x29, 0x1f, 0x44}};
static const Guid no_vendor;

static void say(const char *text) {
    for (; *text; text++)
        __asm__ volatile("outb %0, %1" : : "a"(*text), "Nd"((uint16_t)COM1));
}

static bool has_variable(const SystemTable *system) {
    uint8_t value;
    size_t size = sizeof(value);

    return system->runtime->get_variable(u"Host", &no_vendor, NULL, &size, &value) == 0;
}

static bool starts_with(const char *data, const char *text) {
    while (*text && *data == *text)
        data++, text++;
    return !*text;
}

/* The entry points of both versions start so. */
static bool has_smbios(const SystemTable *system) {
    for (size_t i = 0; i < system->n_tables; i++) {
        const char *data = system->tables[i].data;

        if (data && starts_with(data, "_SM"))
            return true;
    }
    return false;
}

/* This table names memory that Linux's driver then writes to. */
static bool has_pcct(const SystemTable *system) {
    for (size_t i = 0; i < system->n_tables; i++) {
        const Rsdp *rsdp = (const Rsdp *)system->tables[i].data;

        if (!rsdp || !starts_with(rsdp->signature, "RSD PTR "))
            continue;
        /* NOLINTBEGIN(performance-no-int-to-ptr): ACPI has 32-bit addresses */
        const Rsdt *rsdt = (const Rsdt *)(uintptr_t)rsdp->rsdt;
        for (size_t k = 0; k < (rsdt->length - sizeof(Rsdt)) / sizeof(rsdt->tables[0]); k++)
            if (starts_with((const char *)(uintptr_t)rsdt->tables[k], "PCCT"))
                return true;
        /* NOLINTEND(performance-no-int-to-ptr) */
    }
    return false;
}

/* The host's source is /dev/zero. */
static bool has_hosts_randomness(const SystemTable *system) {
    void *handles[8];
    size_t size = sizeof(handles);

    if (system->boot->locate_handle(BY_PROTOCOL, &rng_protocol, NULL, &size, handles) != 0)
        return false;
    for (size_t i = 0; i < size / sizeof(void *); i++) {
        uint64_t value = 1;
        Rng *rng;

        if (system->boot->handle_protocol(handles[i], &rng_protocol, &rng) == 0 &&
            rng->get_rng(rng, NULL, sizeof(value), &value) == 0 && value == 0)
            return true;
    }
    return false;
}

EFIAPI size_t efi_main(void *image, const SystemTable *system);

EFIAPI size_t efi_main(__attribute__((unused)) void *image, const SystemTable *system) {
    say("<ran " NAME ">\n");
    if (has_variable(system))
        say("<got variable>\n");
    if (has_smbios(system))
        say("<got smbios>\n");
    if (has_pcct(system))
        say("<got table>\n");
    if (has_hosts_randomness(system))
        say("<got randomness>\n");
    return EFI_ABORTED;
}
