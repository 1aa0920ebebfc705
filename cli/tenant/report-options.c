/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/tenant/report-options.h"

#include <time.h>

#include "cli/tenant/launch-options.h"
#include "lib/base/bytes.h"
#include "lib/base/text.h"

/* The end of the year 9999, and of X.509's dates. */
#define UNIX_TIME_MAX UINT64_C(253402300799)

static int find_word(Option option, const char *const *vocabulary, const char *word, int *ret, Error *error) {
    *ret = word_lookup(vocabulary, word);
    if (*ret < 0)
        return refuse(error, REFUSAL_INVALID, "unknown value \"%.40s\" for --%s; %s", word,
                      option_name(option), word_hint(vocabulary, word).text);
    return 0;
}

static int read_products(const Arguments *arguments, unsigned *products, Error *error) {
    _cleanup_(string_list_done) StringList words = {0};
    int r = arguments_get_list(arguments, OPTION_PRODUCT, &words), index;

    for (size_t i = 0; r == 0 && i < words.count; i++) {
        r = find_word(OPTION_PRODUCT, product_names + PRODUCT_MILAN, words.items[i], &index, error);
        if (r == 0)
            *products |= PRODUCT_BIT(PRODUCT_MILAN + index);
    }
    return r;
}

static int read_signer(const char *word, ReportDemands *demands, Error *error) {
    const char *const keys[] = {signer_names[SIGNER_VCEK], signer_names[SIGNER_VLEK], NULL};
    int index = 0, r = word ? find_word(OPTION_SIGNER, keys, word, &index, error) : 0;

    demands->has_signer = word != NULL;
    demands->signer = index == 0 ? SIGNER_VCEK : SIGNER_VLEK;
    return r;
}

static int read_features(const Arguments *arguments, ReportDemands *demands, Error *error) {
    _cleanup_(string_list_done) StringList words = {0};
    int r = arguments_get_list(arguments, OPTION_PLATFORM_INFO, &words), bit;

    for (size_t i = 0; r == 0 && i < words.count; i++) {
        const char *negated = startswith(words.items[i], "no-");

        r = find_word(OPTION_PLATFORM_INFO, platform_feature_names, negated ? negated : words.items[i], &bit,
                      error);
        if (r == 0)
            *(negated ? &demands->features_off : &demands->features_on) |= UINT64_C(1) << bit;
    }
    if (r == 0 && (demands->features_on & demands->features_off))
        return refuse(error, REFUSAL_INVALID,
                      "--platform-info asks for a feature both on and off; leave one out");
    return r;
}

/* Reads whom a minimum is for: the processor that is named before a colon, or else the one product. */
static int read_scope(const GivenOption *given, unsigned products, Minimum *ret, Error *error) {
    const char *colon = strchr(given->value, ':'), *names[PROCESSORS_COUNT + 1] = {0};
    int index;

    if (!colon && __builtin_popcount(products) != 1)
        return refuse(error, REFUSAL_INVALID,
                      "--%s means something else on each processor; name one, as in milan:%.80s, or give a "
                      "single --product",
                      option_name(given->option), given->value);
    if (!colon) {
        ret->product = (Product)__builtin_ctz(products);
        return 0;
    }

    for (size_t i = 0; i < PROCESSORS_COUNT; i++)
        names[i] = processors[i].name;

    _cleanup_free_ char *name = strndup(given->value, (size_t)(colon - given->value));
    int r = name ? find_word(given->option, names, name, &index, error) : -ENOMEM;
    if (r != 0)
        return r;
    ret->processor = &processors[index];
    ret->product = ret->processor->product;
    if (products != 0 && !(products & PRODUCT_BIT(ret->product)))
        return refuse(error, REFUSAL_INVALID, "--%s is for %s, which --product does not allow; leave one out",
                      option_name(given->option), ret->processor->name);
    return 0;
}

