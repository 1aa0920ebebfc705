/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#define WORD_LENGTH_MAX 63
#define UNICODE_LIMIT 0x110000U

char *text_format(const char *format, ...) {
    return TEXT_FORMAT_REST(format);
}

ShortText short_text(const char *format, ...) {
    ShortText result;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(result.text, sizeof(result.text), format, arguments);
    va_end(arguments);
    return result;
}

size_t utf8_decode(const char *text, size_t available, uint32_t *ret_code_point) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;

    if (bytes[0] < 0x80) {
        *ret_code_point = bytes[0];
        return 1;
    }

    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > available)
        return 0;

    uint32_t c = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        c = c << 6 | (bytes[i] & 0x3f);
    }
    /* Besides surrogates, leave out the noncharacters: sd-bus will not carry them. */
    if (c < smallest[length] || c >= UNICODE_LIMIT || (c >= 0xd800 && c <= 0xdfff) ||
        (c >= 0xfdd0 && c <= 0xfdef) || (c & 0xfffe) == 0xfffe)
        return 0;
    *ret_code_point = c;
    return length;
}

uint32_t utf8_take(const char **text) {
    uint32_t c = UNICODE_LIMIT + (uint8_t)**text;
    size_t length = utf8_decode(*text, strnlen(*text, 4), &c);

    *text += MAX_OF(length, 1);
    return c;
}

/* The length of the character at `text` if it is safe to show, or else 0. */
static size_t printable_length(const char *text) {
    uint32_t c = 0;
    size_t length = utf8_decode(text, strnlen(text, 4), &c);
    bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    bool reorders_or_breaks_line = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);

    return control || reorders_or_breaks_line ? 0 : length;
}

static size_t valid_length(const char *text) {
    return utf8_decode(text, strnlen(text, 4), &(uint32_t){0});
}

static bool all_are(const char *text, size_t (*good_length)(const char *)) {
    for (size_t length; *text; text += length)
        if ((length = good_length(text)) == 0)
            return false;
    return true;
}

bool text_is_printable(const char *text) {
    return all_are(text, printable_length);
}

bool text_is_valid(const char *text) {
    return all_are(text, valid_length);
}

static char *escape_others(const char *text, size_t (*good_length)(const char *)) {
    char *escaped = text ? calloc(1, strlen(text) * 4 + 1) : NULL, *end = escaped;

    while (escaped && *text) {
        size_t length = good_length(text);

        end = length > 0 ? mempcpy(end, text, length) : end + snprintf(end, 5, "\\x%02x", (uint8_t)*text);
        text += MAX_OF(length, 1);
    }
    return escaped;
}

char *text_escape(const char *text) {
    return escape_others(text, printable_length);
}

char *text_escape_invalid(const char *text) {
    return escape_others(text, valid_length);
}

char *text_without(const char *text, const char *characters) {
    char *copy = calloc(1, (text ? strlen(text) : 0) + 1);

    for (char *end = copy; end && text && *text; text++)
        if (!strchr(characters, *text))
            *end++ = *text;
    return copy;
}

char *text_trim(char *text) {
    const char *start = text + strspn(text, WHITESPACE);
    size_t length = strlen(start);

    while (length > 0 && strchr(WHITESPACE, start[length - 1]))
        length--;
    memmove(text, start, length);
    text[length] = '\0';
    return text;
}

bool text_copy(char *buffer, size_t size, const char *text) {
    size_t length = strnlen(text, size);
    bool fits = length < size;

    if (!fits)
        for (length = size - 1; length > 0 && (text[length] & 0xc0) == 0x80;)
            length--;
    memmove(buffer, text, length);
    buffer[length] = '\0';
    return fits;
}

bool text_to_uint64(const char *text, int base, uint64_t *ret) {
    char *end;

    if (*text == '+')
        text++;
    if (!isxdigit((unsigned char)*text))
        return false;
    errno = 0;
    uint64_t value = strtoull(text, &end, base);
    if (errno != 0 || *end != '\0')
        return false;
    *ret = value;
    return true;
}

