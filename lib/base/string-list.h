/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdarg.h>

#include "lib/base/macro.h"

/* A zeroed list is empty. Running out of memory sets `failed`, so a run of additions needs one check. */
typedef struct StringList {
    char **items;
    size_t count;
    bool failed;
} StringList;

#define FOREACH_STRING(item, list) \
    for (char **item = (list)->items; (item) && (item) < (list)->items + (list)->count; (item)++)

void string_list_done(StringList *list);
void string_list_add(StringList *list, const char *text);
void string_list_addf(StringList *list, const char *format, ...) _printf_(2, 3);
/* Adds a program's option and its formatted value. */
#define string_list_add_option(list, option, ...) \
    (string_list_add((list), (option)), string_list_addf((list), __VA_ARGS__))
void string_list_extend(StringList *list, const StringList *more);
bool string_list_contains(const StringList *list, const char *text);
bool string_list_equal(const StringList *a, const StringList *b);
char *string_list_join(const StringList *list, const char *separator);

/* Adds a line for people to read. Whatever it quotes, it stays one printable line. Repeats are dropped. */
void string_list_say(StringList *list, const char *format, ...) _printf_(2, 3);
void string_list_say_lines(StringList *list, const char *lines);
/* The same for text that is formatted already, which it frees. NULL stands for want of memory. */
void string_list_say_text(StringList *list, char *text);
