/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <systemd/sd-id128.h>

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

typedef sd_id128_t Guid;

/* `text` must be valid. The bytes are in the order in which they are written, as in RFC 4122. */
static inline Guid guid_plain(const char *text) {
    Guid guid = {0};

    sd_id128_from_string(text, &guid);
    return guid;
}

/* UEFI stores the first three groups backwards. */
static inline Guid guid_uefi(const char *text) {
    Guid guid = guid_plain(text);

    memcpy(guid.bytes,
           (uint8_t[]){guid.bytes[3], guid.bytes[2], guid.bytes[1], guid.bytes[0], guid.bytes[5],
                       guid.bytes[4], guid.bytes[7], guid.bytes[6]},
           8);
    return guid;
}

static inline bool guid_is_at(Guid guid, const uint8_t *at) {
    return memcmp(guid.bytes, at, GUID_SIZE) == 0;
}