bool text_trimmed_to_uint64(const char *text, int base, uint64_t *ret) {
    _cleanup_free_ char *copy = text ? strdup(text) : NULL;

    return copy && text_to_uint64(text_trim(copy), base, ret);
}

bool text_to_numbers(const char *text, const char *separator, int base, uint64_t max, uint64_t *ret,
                     size_t count) {
    _cleanup_free_ char *copy = strdup(text);
    char *rest = copy;

    for (size_t i = 0; i < count; i++)
        if (!text_trimmed_to_uint64(strsep(&rest, separator), base, &ret[i]) || ret[i] > max)
            return false;
    return !rest;
}

int word_lookup(const char *const *vocabulary, const char *word) {
    word += strspn(word, WHITESPACE);
    for (int i = 0; vocabulary[i]; i++) {
        size_t length = strlen(vocabulary[i]);

        if (strncasecmp(word, vocabulary[i], length) == 0 &&
            !word[length + strspn(word + length, WHITESPACE)])
            return i;
    }
    return -1;
}

bool words_contain(const char *const *words, const char *word) {
    while (*words && !streq_ptr(*words, word))
        words++;
    return *words;
}

bool words_start(const char *const *prefixes, const char *text) {
    while (text && *prefixes && !startswith(text, *prefixes))
        prefixes++;
    return text && *prefixes;
}

size_t text_edit_distance(const char *known, const char *word) {
    size_t row[WORD_LENGTH_MAX + 1], length = strnlen(word, WORD_LENGTH_MAX);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *known; known++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            size_t replaced =
                diagonal + (tolower((unsigned char)*known) != tolower((unsigned char)word[j - 1]));

            diagonal = row[j];
            row[j] = MIN_OF(replaced, MIN_OF(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static const char *word_nearest(const char *const *vocabulary, const char *word) {
    const char *nearest = NULL;
    size_t length = strlen(word), best = length / 3 + 2;

    for (; *vocabulary; vocabulary++) {
        size_t distance = text_edit_distance(*vocabulary, word);

        /* People shorten: "snp" for "sev-snp". */
        if (distance > 2 && length >= 3 && strcasestr(*vocabulary, word))
            distance = 1;

        /* Two swapped letters count as two edits, so of equals the word with the same length is likelier. */
        bool wins_tie =
            nearest && distance == best && strlen(*vocabulary) == length && strlen(nearest) != length;

        if ((distance < best || wins_tie) && distance < length) {
            best = distance;
            nearest = *vocabulary;
        }
    }
    return nearest;
}

WordHint word_hint(const char *const *vocabulary, const char *word) {
    const char *nearest = word_nearest(vocabulary, word);
    WordHint hint = {"use one of:"};

    if (nearest)
        snprintf(hint.text, sizeof(hint.text), "did you mean \"%s\"?", nearest);
    else
        for (size_t i = 0; vocabulary[i]; i++)
            TEXT_APPEND(hint.text, "%s %s", i > 0 ? "," : "", vocabulary[i]);
    return hint;
}

ShortText format_kib(uint64_t kib) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB"};
    uint64_t scale = 1;
    size_t unit = 0;

    for (; unit + 1 < ELEMENTSOF(units) && kib / scale >= 1024; unit++)
        scale *= 1024;
    return short_text("%.*f %s", kib % scale != 0, (double)kib / (double)scale, units[unit]);
}

/* With a space at each end, and in place of all other white space. */
static char *pad_words(const char *text) {
    char *padded = text_format(" %s ", text);

    for (char *at = padded; at && (at = strpbrk(at, "\t\r\n"));)
        *at = ' ';
    return padded;
}

/* One search, as both texts may be a user's and long: trying each occurrence would take quadratic time. */
const char *text_find_word(const char *text, const char *word) {
    if (!text || isempty(word))
        return NULL;

    _cleanup_free_ char *all = pad_words(text), *wanted = pad_words(word);
    const char *found = all && wanted ? memmem(all, strlen(all), wanted, strlen(wanted)) : NULL;

    return found ? text + (found - all) : NULL;
}
