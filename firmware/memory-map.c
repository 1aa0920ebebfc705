/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The guest's physical memory: QEMU's E820 map, corrected for Linux, and what has been placed in it. */

#include "firmware/memory-map.h"

#include "firmware/area.h"
#include "firmware/fail.h"
#include "firmware/fw-cfg.h"

#define E820_RAM 1
#define E820_RESERVED 2
#define E820_NVS 4

/* QEMU calls this RAM, but the chipset sends it to video memory and ROMs. */
#define LEGACY_HOLE_START (640 * KIB)
#define LEGACY_HOLE_END MIB

typedef struct Range {
    uint64_t start;
    uint64_t end;
    uint32_t type;
    /* Nothing has been placed from here to the end. */
    uint64_t vacant;
} Range;

static Range ranges[E820_ENTRIES_MAX];
static size_t range_count;

/* QEMU lists RAM in ascending order. Neighbours are joined, so that a kernel can lie across them. */
static void add(uint64_t start, uint64_t end, uint32_t type) {
    if (start >= end)
        return;

    if (range_count > 0 && ranges[range_count - 1].end == start && ranges[range_count - 1].type == type)
        ranges[range_count - 1].end = end;
    else if (range_count < ELEMENTSOF(ranges))
        ranges[range_count++] = (Range){.start = start, .end = end, .type = type, .vacant = start};
    else
        fail("the memory map has more than %lu entries; give the guest fewer and larger address ranges",
             ELEMENTSOF(ranges));
}

/* Adds the RAM that lies before a hole, and returns where RAM goes on. */
static uint64_t add_ram_before(uint64_t start, uint64_t end, uint64_t hole_start, uint64_t hole_end) {
    if (end <= hole_start || start >= hole_end)
        return start;
    add(start, hole_start, E820_RAM);
    return hole_end;
}

void memory_map_init(void) {
    FwCfgItem file = fw_cfg_file("etc/e820");
    E820Entry *entries = area_allocate(file.size, 1);

    fw_cfg_read(file, 0, entries, file.size);
    for (size_t i = 0; i < file.size / sizeof(*entries); i++) {
        uint64_t start = entries[i].start, end = start + entries[i].size;

        if (entries[i].type == E820_RAM) {
            start = add_ram_before(start, end, LEGACY_HOLE_START, LEGACY_HOLE_END);
            start = add_ram_before(start, end, area_start(), area_start() + AREA_SIZE);
        }
        add(start, end, entries[i].type);
    }

    /* Linux maps NVS with the C-bit, as it must the mailbox and the tables, and reserved memory without. */
    add(area_start(), area_start() + AREA_SIZE, E820_NVS);
}

void memory_map_reserve(uint64_t start, uint64_t size) {
    add(start, start + size, E820_RESERVED);
}

uint64_t memory_map_ram_end(void) {
    uint64_t end = 0;

    for (const Range *range = ranges; range < ranges + range_count; range++)
        if (range->type != E820_RESERVED && range->end > end)
            end = range->end;
    return end;
}

uint64_t memory_map_place(const char *what, uint64_t size, uint64_t alignment, uint64_t lowest) {
    for (Range *range = ranges; range < ranges + range_count; range++) {
        uint64_t start = align_up(range->vacant > lowest ? range->vacant : lowest, alignment);

        if (range->type == E820_RAM && start < range->end && size <= range->end - start) {
            range->vacant = start + size;
            return start;
        }
    }
    fail("no range of RAM has %lu MiB left for the %s; give the guest more memory, or larger address ranges",
         align_up(size, MIB) / MIB, what);
}

uint8_t memory_map_export(E820Entry ret[static E820_ENTRIES_MAX]) {
    for (size_t i = 0; i < range_count; i++)
        ret[i] = (E820Entry){ranges[i].start, ranges[i].end - ranges[i].start, ranges[i].type};
    return (uint8_t)range_count;
}
