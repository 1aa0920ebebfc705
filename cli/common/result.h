/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"
#include "lib/base/uuid.h"

/* Reads the members of a JSON result. A member that is missing reads as "", 0, false or an empty array. */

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

/* Whether a guest's name or UUID is `wanted`. */
static inline bool guest_is_named(json_t *guest, const char *wanted) {
    Uuid uuid;

    return member_is(guest, "name", wanted) ||
           (uuid_parse(wanted, &uuid) && member_is(guest, "uuid", uuid.text));
}

/* Whether an array of strings has `text`. */
static inline bool member_contains(json_t *object, const char *key, const char *text) {
    FOREACH_ITEM (item, object, key)
        if (streq_ptr(json_string_value(item), text))
            return true;
    return false;
}
