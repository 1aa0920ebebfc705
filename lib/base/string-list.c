/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/string-list.h"

#include "lib/base/text.h"

void string_list_done(StringList *list) {
    FOREACH_STRING (item, list)
        free(*item);
    free(list->items);
    *list = (StringList){0};
}

static void string_list_consume(StringList *list, char *text) {
    /* The array doubles whenever the count reaches a power of two. */
    bool full = (list->count & (list->count - 1)) == 0;
    char **items =
        text && full ? reallocarray(list->items, 2 * list->count + 1, sizeof(char *)) : list->items;

    if (!text || !items) {
        free(text);
        list->failed = true;
        return;
    }
    items[list->count++] = text;
    list->items = items;
}

void string_list_add(StringList *list, const char *text) {
    string_list_consume(list, strdup(text));
}

void string_list_addf(StringList *list, const char *format, ...) {
    string_list_consume(list, TEXT_FORMAT_REST(format));
}

void string_list_extend(StringList *list, const StringList *more) {
    FOREACH_STRING (item, more)
        if (!string_list_contains(list, *item))
            string_list_add(list, *item);
    list->failed |= more->failed;
}

bool string_list_contains(const StringList *list, const char *text) {
    FOREACH_STRING (item, list)
        if (streq(*item, text))
            return true;
    return false;
}

bool string_list_equal(const StringList *a, const StringList *b) {
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (!streq(a->items[i], b->items[i]))
            return false;
    return true;
}

char *string_list_join(const StringList *list, const char *separator) {
    size_t size = 1;

    FOREACH_STRING (item, list)
        size += strlen(*item) + strlen(separator);

    char *joined = calloc(1, size), *end = joined;
    if (joined)
        FOREACH_STRING (item, list)
            end = stpcpy(stpcpy(end, item == list->items ? "" : separator), *item);
    return joined;
}

void string_list_say_text(StringList *list, char *text) {
    char *line = text_escape(text);

    free(text);
    if (line && string_list_contains(list, line))
        free(line);
    else
        string_list_consume(list, line);
}

void string_list_say_lines(StringList *list, const char *lines) {
    for (const char *end; *lines; lines = end + (*end != '\0')) {
        end = strchrnul(lines, '\n');
        string_list_say(list, "%.*s", (int)(end - lines), lines);
    }
}

void string_list_say(StringList *list, const char *format, ...) {
    string_list_say_text(list, TEXT_FORMAT_REST(format));
}
