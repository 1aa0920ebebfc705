/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/json-file.h"
#include "lib/base/text.h"

typedef enum Style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
} Style;

/* The escape sequence for a style, or "" unless the stream is a terminal that wants colour. */
const char *style(FILE *stream, Style which);
bool terminal_is_utf8(void);

void print_json(json_t *value);

/* For a file that an option names. A reader sees all of its old content or all of the new. */
int output_write(const char *path, const char *text, Error *error);
/* Finds out beforehand what would stop that, for a command that takes long. */
int output_check_writable(const char *path, Error *error);
/* Prints a list of strings, a line each after `prefix`. */
void print_lines(FILE *stream, Style which, const char *prefix, json_t *lines);

/* Members of a result. One that is missing reads as "", 0 or false. */
static inline const char *member_text(json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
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
