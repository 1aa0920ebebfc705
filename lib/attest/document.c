/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/document.h"

#include "lib/base/input.h"

/* Longer runs of digits are base64. */
#define NUMBER_LENGTH_MAX 10

static int add_virsh_line(json_t *object, char *line) {
    char *name = text_trim(strsep(&line, ":"));
    uint64_t number;

    if (!line || !*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        return *name ? REFUSAL_INVALID : 0;
    for (char *at = name; (at = strchr(at, '-'));)
        *at = '_';

    const char *short_name = startswith(name, "sev_");
    bool is_number = strlen(text_trim(line)) <= NUMBER_LENGTH_MAX && text_to_uint64(line, 10, &number);
    json_t *value = is_number ? json_integer((json_int_t)number) : json_string(line);
    return json_object_set_new(object, short_name ? short_name : name, value) < 0 ? -ENOMEM : 0;
}

int document_parse(JsonFile *file, const char *source, const char *text, Error *error) {
    if (strchr("{[/", text[strspn(text, WHITESPACE)]))
        return json_file_parse(file, source, text, error);

    _cleanup_free_ char *copy = strdup(text);
    *file = (JsonFile){.source = source, .error = error, .root = json_object()};
    if (!copy || !file->root)
        return -ENOMEM;

    unsigned number = 1;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")); number++) {
        int r = add_virsh_line(file->root, line);

        if (r > 0)
            return refuse(
                error, r,
                "%s:%u: neither JSON nor virsh's \"name: value\"; give what nsevctl prints with --json",
                source, number);
        if (r < 0)
            return r;
    }
    return 0;
}

int document_read(JsonFile *file, const char *path, Error *error) {
    _cleanup_free_ char *text = NULL;

    int r = input_read(path, &text, error);
    return r != 0 ? r : document_parse(file, input_name(path), text, error);
}

void document_get_base64(JsonFile *file, const char *key, size_t min, size_t max, Blob *ret) {
    json_file_require(file, file->root, key);

    const char *text = json_file_get_string(file, file->root, key);
    if (!text)
        return;

    int r = blob_from_base64(file->source, text, ret, NO_REASONS);
    if (r < 0)
        file->result = r;
    else if (r > 0)
        json_file_complain(file, file->root, key, "\"%s\" is not base64; copy it again", key);
    else if (ret->size < min || ret->size > max)
        json_file_complain(file, file->root, key,
                           "\"%s\" is %s: it has %zu bytes, and needs %s %zu; copy it again", key,
                           ret->size < min ? "truncated" : "oversized", ret->size,
                           min == max        ? "exactly"
                           : ret->size < min ? "at least"
                                             : "at most",
                           ret->size < min ? min : max);
}
