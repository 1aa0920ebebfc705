/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <jansson.h>

#include "lib/base/error.h"
#include "lib/base/text.h"

#define _cleanup_json_ _cleanup_(json_decrefp)

/*
 * A configuration file being read. Each getter leaves its output alone if the member is absent. If the member
 * is wrong it reports the file, line and cause, and sets `result`, so that a reader can go on and report
 * every mistake at once.
 */
typedef struct JsonFile {
    const char *source;
    json_t *root;
    unsigned *lines; /* where each value begins, in document order */
    size_t n_lines;
    Error *error;
    int result;
} JsonFile;

/* Takes decoded text holding an object with "format": 1. Comments are allowed. */
int json_file_parse(JsonFile *file, const char *source, const char *text, Error *error);
void json_file_done(JsonFile *file);

/* Reports a mistake in a member of `parent`, or in `parent` itself if there is no such member. */
void json_file_complain(JsonFile *file, json_t *parent, const char *key, const char *format, ...)
    _printf_(4, 5);

void json_file_check_keys(JsonFile *file, json_t *object, const char *const *known);
void json_file_require(JsonFile *file, json_t *object, const char *key);

/* These return NULL if the member is absent, null or of another type. */
json_t *json_file_get_object(JsonFile *file, json_t *object, const char *key);
json_t *json_file_get_array(JsonFile *file, json_t *object, const char *key, json_type item_type);
const char *json_file_get_string(JsonFile *file, json_t *object, const char *key);

void json_file_get_bool(JsonFile *file, json_t *object, const char *key, bool *value);
void json_file_get_number(JsonFile *file, json_t *object, const char *key, uint64_t min, uint64_t max,
                          uint64_t *value);
/* Takes a number of MiB, or a string such as "8G". */
void json_file_get_mib(JsonFile *file, json_t *object, const char *key, uint64_t min, uint64_t max,
                       uint64_t *value);
void json_file_get_text(JsonFile *file, json_t *object, const char *key, char *buffer, size_t size);
/* These give an index into the vocabulary. */
int json_file_get_word(JsonFile *file, json_t *object, const char *key, const char *const *vocabulary,
                       int fallback);
int json_file_item_word(JsonFile *file, json_t *item, const char *key, const char *const *vocabulary);

/* These take `value` over. A failure frees the container and leaves NULL, so only the end needs a check. */
void json_build_item(json_t **array, json_t *value);
void json_build_member(json_t **object, const char *key, json_t *value);

json_t *json_hex(uint64_t number);
json_t *json_from_string_list(const StringList *list);

/* For JSON that needs no checking. A missing member reads as "", 0, false or an empty array. */

/* These declare `item`, and set it to each element of an array, or of an array member. */
#define FOREACH_ELEMENT(item, array)                                                         \
    for (size_t _##item##_index = 0, _##item##_once = 1; _##item##_once; _##item##_once = 0) \
        for (json_t * item; ((item) = json_array_get(array, _##item##_index)); _##item##_index++)
#define FOREACH_ITEM(item, object, key) FOREACH_ELEMENT (item, json_object_get(object, key))

static inline const char *member_text(json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static inline bool member_is(json_t *object, const char *key, const char *text) {
    return streq(member_text(object, key), text);
}

static inline uint64_t member_number(json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static inline double member_real(json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static inline bool member_is_true(json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static inline size_t member_count(json_t *object, const char *key) {
    return json_array_size(json_object_get(object, key));
}

/* In an array of objects, the first whose `field` is `text`; or NULL. */
static inline json_t *member_find(json_t *object, const char *key, const char *field, const char *text) {
    FOREACH_ITEM (item, object, key)
        if (member_is(item, field, text))
            return item;
    return NULL;
}

/* Whether an array of strings has `text`. */
static inline bool member_contains(json_t *object, const char *key, const char *text) {
    FOREACH_ITEM (item, object, key)
        if (streq_ptr(json_string_value(item), text))
            return true;
    return false;
}
