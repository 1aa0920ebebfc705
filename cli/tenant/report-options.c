/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/tenant/report-options.h"

#include <time.h>

OPTION(report_data_option, "report-data", "HEX",
       "Expect this report data, such as a nonce that you gave the guest; it is padded with zeros");
static OPTION(host_data_option, "host-data", "HEX",
              "Expect this value, padded with zeros, in the field that the host sets at launch");
OPTION(min_tcb_option, "min-tcb", "LEVELS",
       "Oldest firmware and microcode (TCB) to accept instead of nsev's minimums, as in "
       "milan:snp=27,ucode=222",
       .repeatable = true);
static OPTION(mitigations_option, "mitigations", "MASK",
              "Expect these firmware mitigation bits, both at launch and now, as in milan:0x2",
              .repeatable = true);
static OPTION(platform_info_option, "platform-info", "LIST",
              "Expect these host features on or off, as in alias-check,no-smt", .repeatable = true);
static OPTION(product_option, "product", "NAMES",
              "Processor generations to accept, separated by commas: milan, genoa or turin",
              .repeatable = true);
static OPTION(signer_option, "signer", "KEY",
              "Key that must have signed the report (default: the domain's, or either): vcek (the "
              "processor's) or vlek (the cloud provider's)");
static OPTION(id_key_option, "id-key", "HEX",
              "Expect an ID block, the owner's signed description of the guest, signed by the key with "
              "this SHA-384");
static OPTION(author_key_option, "author-key", "HEX",
              "Expect the ID block's key to be signed by the key with this SHA-384");
static OPTION(family_id_option, "family-id", "HEX",
              "Expect this family ID, padded with zeros; needs --id-key or --author-key");
static OPTION(image_id_option, "image-id", "HEX",
              "Expect this image ID, padded with zeros; needs --id-key or --author-key");
static OPTION(min_guest_svn_option, "min-guest-svn", "NUMBER",
              "Lowest security version of the guest to accept; needs --id-key or --author-key");
OPTION(vmpl_option, "vmpl", "NUMBER",
       "Expect the report to come from this privilege level in the guest (default: 0)");
static OPTION(at_option, "at", "UNIXTIME",
              "Check that the certificates are valid at this time instead of now");

OPTION_GROUP(processor_options, NULL, &min_tcb_option, &mitigations_option, &platform_info_option,
             &product_option, &signer_option);
OPTION_GROUP(report_options, "What the report must say:", &report_data_option, &host_data_option,
             &processor_options, &id_key_option, &author_key_option, &family_id_option, &image_id_option,
             &min_guest_svn_option, &vmpl_option, &at_option);

/* The end of the year 9999, and of X.509's dates. */
#define UNIX_TIME_MAX UINT64_C(253402300799)

static int read_products(unsigned *products, Error *error) {
    _cleanup_(string_list_done) StringList words = {0};
    int r = option_get_list(&product_option, &words), index;

    for (size_t i = 0; r == 0 && i < words.count; i++) {
        r = option_find_word(&product_option, product_names + PRODUCT_MILAN, words.items[i], &index, error);
        if (r == 0)
            *products |= PRODUCT_BIT(PRODUCT_MILAN + index);
    }
    return r;
}

static int read_signer(const char *word, ReportDemands *required, Error *error) {
    const char *const keys[] = {signer_names[SIGNER_VCEK], signer_names[SIGNER_VLEK], NULL};
    int index = 0, r = word ? option_find_word(&signer_option, keys, word, &index, error) : 0;

    required->has_signer = word != NULL;
    required->signer = index == 0 ? SIGNER_VCEK : SIGNER_VLEK;
    return r;
}

static int read_features(ReportDemands *required, Error *error) {
    _cleanup_(string_list_done) StringList words = {0};
    int r = option_get_list(&platform_info_option, &words), bit;

    for (size_t i = 0; r == 0 && i < words.count; i++) {
        const char *negated = startswith(words.items[i], "no-");

        r = option_find_word(&platform_info_option, platform_feature_names,
                             negated ? negated : words.items[i], &bit, error);
        if (r == 0)
            *(negated ? &required->features_off : &required->features_on) |= UINT64_C(1) << bit;
    }
    if (r == 0 && (required->features_on & required->features_off))
        return refuse(error, REFUSAL_INVALID,
                      "--platform-info asks for a feature both on and off; leave one out");
    return r;
}