static int add_minimum(const GivenOption *given, unsigned products, Minimums *minimums, Error *error) {
    const char *colon = strchr(given->value, ':'), *value = colon ? colon + 1 : given->value;
    Minimum minimum = {.tcb = empty_tcb};

    if (minimums->count == MINIMUMS_MAX)
        return refuse(error, REFUSAL_INVALID, "--%s is given more than %d times; join some",
                      option_name(given->option), MINIMUMS_MAX);

    int r = read_scope(given, products, &minimum, error);
    if (given->option == OPTION_MIN_TCB)
        keep_first(&r, tcb_parse("--min-tcb", value, &minimum.tcb, error));
    else if (!text_to_uint64(value, 16, &minimum.mitigations) || minimum.mitigations == 0)
        r = refuse(error, REFUSAL_INVALID,
                   "--mitigations takes a hexadecimal mask with some bit set, as in milan:0x2, not \"%.40s\"",
                   given->value);
    minimums->items[minimums->count++] = minimum;
    return r;
}

static int read_minimums(const Arguments *arguments, ReportDemands *demands, Error *error) {
    int r = read_products(arguments, &demands->products, error);

    for (const GivenOption *given = arguments->given; r == 0 && given < arguments->given + arguments->n_given;
         given++)
        if (given->option == OPTION_MIN_TCB)
            r = add_minimum(given, demands->products, &demands->min_tcb, error);
        else if (given->option == OPTION_MITIGATIONS)
            r = add_minimum(given, demands->products, &demands->mitigations, error);
    return r;
}

static int read_key_digest(const Arguments *arguments, Option option, uint8_t *ret, Error *error) {
    int r = arguments_get_hex(arguments, option, SHA384_SIZE, SHA384_SIZE, ret, error);

    if (r == 0 && arguments->options[option] && bytes_are_zero(ret, SHA384_SIZE))
        return refuse(error, REFUSAL_INVALID,
                      "--%s is all zeros, as in a launch with no ID block; give the SHA-384 of the key",
                      option_name(option));
    return r;
}

static int read_id_fields(const Arguments *arguments, IdFields *ret, Error *error) {
    const char *const *options = arguments->options;

    *ret = (IdFields){
        .has_id_key = options[OPTION_ID_KEY] != NULL,
        .has_author_key = options[OPTION_AUTHOR_KEY] != NULL,
        .has_family = options[OPTION_FAMILY_ID] != NULL,
        .has_image = options[OPTION_IMAGE_ID] != NULL,
        .has_svn = options[OPTION_MIN_GUEST_SVN] != NULL,
        .svn_max = UINT32_MAX,
    };
    if ((ret->has_family || ret->has_image || ret->has_svn) && !ret->has_id_key && !ret->has_author_key)
        return refuse(
            error, REFUSAL_INVALID,
            "a host can sign an ID block of its own, with any ids and SVN; add --id-key or --author-key");

    int r = read_key_digest(arguments, OPTION_ID_KEY, ret->id_key, error);
    keep_first(&r, read_key_digest(arguments, OPTION_AUTHOR_KEY, ret->author_key, error));
    keep_first(&r, arguments_get_hex(arguments, OPTION_FAMILY_ID, 1, ID_SIZE, ret->family, error));
    keep_first(&r, arguments_get_hex(arguments, OPTION_IMAGE_ID, 1, ID_SIZE, ret->image, error));
    keep_first(&r, arguments_get_number(arguments, OPTION_MIN_GUEST_SVN, UINT32_MAX, &ret->svn_min, error));
    return r;
}

int demands_from_arguments(const Arguments *arguments, ReportDemands *ret, Error *error) {
    uint64_t now = (uint64_t)time(NULL);

    *ret = (ReportDemands){
        .has_report_data = arguments->options[OPTION_REPORT_DATA] != NULL,
        .has_host_data = arguments->options[OPTION_HOST_DATA] != NULL,
    };

    int r = arguments_get_number(arguments, OPTION_AT, UNIX_TIME_MAX, &now, error);
    keep_first(&r, arguments_get_number(arguments, OPTION_VMPL, VMPL_MAX, &ret->vmpl, error));
    keep_first(
        &r, arguments_get_hex(arguments, OPTION_REPORT_DATA, 1, REPORT_DATA_SIZE, ret->report_data, error));
    keep_first(
        &r, arguments_get_hex(arguments, OPTION_HOST_DATA, 1, sizeof(ret->host_data), ret->host_data, error));
    keep_first(&r, read_minimums(arguments, ret, error));
    keep_first(&r, read_signer(arguments->options[OPTION_SIGNER], ret, error));
    keep_first(&r, read_features(arguments, ret, error));
    keep_first(&r, read_id_fields(arguments, &ret->id, error));
    ret->now = (int64_t)now;
    return r;
}
