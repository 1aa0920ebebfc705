/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/option.h"

#include "lib/base/blob.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

const Option *options_first_given(Option *const *options) {
    const Option *found = NULL;

    for (; options && *options && !found; options++)
        found = (*options)->value ? *options : options_first_given((*options)->members);
    return found;
}

int options_require(Option *const *options, Error *error) {
    int r = 0;

    for (; *options; options++)
        if (!(*options)->value)
            r = refuse(error, REFUSAL_INVALID, "--%s is missing; add it", (*options)->name);
    return r;
}

int options_refuse_repeats(Option *const *options, Error *error) {
    int r = 0;

    for (; options && *options && r == 0; options++) {
        const Option *option = *options;

        FOREACH_STRING (value, &option->values)
            if (!option->repeatable && !streq(*value, option->value))
                return refuse(error, REFUSAL_INVALID,
                              "--%s is given twice, but takes only one value; leave one out", option->name);
        r = options_refuse_repeats(option->members, error);
    }
    return r;
}

int option_get_number(const Option *option, uint64_t min, uint64_t max, uint64_t *value, Error *error) {
    if (!option->value)
        return 0;
    if (!text_to_uint64(option->value, 10, value) || *value > max)
        return refuse(error, REFUSAL_INVALID, "--%s takes a whole number up to %" PRIu64 ", not \"%.40s\"",
                      option->name, max, option->value);
    return *value < min ? refuse(error, REFUSAL_INVALID, "--%s takes at least %" PRIu64, option->name, min)
                        : 0;
}

int option_get_mib(const Option *option, uint64_t min, uint64_t max, uint64_t *value, Error *error) {
    if (!option->value)
        return 0;
    if (!size_parse_mib(option->value, value))
        return refuse(error, REFUSAL_INVALID,
                      "--%s takes a number with a unit, as in 512M or 2G, not \"%.40s\"", option->name,
                      option->value);
    if (*value > max || *value < min)
        return refuse(error, REFUSAL_INVALID, "--%s takes %s to %s", option->name,
                      format_kib(min * 1024).text, format_kib(max * 1024).text);
    return 0;
}

int option_get_hex(const Option *option, size_t min, size_t max, uint8_t *value, Error *error) {
    ShortText source = short_text("--%s", option->name);
    _cleanup_blob_ Blob blob = {0};

    if (!option->value)
        return 0;

    int r = blob_from_hex(source.text, option->value, &blob, error);
    if (r != 0)
        return r;
    if (blob.size < min || blob.size > max)
        return refuse(error, REFUSAL_INVALID, "%s has %zu hexadecimal digits; give %s%zu", source.text,
                      2 * blob.size, min < max ? "2 to " : "", 2 * max);
    memcpy(value, blob.bytes, blob.size);
    return 0;
}

int option_get_list(const Option *option, StringList *ret) {
    FOREACH_STRING (value, &option->values) {
        _cleanup_free_ char *copy = strdup(*value);

        if (!copy)
            return -ENOMEM;
        for (char *rest = copy, *word; (word = strsep(&rest, ","));)
            string_list_add(ret, text_trim(word));
    }
    return ret->failed ? -ENOMEM : 0;
}

int option_find_word(const Option *option, const char *const *vocabulary, const char *word, int *ret_index,
                     Error *error) {
    if ((*ret_index = word_lookup(vocabulary, word)) < 0)
        return refuse(error, REFUSAL_INVALID, "unknown value \"%.40s\" for --%s; %s", word, option->name,
                      word_hint(vocabulary, word).text);
    return 0;
}
