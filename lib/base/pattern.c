/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/pattern.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <wctype.h>

#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

/* One member of a bracket expression. "[.c.]" and "[=c=]" are POSIX's long spellings of "c". */
static uint32_t take_member(const char **at) {
    const char *p = *at;

    if (p[0] == '[' && (p[1] == '.' || p[1] == '=') && p[2] && p[3] == p[1] && p[4] == ']') {
        *at += 5;
        return (uint8_t)p[2];
    }
    *at += p[0] == '\\' && p[1];
    return utf8_take(at);
}

/* `at` is just past the opening bracket. Classes hold only ASCII, on which all locales agree. */
static const char *match_bracket(const char **at, uint32_t c, bool *ret) {
    bool negated = **at == '!' || **at == '^', found = false;
    char class[16];

    *at += negated;
    for (const char *first = *at; **at != ']' || *at == first;) {
        int length = 0;

        if (!**at)
            return "has a '[' that is never closed; close it, or put a backslash before it";
        if (sscanf(*at, "[:%15[^]:]:]%n", class, &length) == 1 && length > 0) {
            if (!wctype(class))
                return "names an unknown class; use one such as [[:digit:]] or [[:alpha:]]";
            found |= isascii(c) && iswctype(c, wctype(class));
            *at += length;
            continue;
        }

        uint32_t low = take_member(at), high = low;
        if ((*at)[0] == '-' && (*at)[1] && (*at)[1] != ']') {
            ++*at;
            high = take_member(at);
        }
        if (high < low)
            return "has a range that runs backwards; swap its ends";
        found |= low <= c && c <= high;
    }
    ++*at;
    *ret = found != negated;
    return NULL;
}

/* Compares one element other than a star with a character. A malformed element matches nothing. */
static const char *match_element(const char **at, uint32_t c, bool *ret) {
    uint32_t first = utf8_take(at);

    *ret = false;
    if (first == '[')
        return match_bracket(at, c, ret);
    if (first == '\\' && !**at)
        return "ends in a backslash; remove it, or double it";
    *ret = first == '?' || c == (first == '\\' ? utf8_take(at) : first);
    return NULL;
}

const char *pattern_skip_element(const char **pattern) {
    return match_element(pattern, 0, &(bool){false});
}

bool pattern_matches(const char *pattern, const char *text) {
    const char *after_star = NULL, *star_end = NULL;

    while (*text) {
        bool matches = false;

        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = text;
            continue;
        }
        if (*pattern)
            match_element(&pattern, utf8_take(&text), &matches);
        if (matches)
            continue;
        if (!after_star)
            return false;
        /* Only the latest star ever needs to take more. */
        utf8_take(&star_end);
        pattern = after_star;
        text = star_end;
    }
    return !pattern[strspn(pattern, "*")];
}

bool default_names_include(const char *name) {
    _cleanup_free_ char *text = NULL;

    /* If nsevd has not run since the host booted, the copy in its state directory says what it last knew. */
    if (file_read_all(NSEV_RUNTIME_DIR "/" DEFAULT_NAMES_FILE, MIB, &text) == -ENOENT)
        file_read_all(NSEV_STATE_DIR "/" DEFAULT_NAMES_FILE, MIB, &text);
    for (char *rest = text, *pattern; (pattern = strsep(&rest, "\n"));)
        if (*pattern && (!name || pattern_matches(pattern, name)))
            return true;
    return false;
}
