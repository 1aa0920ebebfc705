/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/macro.h"

/* Fields of AMD's and UEFI's structures, which are little-endian and need not be aligned. */

static inline uint64_t read_le(const uint8_t *at, size_t size) {
    uint64_t value = 0;

    while (size-- > 0)
        value = value << 8 | at[size];
    return value;
}

static inline uint32_t read_le32(const uint8_t *at) {
    return (uint32_t)read_le(at, 4);
}

/* Returns the end of the field. */
static inline uint8_t *write_le(uint8_t *at, size_t size, uint64_t value) {
    for (; size > 0; size--, value >>= 8)
        *at++ = (uint8_t)value;
    return at;
}

static inline bool bytes_are_zero(const uint8_t *bytes, size_t size) {
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

#define GUEST_PAGE_SIZE ((size_t)4096)
#define GUID_SIZE 16

typedef struct Guid {
    uint8_t bytes[GUID_SIZE];
} Guid;

#define BYTE_OF(value, index) ((uint8_t)((uint64_t)(value) >> 8 * (index)))
#define GUID_TAIL(d, e)                                                                                      \
    BYTE_OF(d, 1), BYTE_OF(d, 0), BYTE_OF(e, 5), BYTE_OF(e, 4), BYTE_OF(e, 3), BYTE_OF(e, 2), BYTE_OF(e, 1), \
        BYTE_OF(e, 0)

/* Initializers from a GUID's five groups. UEFI stores the first three backwards. */
#define GUID_UEFI(a, b, c, d, e)                                                                      \
    {                                                                                                 \
        {                                                                                             \
            BYTE_OF(a, 0), BYTE_OF(a, 1), BYTE_OF(a, 2), BYTE_OF(a, 3), BYTE_OF(b, 0), BYTE_OF(b, 1), \
                BYTE_OF(c, 0), BYTE_OF(c, 1), GUID_TAIL(d, e)                                         \
        }                                                                                             \
    }
#define GUID_RFC4122(a, b, c, d, e)                                                                   \
    {                                                                                                 \
        {                                                                                             \
            BYTE_OF(a, 3), BYTE_OF(a, 2), BYTE_OF(a, 1), BYTE_OF(a, 0), BYTE_OF(b, 1), BYTE_OF(b, 0), \
                BYTE_OF(c, 1), BYTE_OF(c, 0), GUID_TAIL(d, e)                                         \
        }                                                                                             \
    }

static inline bool guid_is_at(const Guid *guid, const uint8_t *at) {
    return memcmp(guid->bytes, at, GUID_SIZE) == 0;
}
