/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

/* Reports, certificates and the like are far smaller than this. */
#define BLOB_SIZE_MAX MIB
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

/* Bytes on the heap. */
typedef struct Blob {
    uint8_t *bytes;
    size_t size;
} Blob;

void blob_done(Blob *blob);
#define _cleanup_blob_ _cleanup_(blob_done)

/* Reads a file byte for byte. */
int blob_read_raw(const char *path, size_t limit, Blob *ret, Error *error);

/* Takes binary data as it is, or written as hex, base64 or PEM blocks, which are joined. */
int blob_decode(const char *source, const uint8_t *bytes, size_t size, Blob *ret, Error *error);
int blob_read(const char *path, Blob *ret, Error *error);

/* Both ignore white space. */
int blob_from_hex(const char *source, const char *text, Blob *ret, Error *error);
int blob_from_base64(const char *source, const char *text, Blob *ret, Error *error);

/* NULL when out of memory. */
char *base64_format(const uint8_t *bytes, size_t size);

#define HEX_BYTES_MAX 64

typedef struct HexText {
    char text[2 * HEX_BYTES_MAX + 1];
} HexText;

HexText hex_format(const uint8_t *bytes, size_t size);
#define HEX_OF(array) hex_format((array), sizeof(array)).text
