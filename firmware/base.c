/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "firmware/base.h"

void *memcpy(void *to, const void *from, size_t size) {
    void *cursor = to;

    __asm__ volatile("rep movsb" : "+D"(cursor), "+S"(from), "+c"(size) : : "memory");
    return to;
}

void *memset(void *to, int byte, size_t size) {
    void *cursor = to;

    __asm__ volatile("rep stosb" : "+D"(cursor), "+c"(size) : "a"(byte) : "memory");
    return to;
}

int memcmp(const void *a, const void *b, size_t size) {
    const uint8_t *left = a, *right = b;

    for (size_t i = 0; i < size; i++)
        if (left[i] != right[i])
            return left[i] - right[i];
    return 0;
}

int strncmp(const char *a, const char *b, size_t size) {
    for (size_t i = 0; i < size && (a[i] || b[i]); i++)
        if (a[i] != b[i])
            return (uint8_t)a[i] - (uint8_t)b[i];
    return 0;
}
