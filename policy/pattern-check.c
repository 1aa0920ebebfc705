/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "policy/pattern-check.h"

#include <unicase.h>
#include <unictype.h>

#include "lib/base/pattern.h"

#define ZERO_WIDTH_NON_JOINER 0x200c
#define ZERO_WIDTH_JOINER 0x200d
#define OR_ESCAPE ", or put a backslash before a character that is part of the name"

/* Syntax from elsewhere that a shell pattern would take for plain text. */
static const char *foreign_syntax(const char *pattern, const char *start, const char *end) {
    const char *brace = *start == '{' ? strchr(start, '}') : NULL;

    if (strchr(",;|", *start) || (brace && memmem(start, (size_t)(brace - start), "..", 2)))
        return "is one pattern, not a list; give each name its own entry" OR_ESCAPE;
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

static void check_pattern(JsonFile *file, json_t *match, const char *key, const char *pattern,
                          const char *mistake) {
    uint32_t invisible = find_invisible(pattern);

    if (mistake)
        json_file_complain(file, match, key, "the pattern \"%s\" %s", pattern, mistake);
    if (invisible)
        json_file_complain(file, match, key,
                           "the pattern \"%s\" holds U+%04X, which is invisible or looks like a space; "
                           "retype it" OR_ESCAPE,
                           pattern, invisible);
}

void check_tenant_pattern(JsonFile *file, json_t *match, const char *pattern, const char *folded) {
    uint32_t unfoldable = find_unfoldable(pattern);

    check_pattern(file, match, "tenant", pattern, find_mistake(folded));
    if (unfoldable)
        json_file_complain(file, match, "tenant",
                           "the pattern \"%s\" has U+%04X in brackets, but without regard to case that is "
                           "several characters; take it out of the brackets",
                           pattern, unfoldable);
}

void check_name_pattern(JsonFile *file, json_t *match, const char *pattern) {
    const char *mistake = find_mistake(pattern);

    for (const char *at = pattern; *at && !mistake; pattern_skip_element(&at))
        if (*at == '/')
            mistake = "has a '/', which libvirt allows in no domain's name; remove it";
    check_pattern(file, match, "name", pattern, mistake);
}
