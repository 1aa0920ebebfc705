/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/uuid.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <sys/random.h>

#include "lib/base/text.h"

#define UUID_BYTES 16

static void uuid_format(const uint8_t bytes[static UUID_BYTES], Uuid *ret) {
    static const char digits[] = "0123456789abcdef";
    char *out = ret->text;

    for (size_t i = 0; i < UUID_BYTES; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *out++ = '-';
        *out++ = digits[bytes[i] >> 4];
        *out++ = digits[bytes[i] & 0xf];
    }
    *out = '\0';
}

bool uuid_parse(const char *text, Uuid *ret) {
    uint8_t bytes[UUID_BYTES];

    text += strspn(text, WHITESPACE);
    for (size_t i = 0; i < UUID_BYTES; i++, text += 2) {
        text += strspn(text, "- ");
        if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
            return false;
        bytes[i] = (uint8_t)strtoul((const char[]){text[0], text[1], '\0'}, NULL, 16);
    }
    if (text[strspn(text, WHITESPACE)] != '\0')
        return false;
    uuid_format(bytes, ret);
    return true;
}

int uuid_generate(Uuid *ret) {
    uint8_t bytes[UUID_BYTES];

    if (getrandom(bytes, sizeof(bytes), 0) < 0)
        return -errno;
    bytes[6] = (bytes[6] & 0x0f) | 0x40; /* version 4 */
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    uuid_format(bytes, ret);
    return 0;
}
