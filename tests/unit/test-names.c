/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Comparing, matching and suggesting names. */

#include <fnmatch.h>

#include "lib/base/pattern.h"
#include "lib/domain/tenant-name.h"
#include "tests/unit/testing.h"

static void test_tenants_are_equal_whatever_their_case_and_composition(_unused_ void **state) {
    _cleanup_free_ char *key = tenant_fold("ZU\u0308RICH"), *empty = tenant_fold("");

    assert_string_equal(key, "z\u00fcrich");
    assert_string_equal(empty, "");
    assert_true(tenant_equal("Z\u00dcRICH", "zu\u0308rich"));
    assert_false(tenant_equal("zurich", "z\u00fcrich"));
    assert_false(tenant_equal("a\xff", "a\xfe"));
    assert_false(tenant_equal("a\xff", "a\ufffd"));
}

static bool is_well_formed(const char *pattern) {
    while (*pattern)
        if (pattern_skip_element(&pattern))
            return false;
    return true;
}

static void test_ascii_patterns_match_as_in_fnmatch(_unused_ void **state) {
    static const char *const parts[] = {"a", "b", "1", "*",  "*",     "?",           "[",
                                        "]", "!", "-", "\\", "[a-b]", "[[:digit:]]", "[![.-.]a]"};
    Dice dice = {{1, 2, 3}};
    size_t n_matches = 0;

    for (size_t round = 0; round < 200000; round++) {
        char pattern[128] = "", text[8] = "", *end = pattern;

        for (size_t n = roll(&dice, 7); n > 0; n--)
            end = stpcpy(end, parts[roll(&dice, ELEMENTSOF(parts))]);
        for (size_t n = roll(&dice, 5); n > 0; n--)
            text[n - 1] = "aabb1-]["[roll(&dice, 8)];

        bool matches = pattern_matches(pattern, text);
        if (is_well_formed(pattern) && matches != (fnmatch(pattern, text, 0) == 0))
            fail_msg("%s against %s", pattern, text);
        n_matches += matches;
    }
    assert_true(n_matches > 5000);
}

static void test_a_wildcard_takes_a_whole_character(_unused_ void **state) {
    assert_true(pattern_matches("z?rich", "z\u00fcrich"));
    assert_true(pattern_matches("z[\u00e4-\u00fc]rich", "z\u00f6rich"));
    assert_false(pattern_matches("*??", "\u00fc"));
    assert_true(pattern_matches("a?", "a\xff"));
}

static void test_a_hint_lists_every_word(_unused_ void **state) {
    const char *words[201] = {[199] = "the last"};

    for (size_t i = 0; i < 199; i++)
        words[i] = "launch evidence";
    assert_string_equal(strrchr(word_hint(words, "zzzz").text, ','), ", the last");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tenants_are_equal_whatever_their_case_and_composition),
        cmocka_unit_test(test_ascii_patterns_match_as_in_fnmatch),
        cmocka_unit_test(test_a_wildcard_takes_a_whole_character),
        cmocka_unit_test(test_a_hint_lists_every_word),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
