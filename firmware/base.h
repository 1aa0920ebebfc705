/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)
#define PAGE_SIZE (4 * KIB)

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define _packed_ __attribute__((packed))

/* The alignment is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment) {
    return (value + alignment - 1) & ~(alignment - 1);
}

/* Memory is identity-mapped throughout. */
static inline uint64_t address_of(const volatile void *pointer) {
    return (uintptr_t)pointer;
}

static inline void *pointer_to(uint64_t address) {
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* The compiler may call these of its own accord, so they have their standard names. */
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *a, const void *b, size_t size);
int strncmp(const char *a, const char *b, size_t size);
