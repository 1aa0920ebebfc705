/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/input.h"

#include <fcntl.h>
#include <iconv.h>
#include <stdio.h>
#include <strings.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define UTF8_BOM "\xef\xbb\xbf"

const char *input_name(const char *path) {
    return streq(path, "-") ? "<stdin>" : path;
}

unsigned input_line_at(const char *text, const char *position) {
    unsigned line = 1;

    for (; text < position; text++)
        line += *text == '\n';
    return line;
}

/* XML and JSON both begin with an ASCII character, so zero bytes give away a wide encoding with no mark. */
static const char *wide_encoding(const uint8_t *b, size_t size) {
    if (size >= 4 && b[0] == 0 && b[1] == 0 && b[3] != 0)
        return "UTF-32BE";
    if (size >= 4 && b[0] != 0 && b[2] == 0 && b[3] == 0)
        return "UTF-32LE";
    if (size >= 2 && ((b[0] == 0xfe && b[1] == 0xff) || (b[0] == 0 && b[1] != 0)))
        return "UTF-16BE";
    if (size >= 2 && ((b[0] == 0xff && b[1] == 0xfe) || (b[0] != 0 && b[1] == 0)))
        return "UTF-16LE";
    return NULL;
}

/* Finds an XML declaration at the start of the text, and returns its length. */
static size_t find_declaration(const char *text, size_t size, size_t *ret_offset) {
    size_t offset = 0;

    while (offset < size && text[offset] && strchr(WHITESPACE, text[offset]))
        offset++;
    *ret_offset = offset;
    if (size - offset < 6 || memcmp(text + offset, "<?xml", 5) != 0 || !strchr(WHITESPACE, text[offset + 5]))
        return 0;

    const char *end = memmem(text + offset, size - offset, "?>", 2);
    return end ? (size_t)(end + 2 - (text + offset)) : 0;
}

static const char *declared_encoding(const char *bytes, size_t size, char name[static 41]) {
    char declaration[256];
    size_t offset, length = find_declaration(bytes, size, &offset);

    snprintf(declaration, sizeof(declaration), "%.*s", (int)length, bytes + offset);

    const char *attribute = strstr(declaration, "encoding");
    if (!attribute || sscanf(attribute, "encoding = %*1[\"']%40[A-Za-z0-9._-]", name) != 1)
        return NULL;
    /* A declaration that could be read as ASCII is not in UTF-16, whatever it says. */
    return strncasecmp(name, "utf", 3) == 0 ? NULL : name;
}

static int convert(const char *source, const char *encoding, const char *bytes, size_t size, char **ret,
                   size_t *ret_size, Error *error) {
    size_t room = size * 4;
    _cleanup_free_ char *text = malloc(room + 1);
    char *in = (char *)bytes, *out = text;

    if (!text)
        return -ENOMEM;

    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return refuse(error, REFUSAL_INVALID, "%s:1: unknown encoding \"%s\"; save the file as UTF-8", source,
                      encoding);
    size_t converted = iconv(converter, &in, &size, &out, &room);
    iconv_close(converter);
    if (converted == (size_t)-1)
        return refuse(error, REFUSAL_INVALID, "%s:%u: this is not valid %s; save the file as UTF-8", source,
                      input_line_at(text, out), encoding);
    *ret_size = (size_t)(out - text);
    *ret = TAKE_PTR(text);
    return 0;
}

static int normalize(const char *source, const char *bytes, size_t size, char **ret, Error *error) {
    _cleanup_free_ char *text = malloc(size + 1);
    char *out = text;

    if (!text)
        return -ENOMEM;
    for (size_t i = size >= 3 && memcmp(bytes, UTF8_BOM, 3) == 0 ? 3 : 0; i < size;) {
        uint32_t c = 0;
        size_t length = utf8_decode(bytes + i, size - i, &c);

        if (length == 0 || c == 0)
            return refuse(error, REFUSAL_INVALID,
                          "%s:%u: byte 0x%02x is not UTF-8 text; save the file as UTF-8", source,
                          input_line_at(text, out), (uint8_t)bytes[i]);
        if (c != '\r')
            out = mempcpy(out, bytes + i, length);
        else if (i + 1 == size || bytes[i + 1] != '\n')
            *out++ = '\n';
        i += length;
    }
    *out = '\0';

    size_t offset, length = find_declaration(text, (size_t)(out - text), &offset);
    for (size_t i = offset; i < offset + length; i++)
        if (text[i] != '\n')
            text[i] = ' ';
    *ret = TAKE_PTR(text);
    return 0;
}

static int refuse_size(const char *source, size_t limit, Error *error) {
    return refuse(error, REFUSAL_INVALID, "%s: larger than the limit of %s; check that it is the right file",
                  source, format_kib(limit / 1024).text);
}

int input_decode(const char *source, const char *bytes, size_t size, char **ret_text, Error *error) {
    _cleanup_free_ char *converted = NULL;
    char declared[41];

    if (size > INPUT_SIZE_MAX)
        return refuse_size(source, INPUT_SIZE_MAX, error);

    const char *encoding = wide_encoding((const uint8_t *)bytes, size);
    if (!encoding)
        encoding = declared_encoding(bytes, size, declared);

    int r = encoding ? convert(source, encoding, bytes, size, &converted, &size, error) : 0;
    return r != 0 ? r : normalize(source, converted ? converted : bytes, size, ret_text, error);
}

int input_from_string(const char *source, const char *string, char **ret_text, Error *error) {
    size_t size = strlen(string);

    return size > INPUT_SIZE_MAX ? refuse_size(source, INPUT_SIZE_MAX, error)
                                 : normalize(source, string, size, ret_text, error);
}

int input_refuse_errno(const char *path, int r, Error *error) {
    if (r == -ENOMEM || r == -EIO)
        return fault(error, r, "cannot read %s", input_name(path));
    return refuse(error, REFUSAL_INVALID, "cannot read %s: %s", input_name(path), strerror(-r));
}

int input_open(const char *path, int *ret_fd, Error *error) {
    *ret_fd = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                               : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return *ret_fd < 0 ? input_refuse_errno(path, -errno, error) : 0;
}

int input_read_raw(const char *path, size_t limit, char **ret_bytes, size_t *ret_size, Error *error) {
    _cleanup_close_ int fd = -1;

    int r = input_open(path, &fd, error);
    if (r == 0 && (r = fd_read_all(fd, limit, ret_bytes, ret_size)) != 0)
        return r == -EFBIG ? refuse_size(input_name(path), limit, error) : input_refuse_errno(path, r, error);
    return r;
}

int input_read(const char *path, char **ret_text, Error *error) {
    _cleanup_free_ char *bytes = NULL;
    size_t size = 0;

    int r = input_read_raw(path, INPUT_SIZE_MAX, &bytes, &size, error);
    return r != 0 ? r : input_decode(input_name(path), bytes, size, ret_text, error);
}
