/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "firmware/base.h"

/* As many as Linux's boot parameters hold. */
#define E820_ENTRIES_MAX 128

typedef struct _packed_ E820Entry {
    uint64_t start;
    uint64_t size;
    uint32_t type;
} E820Entry;

void memory_map_init(void);
void memory_map_reserve(uint64_t start, uint64_t size);
uint64_t memory_map_ram_end(void);

/* Finds room at or above `lowest` for something that Linux is told of, and will free. `what` names it. */
uint64_t memory_map_place(const char *what, uint64_t size, uint64_t alignment, uint64_t lowest);

/* Returns the number of entries. */
uint8_t memory_map_export(E820Entry ret[static E820_ENTRIES_MAX]);
