/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/macro.h"

#define WHITESPACE " \t\r\n"
#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static inline bool text_consists_of(const char *text, const char *characters) {
    return text[strspn(text, characters)] == '\0';
}

/* These return NULL when out of memory. */
char *text_format(const char *format, ...) _printf_(1, 2);
/* The same, for the arguments that follow `format` in the calling function. */
#define TEXT_FORMAT_REST(format)                                     \
    __extension__({                                                  \
        va_list _rest;                                               \
        char *_text;                                                 \
        va_start(_rest, format);                                     \
        _text = vasprintf(&_text, format, _rest) < 0 ? NULL : _text; \
        va_end(_rest);                                               \
        _text;                                                       \
    })
/* For text of a known, small size, which then needs no freeing and cannot fail. More is cut off. */
typedef struct ShortText {
    char text[320];
} ShortText;

ShortText short_text(const char *format, ...) _printf_(1, 2);

/* Spells out control characters and broken UTF-8 as \xNN, for a terminal or a log. NULL gives NULL. */
char *text_escape(const char *text);

/* Like text_is_printable() and text_escape(), but only for the bytes that sd-bus cannot carry. */
bool text_is_valid(const char *text);
char *text_escape_invalid(const char *text);

bool text_is_printable(const char *text);
/* Where `word` first stands alone in `text`, or NULL. Either may be NULL. */
const char *text_find_word(const char *text, const char *word);

/* A copy without any of those characters. `text` may be NULL, which counts as empty. */
char *text_without(const char *text, const char *characters);

/* Trims in place, and returns its argument. */
char *text_trim(char *text);
/* Returns false if the text did not fit; it is then cut between two characters. */
bool text_copy(char *buffer, size_t size, const char *text);
#define TEXT_COPY(array, text) text_copy((array), sizeof(array), (text))
#define TEXT_APPEND(array, ...) snprintf(strchr((array), 0), sizeof(array) - strlen(array), __VA_ARGS__)

/* The length of the UTF-8 sequence at `text`, or 0 if it is not valid. */
size_t utf8_decode(const char *text, size_t available, uint32_t *ret_code_point);
/* Returns the next character and moves past it. An invalid byte gives a number that is no character's. */
uint32_t utf8_take(const char **text);

/* Accepts only digits of the base, after an optional '+' and, in base 16, "0x". */
bool text_to_uint64(const char *text, int base, uint64_t *ret);
/* The same, with any white space around the number. `text` may be NULL. */
bool text_trimmed_to_uint64(const char *text, int base, uint64_t *ret);

/* Exactly `count` numbers of up to `max`, with `separator` between them. */
bool text_to_numbers(const char *text, const char *separator, int base, uint64_t max, uint64_t *ret,
                     size_t count);

/* A vocabulary is a NULL-terminated array. Look-up ignores case and surrounding space; -1 if unknown. */
int word_lookup(const char *const *vocabulary, const char *word);

/* Whether the list has exactly this word, and whether it has a prefix of this text. Either may be NULL. */
bool words_contain(const char *const *words, const char *word);
bool words_start(const char *const *prefixes, const char *text);
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* How many characters differ, whatever their case. Only the start of a long word is compared. */
size_t text_edit_distance(const char *known, const char *word);

typedef struct WordHint {
    char text[4096];
} WordHint;

/* What to tell somebody who wrote an unknown word: the nearest known one, or else all of them. */
WordHint word_hint(const char *const *vocabulary, const char *word);

/* The line after the one that begins at `line`, or NULL. */
static inline const char *text_next_line(const char *line) {
    line = strchr(line, '\n');
    return line ? line + 1 : NULL;
}

/* Such as "512 MiB" or "1.5 GiB". */
ShortText format_kib(uint64_t kib);
