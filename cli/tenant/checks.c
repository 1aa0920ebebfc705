/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/tenant/checks.h"

#include "cli/common/table.h"

int checks_read_skip(const Option *skip, RequiredSet required,
                     Option *const *const inputs[static _REQUIRED_MAX], Checks *ret, Error *error) {
    _cleanup_(string_list_done) StringList names = {0};
    const char *allowed[_REQUIRED_MAX + 1] = {0}, **end = allowed;

    for (Required check = 0; check < _REQUIRED_MAX; check++)
        if (required & REQUIRED_BIT(check))
            *end++ = required_names[check];

    int r = option_get_list(skip, &names);
    FOREACH_STRING (name, &names) {
        int check = word_lookup(required_names, *name);
        const Option *ignored;

        if (check < 0 || !(required & REQUIRED_BIT(check)))
            r = refuse(error, REFUSAL_INVALID, "cannot skip \"%.40s\" here; %s", *name,
                       word_hint(allowed, *name).text);
        else if ((ignored = options_first_given(inputs[check])))
            r = refuse(error, REFUSAL_INVALID, "--%s is for a check that --%s %s turns off; leave one out",
                       ignored->name, skip->name, required_names[check]);
        else
            ret->skipped |= REQUIRED_BIT(check);
    }
    return r;
}

int checks_to_result(const Checks *checks, int r, json_t *details, json_t **ret, Error *error) {
    _cleanup_json_ json_t *members = details;

    /* A failed check matters most. After that comes whatever kept other checks from being made. */
    int result = r == 0 || r == REFUSAL_UNVERIFIED || checks->has_failure ? checks_verdict(checks, error) : r;
    keep_first(&result, r);

    *ret = checks_to_json(checks, result == 0);
    return !*ret || (members && json_object_update(*ret, members) < 0) ? -ENOMEM : result;
}

ShortText member_words(json_t *result, const char *key) {
    ShortText list = {0};

    FOREACH_ITEM (word, result, key)
        TEXT_APPEND(list.text, "%s%s", *list.text ? ", " : "", json_string_value(word));
    return list;
}

void print_checks(json_t *result) {
    static const Style styles[] = {[CHECK_PASSED] = STYLE_GOOD,
                                   [CHECK_FAILED] = STYLE_BAD,
                                   [CHECK_NOT_MADE] = STYLE_WARNING,
                                   [CHECK_SKIPPED] = STYLE_WARNING};
    _cleanup_table_ Table table = {.alignment = "lll"};

    FOREACH_ITEM (check, result, "checks") {
        int outcome = word_lookup(check_result_names, member_text(check, "result"));

        table_add(&table, styles[MAX_OF(outcome, 0)], "%s",
                  outcome == CHECK_NOT_MADE ? "not made" : member_text(check, "result"));
        table_add_texts(&table, member_text(check, "name"), member_text(check, "detail"));
    }
    table_print(&table);
    if (member_count(result, "not_measured") > 0)
        putchar('\n');
    print_lines(stdout, STYLE_PLAIN, "left out of the measurement: ", result, "not_measured");
    print_lines(stdout, STYLE_WARNING, "warning: ", result, "warnings");
    if (member_count(result, "skipped") > 0)
        print_line(stdout, STYLE_WARNING, "turned off with --skip: %s", member_words(result, "skipped").text);
}
