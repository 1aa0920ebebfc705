/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "policy/patterns.h"

#include <unicase.h>
#include <unictype.h>

#include "lib/base/pattern.h"
#include "lib/domain/tenant-name.h"

#define ZERO_WIDTH_NON_JOINER 0x200c
#define ZERO_WIDTH_JOINER 0x200d
#define OR_ESCAPE ", or put a backslash before a character that is part of the name"

/* Syntax from elsewhere that a shell pattern would take for plain text. */
static const char *foreign_syntax(const char *pattern, const char *start, const char *end) {
    const char *brace = *start == '{' ? strchr(start, '}') : NULL;

    if (strchr(",;|", *start) || (brace && memmem(start, (size_t)(brace - start), "..", 2)))
        return "is one pattern, not a list; give each name its own string" OR_ESCAPE;
    if (start == pattern && *start == '!')
        return "cannot negate; list the exceptions in an earlier entry" OR_ESCAPE;
    if ((start == pattern && *start == '^') || (*start == '[' && streq(end, "+")))
        return "is a shell pattern, not a regular expression; use *, ? and [...]" OR_ESCAPE;
    if (*start == '\\' && uc_is_alnum((uint8_t)start[1]) && (uint8_t)start[1] < 0x80)
        return "has a backslash before a letter or digit, where it does nothing; remove it, or double it";
    if (startswith(start, "[:") && end - start > 4 && end[-2] == ':')
        return "has a class outside brackets; write it like [[:digit:]]";
    return NULL;
}

static const char *find_mistake(const char *pattern) {
    const char *mistake = NULL;

    for (const char *start = pattern, *end = start; *start && !mistake; start = end)
        if (!(mistake = pattern_skip_element(&end)))
            mistake = foreign_syntax(pattern, start, end);
    return mistake;
}

/* Persian and Indic words and emoji are spelled with joiners and variation selectors, so those may stay. */
static uint32_t find_invisible(const char *pattern) {
    for (uint32_t before = 0, c; (c = utf8_take(&pattern)); before = c)
        if (c != ' ' && before != '\\' &&
            (uc_is_property_white_space(c) || uc_is_property_default_ignorable_code_point(c)) &&
            !(before >= 0x80 &&
              (c == ZERO_WIDTH_NON_JOINER || c == ZERO_WIDTH_JOINER || uc_is_property_variation_selector(c))))
            return c;
    return 0;
}

/* Brackets match one character, but a letter such as the German sharp s folds to two. */
static uint32_t find_unfoldable(const char *pattern) {
    for (const char *at = pattern, *end = at; *at && !pattern_skip_element(&end); at = end)
        for (bool bracket = *at == '['; bracket && at < end;) {
            uint32_t c = utf8_take(&at), folded[16];
            size_t length = ELEMENTSOF(folded);

            if (u32_casefold(&c, 1, NULL, UNINORM_NFC, folded, &length) && length > 1)
                return c;
        }
    return 0;
}

static void check_pattern(JsonFile *file, json_t *string, const char *pattern, const char *mistake) {
    uint32_t invisible = find_invisible(pattern);

    if (mistake)
        json_file_complain(file, string, NULL, "the pattern \"%s\" %s", pattern, mistake);
    if (invisible)
        json_file_complain(file, string, NULL,
                           "the pattern \"%s\" holds U+%04X, which is invisible or looks like a space; "
                           "retype it" OR_ESCAPE,
                           pattern, invisible);
}

static void read_pattern(JsonFile *file, json_t *string, char ret[static PATTERN_SIZE]) {
    if (!text_copy(ret, PATTERN_SIZE, json_string_value(string)) || !*text_trim(ret) ||
        !text_is_printable(ret))
        json_file_complain(file, string, NULL, "a pattern must be 1 to %d bytes, with no control characters",
                           PATTERN_SIZE - 1);
}

/* Folded names have no capitals, so the class of those has to stand for the small letters. */
static char *fold_pattern(const char *pattern) {
    char *folded = tenant_fold(pattern);

    for (char *at = folded; at && (at = strstr(at, "[:upper:]"));)
        at = mempcpy(at, "[:lower:]", strlen("[:lower:]"));
    return folded;
}

void pattern_read_tenant(JsonFile *file, json_t *string, StringList *written, StringList *folded) {
    char pattern[PATTERN_SIZE];

    read_pattern(file, string, pattern);

    _cleanup_free_ char *key = fold_pattern(pattern);
    if (!key) {
        folded->failed = true;
        return;
    }
    string_list_add(written, pattern);
    string_list_add(folded, key);

    uint32_t unfoldable = find_unfoldable(pattern);
    check_pattern(file, string, pattern, find_mistake(key));
    if (unfoldable)
        json_file_complain(file, string, NULL,
                           "the pattern \"%s\" has U+%04X in brackets, but without regard to case that is "
                           "several characters; take it out of the brackets",
                           pattern, unfoldable);
}

void pattern_read_name(JsonFile *file, json_t *string, char ret[static PATTERN_SIZE]) {
    read_pattern(file, string, ret);

    const char *mistake = find_mistake(ret);
    for (const char *at = ret; *at && !mistake; pattern_skip_element(&at))
        if (*at == '/')
            mistake = "has a '/', which libvirt allows in no name; remove it";
    check_pattern(file, string, ret, mistake);
}

bool patterns_match(const StringList *patterns, const char *text) {
    FOREACH_STRING (pattern, patterns)
        if (pattern_matches(*pattern, text))
            return true;
    return false;
}

bool pattern_shadows(const char *earlier, const char *later) {
    if (streq(earlier, later))
        return true;
    /* A star is the only wildcard that may stand for another pattern's wildcards. */
    if (strpbrk(later, "[\\") && !streq(earlier, "*"))
        return false;
    if (strpbrk(earlier, "?[\\") && strpbrk(later, "*?"))
        return false;
    return pattern_matches(earlier, later);
}

bool pattern_is_literal(const char *pattern) {
    return !strpbrk(pattern, "*?[\\");
}
