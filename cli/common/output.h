/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdio.h>

#include "lib/base/json-file.h"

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

/* Prints one line. Control characters in it are escaped, so it may quote anything. */
void print_line(FILE *stream, Style which, const char *format, ...) _printf_(3, 4);
/* Prints each string of an array member on its own line, after `prefix`. */
void print_lines(FILE *stream, Style which, const char *prefix, json_t *result, const char *key);
/* Prints the result's "warnings" to standard error. */
void print_warnings(json_t *result);

/* Replaces a file atomically: a reader sees all of its old content or all of the new. */
int output_write(const char *path, const char *text, Error *error);
/* Lets a slow command find out early that output_write() would fail. */
int output_check_writable(const char *path, Error *error);
