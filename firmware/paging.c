/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "firmware/paging.h"

#include "firmware/area.h"

#define ENTRIES_PER_TABLE 512
#define ENTRY_PRESENT 0x01U
#define ENTRY_WRITABLE 0x02U
#define ENTRY_HUGE 0x80U

uint64_t paging_root;

void paging_init(uint64_t end, uint64_t cbit_mask) {
    uint64_t flags = cbit_mask | ENTRY_PRESENT | ENTRY_WRITABLE;
    uint64_t *root = area_allocate(PAGE_SIZE, PAGE_SIZE);
    uint64_t address = 0;

    for (size_t i = 0; i < ENTRIES_PER_TABLE && address < end; i++) {
        uint64_t *table = area_allocate(PAGE_SIZE, PAGE_SIZE);

        root[i] = address_of(table) | flags;
        for (size_t j = 0; j < ENTRIES_PER_TABLE && address < end; j++, address += GIB)
            table[j] = address | flags | ENTRY_HUGE;
    }

    paging_root = address_of(root) | cbit_mask;
    __asm__ volatile("mov %0, %%cr3" : : "r"(paging_root) : "memory");
}
