/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/blob.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <strings.h>

#include "lib/base/input.h"
#include "lib/base/text.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"
#define HEX_SEPARATORS WHITESPACE ":"
#define PEM_BEGIN "-----BEGIN "
#define PEM_END "-----END "

void blob_done(Blob *blob) {
    free(blob->bytes);
    *blob = (Blob){0};
}

int blob_read_raw(const char *path, size_t limit, Blob *ret, Error *error) {
    char *bytes = NULL;

    int r = input_read_raw(path, limit, &bytes, &ret->size, error);
    ret->bytes = (uint8_t *)bytes;
    return r;
}

static const char *skip_hex_prefix(const char *text) {
    text += strspn(text, WHITESPACE);
    return strncasecmp(text, "0x", 2) == 0 ? text + 2 : text;
}

static bool text_is_hex(const char *text) {
    text = skip_hex_prefix(text);
    return !text[strspn(text, HEX_DIGITS HEX_SEPARATORS)];
}

int blob_from_hex(const char *source, const char *text, Blob *ret, Error *error) {
    _cleanup_free_ char *digits = text_without(skip_hex_prefix(text), HEX_SEPARATORS);
    _cleanup_blob_ Blob blob = {.bytes = calloc(strlen(text) + 1, 1)};

    if (!digits || !blob.bytes)
        return -ENOMEM;
    if (!text_is_hex(text))
        return refuse(error, REFUSAL_INVALID, "%s: \"%.40s\" is not hexadecimal; use only 0 to 9 and a to f",
                      source, text);
    if (!OPENSSL_hexstr2buf_ex(blob.bytes, strlen(text), &blob.size, digits, '\0'))
        return refuse(error, REFUSAL_INVALID,
                      "%s: an odd number of hexadecimal digits, %zu, so it is truncated; copy it again",
                      source, strlen(digits));
    *ret = (Blob){TAKE_PTR(blob.bytes), blob.size};
    return 0;
}

/* Decodes a part of `text` onto the end of `blob`, which has room for all of it. */
static int append_base64(const char *source, const char *text, const char *start, const char *end, Blob *blob,
                         Error *error) {
    _cleanup_free_ uint8_t *digits = malloc((size_t)(end - start) + 4);
    size_t n_digits = 0;
    bool padded = false;

    if (!digits)
        return -ENOMEM;
    for (const char *at = start; at < end; at++) {
        uint8_t c = *at == '-' ? '+' : *at == '_' ? '/' : (uint8_t)*at; /* the alphabet for URLs too */

        if (!padded && strchr(BASE64_DIGITS, c))
            digits[n_digits++] = c;
        else if (c == '=')
            padded = true;
        else if (!strchr(WHITESPACE, c))
            return refuse(
                error, REFUSAL_INVALID,
                "%s:%u: \"%.12s\" is neither hexadecimal nor base64; give the data alone, with no other text",
                source, input_line_at(text, at), at);
    }
    if (n_digits % 4 == 1)
        return refuse(error, REFUSAL_INVALID, "%s:%u: the base64 is truncated; copy it again", source,
                      input_line_at(text, end));

    /* Padding is optional, and OpenSSL would count it as data. */
    size_t size = n_digits * 3 / 4;
    while (n_digits % 4 != 0)
        digits[n_digits++] = 'A';
    if (EVP_DecodeBlock(blob->bytes + blob->size, digits, (int)n_digits) < 0)
        return -EIO;
    blob->size += size;
    return 0;
}

static int append_pem_blocks(const char *source, const char *text, Blob *blob, Error *error) {
    for (const char *begin = text; (begin = strstr(begin, PEM_BEGIN));) {
        const char *body = strstr(begin + strlen(PEM_BEGIN), "-----"),
                   *end = body ? strstr(body + 5, PEM_END) : NULL;

        if (!end)
            return refuse(error, REFUSAL_INVALID,
                          "%s:%u: this PEM block has no end, so it is truncated; copy it again", source,
                          input_line_at(text, begin));

        int r = append_base64(source, text, body + 5, end, blob, error);
        if (r != 0)
            return r;
        begin = end;
    }
    return 0;
}

int blob_from_base64(const char *source, const char *text, Blob *ret, Error *error) {
    size_t length = strlen(text);
    _cleanup_blob_ Blob blob = {.bytes = malloc(length + 3)};

    if (!blob.bytes)
        return -ENOMEM;

    int r = strstr(text, PEM_BEGIN) ? append_pem_blocks(source, text, &blob, error)
                                    : append_base64(source, text, text, text + length, &blob, error);
    if (r == 0)
        *ret = (Blob){TAKE_PTR(blob.bytes), blob.size};
    return r;
}

static bool has_control_character(const uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (bytes[i] < ' ' && !strchr(WHITESPACE, bytes[i])) /* which finds NUL, as UTF-16 needs */
            return true;
    return false;
}

int blob_decode(const char *source, const uint8_t *bytes, size_t size, Blob *ret, Error *error) {
    _cleanup_free_ char *text = NULL;

    if (size == 0)
        return refuse(error, REFUSAL_INVALID, "%s: the file is empty; check the command that made it",
                      source);

    int r = has_control_character(bytes, size)
                ? REFUSAL_INVALID
                : input_decode(source, (const char *)bytes, size, &text, NO_REASONS);
    if (r < 0)
        return r;
    if (r == 0)
        return text_is_hex(text) ? blob_from_hex(source, text, ret, error)
                                 : blob_from_base64(source, text, ret, error);

    uint8_t *copy = malloc(size);
    if (!copy)
        return -ENOMEM;
    *ret = (Blob){memcpy(copy, bytes, size), size};
    return 0;
}

int blob_read(const char *path, Blob *ret, Error *error) {
    _cleanup_blob_ Blob raw = {0};

    int r = blob_read_raw(path, BLOB_SIZE_MAX, &raw, error);
    return r != 0 ? r : blob_decode(input_name(path), raw.bytes, raw.size, ret, error);
}

char *base64_format(const uint8_t *bytes, size_t size) {
    char *text = malloc(DIV_ROUND_UP(size, 3) * 4 + 1);

    if (text)
        EVP_EncodeBlock((uint8_t *)text, bytes, (int)size);
    return text;
}

HexText hex_format(const uint8_t *bytes, size_t size) {
    HexText hex = {0};

    for (size_t i = 0; i < MIN_OF(size, HEX_BYTES_MAX); i++) {
        hex.text[2 * i] = HEX_DIGITS[bytes[i] >> 4];
        hex.text[2 * i + 1] = HEX_DIGITS[bytes[i] & 0xf];
    }
    return hex;
}