/* Reads which processors a minimum applies to: the one named before a colon, or the only --product. */
static int read_scope(const Option *option, const char *text, unsigned products, Minimum *ret, Error *error) {
    const char *colon = strchr(text, ':'), *names[PROCESSORS_COUNT + 1] = {0};
    int index;

    if (!colon && __builtin_popcount(products) != 1)
        return refuse(error, REFUSAL_INVALID,
                      "--%s differs between processors; name one, as in milan:%.80s, or give a "
                      "single --product",
                      option->name, text);
    if (!colon) {
        ret->product = (Product)__builtin_ctz(products);
        return 0;
    }

    for (size_t i = 0; i < PROCESSORS_COUNT; i++)
        names[i] = processors[i].name;

    _cleanup_free_ char *name = strndup(text, (size_t)(colon - text));
    int r = name ? option_find_word(option, names, name, &index, error) : -ENOMEM;
    if (r != 0)
        return r;
    ret->processor = &processors[index];
    ret->product = ret->processor->product;
    if (products != 0 && !(products & PRODUCT_BIT(ret->product)))
        return refuse(error, REFUSAL_INVALID, "--%s is for %s, which --product does not allow; leave one out",
                      option->name, ret->processor->name);
    return 0;
}

static int add_minimum(const Option *option, const char *text, unsigned products, Minimums *minimums,
                       Error *error) {
    const char *colon = strchr(text, ':'), *value = colon ? colon + 1 : text;
    Minimum minimum = {.tcb = empty_tcb};

    if (minimums->count == MINIMUMS_MAX)
        return refuse(error, REFUSAL_INVALID, "--%s is given more than %d times; join some", option->name,
                      MINIMUMS_MAX);

    int r = read_scope(option, text, products, &minimum, error);
    if (option == &min_tcb_option)
        keep_first(&r, tcb_parse("--min-tcb", value, &minimum.tcb, error));
    else if (!text_to_uint64(value, 16, &minimum.mitigations) || minimum.mitigations == 0)
        r = refuse(error, REFUSAL_INVALID,
                   "--mitigations takes a hexadecimal mask with some bit set, as in milan:0x2, not \"%.40s\"",
                   text);
    minimums->items[minimums->count++] = minimum;
    return r;
}

static int read_key_digest(const Option *option, uint8_t *ret, Error *error) {
    int r = option_get_hex(option, SHA384_SIZE, SHA384_SIZE, ret, error);

    if (r == 0 && option->value && bytes_are_zero(ret, SHA384_SIZE))
        return refuse(error, REFUSAL_INVALID,
                      "--%s is all zeros, as in a launch with no ID block; give the SHA-384 of the key",
                      option->name);
    return r;
}

static int read_id_fields(IdFields *ret, Error *error) {
    *ret = (IdFields){
        .has_id_key = id_key_option.value != NULL,
        .has_author_key = author_key_option.value != NULL,
        .has_family = family_id_option.value != NULL,
        .has_image = image_id_option.value != NULL,
        .has_svn = min_guest_svn_option.value != NULL,
        .svn_max = UINT32_MAX,
    };
    if ((ret->has_family || ret->has_image || ret->has_svn) && !ret->has_id_key && !ret->has_author_key)
        return refuse(
            error, REFUSAL_INVALID,
            "a host can sign an ID block of its own, with any ids and SVN; add --id-key or --author-key");

    int r = read_key_digest(&id_key_option, ret->id_key, error);
    keep_first(&r, read_key_digest(&author_key_option, ret->author_key, error));
    keep_first(&r, option_get_hex(&family_id_option, 1, ID_SIZE, ret->family, error));
    keep_first(&r, option_get_hex(&image_id_option, 1, ID_SIZE, ret->image, error));
    keep_first(&r, option_get_number(&min_guest_svn_option, 0, UINT32_MAX, &ret->svn_min, error));
    return r;
}

int report_requirements_from_options(ReportDemands *ret, Error *error) {
    uint64_t now = (uint64_t)time(NULL);

    *ret = (ReportDemands){
        .has_report_data = report_data_option.value != NULL,
        .has_host_data = host_data_option.value != NULL,
    };

    int r = option_get_number(&at_option, 0, UNIX_TIME_MAX, &now, error);
    keep_first(&r, option_get_number(&vmpl_option, 0, VMPL_MAX, &ret->vmpl, error));
    keep_first(&r, option_get_hex(&report_data_option, 1, REPORT_DATA_SIZE, ret->report_data, error));
    keep_first(&r, option_get_hex(&host_data_option, 1, sizeof(ret->host_data), ret->host_data, error));
    keep_first(&r, read_products(&ret->products, error));
    FOREACH_STRING (value, &min_tcb_option.values)
        r = r != 0 ? r : add_minimum(&min_tcb_option, *value, ret->products, &ret->min_tcb, error);
    FOREACH_STRING (value, &mitigations_option.values)
        r = r != 0 ? r : add_minimum(&mitigations_option, *value, ret->products, &ret->mitigations, error);
    keep_first(&r, read_signer(signer_option.value, ret, error));
    keep_first(&r, read_features(ret, error));
    keep_first(&r, read_id_fields(&ret->id, error));
    ret->now = (int64_t)now;
    return r;
}
