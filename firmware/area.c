/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "firmware/area.h"

#include "firmware/fail.h"

/* Other CPUs run on these until Linux wakes them. */
#define BOOT_PAGE_TABLES_SIZE (2 * PAGE_SIZE)

/* From the linker script. Hidden, or the compiler might ask for their addresses in a GOT. */
extern uint8_t image_start[] __attribute__((visibility("hidden")));
extern uint8_t image_end[] __attribute__((visibility("hidden")));

static uint64_t heap_used;

uint64_t area_start(void) {
    return address_of(image_start);
}

void *area_allocate(uint64_t size, uint64_t alignment) {
    uint64_t heap = address_of(image_end), start = align_up(heap + heap_used, alignment);

    if (start + size > area_start() + AREA_SIZE - BOOT_PAGE_TABLES_SIZE)
        fail(
            "the ACPI tables and page tables do not fit in the firmware's %lu MiB; give the guest fewer devices "
            "or vCPUs",
            AREA_SIZE / MIB);

    heap_used = start + size - heap;
    return memset(pointer_to(start), 0, size);
}
