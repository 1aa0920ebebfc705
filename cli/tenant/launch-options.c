/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/tenant/launch-options.h"

#include "cli/common/table.h"
#include "lib/attest/firmware-holes.h"
#include "lib/base/input.h"
#include "lib/base/text.h"

/* What other tools assume, and QEMU's first model for SEV. */
#define DEFAULT_VCPU_TYPE "EPYC-v4"

#define OPTIONS_REPEATABLE                                                               \
    (OPTION_BIT(OPTION_CERT) | OPTION_BIT(OPTION_CHAIN) | OPTION_BIT(OPTION_ROOT) |      \
     OPTION_BIT(OPTION_SKIP) | OPTION_BIT(OPTION_PRODUCT) | OPTION_BIT(OPTION_MIN_TCB) | \
     OPTION_BIT(OPTION_MITIGATIONS) | OPTION_BIT(OPTION_PLATFORM_INFO) | OPTION_BIT(OPTION_SECRET))
#define OPTIONS_DESCRIBING ((OPTIONS_LAUNCH & ~OPTION_BIT(OPTION_SETTINGS)) | OPTION_BIT(OPTION_DOMAIN))
#define OPTIONS_VMSA                                                                               \
    (OPTION_BIT(OPTION_VCPUS) | OPTION_BIT(OPTION_VCPU_TYPE) | OPTION_BIT(OPTION_GUEST_FEATURES) | \
     OPTION_BIT(OPTION_KVM_INIT))

static int skip_check(const Arguments *arguments, RequiredSet required, const char *name, Checks *checks,
                      Error *error) {
    static const OptionSet its_options[_REQUIRED_MAX] = {
        [REQUIRED_MEASUREMENT] = OPTIONS_DESCRIBING | OPTION_BIT(OPTION_MEASUREMENT),
        [REQUIRED_REPORT_DATA] = OPTION_BIT(OPTION_REPORT_DATA),
        [REQUIRED_REVOCATION] = OPTION_BIT(OPTION_CRL),
        [REQUIRED_MIN_TCB] = OPTION_BIT(OPTION_MIN_TCB),
        [REQUIRED_VMPL] = OPTION_BIT(OPTION_VMPL),
        [REQUIRED_L1_MEASUREMENT] = OPTION_BIT(OPTION_L1_MEASUREMENT),
        [REQUIRED_GUEST] = OPTIONS_DESCRIBING,
    };
    const char *names[_REQUIRED_MAX + 1] = {0}, **end = names;
    int index = word_lookup(required_names, name);

    for (Required check = 0; check < _REQUIRED_MAX; check++)
        if (required & REQUIRED_BIT(check))
            *end++ = required_names[check];
    if (index < 0 || !(required & REQUIRED_BIT(index)))
        return refuse(error, REFUSAL_INVALID, "cannot skip \"%.40s\" here; %s", name,
                      word_hint(names, name).text);

    Option ignored = arguments_first_of(arguments, its_options[index]);
    if (ignored != _OPTION_MAX)
        return refuse(error, REFUSAL_INVALID, "--%s is for a check that --skip %s waives; leave one out",
                      option_name(ignored), required_names[index]);
    checks->skipped |= REQUIRED_BIT(index);
    return 0;
}

int checks_from_arguments(const Arguments *arguments, RequiredSet required, Checks *ret, Error *error) {
    _cleanup_(string_list_done) StringList names = {0};

    int r = arguments_get_list(arguments, OPTION_SKIP, &names);
    FOREACH_STRING (name, &names)
        keep_first(&r, skip_check(arguments, required, *name, ret, error));
    keep_first(&r, arguments_refuse_repeats(arguments, OPTIONS_REPEATABLE, error));
    return r;
}

static int plan_from_domain(const Arguments *arguments, const char *path, Variant fallback, LaunchPlan *ret,
                            Error *error) {
    RequestOptions options = arguments_request(arguments);
    _cleanup_free_ char *xml = NULL;
    Settings settings;

    int r = settings_load(arguments->options[OPTION_SETTINGS], &settings, error);
    if (r == 0)
        r = input_read(path, &xml, error);
    if (r == 0)
        r = launch_plan_from_xml(input_name(path), xml, &options, fallback, &settings, ret, error);
    if (r == 0 && !ret->kernel_hashes &&
        (arguments->options[OPTION_KERNEL] || arguments->options[OPTION_INITRD] ||
         arguments->options[OPTION_APPEND]))
        return refuse(
            error, REFUSAL_INVALID,
            "%s: the domain has no kernel hashes, so --kernel, --initrd and --append would not be checked; "
            "launch it with a <kernel> and attestation=\"hardware\", or leave them out",
            input_name(path));
    return r;
}

static int plan_from_options(const Arguments *arguments, Variant fallback, LaunchPlan *ret, Error *error) {
    const char *const *options = arguments->options;
    Request request = default_request;

    int r = options[REQUEST_VARIANT]
                ? request_set(&request, REQUEST_VARIANT, options[REQUEST_VARIANT], "--variant", error)
                : 0;
    if (options[REQUEST_ATTESTATION])
        keep_first(&r, request_set(&request, REQUEST_ATTESTATION, options[REQUEST_ATTESTATION],
                                   "--attestation", error));
    if (r != 0)
        return r;

    Variant variant = request.variant != VARIANT_NONE ? request.variant : fallback;
    if (variant == VARIANT_NONE || !options[OPTION_FIRMWARE])
        return refuse(error, REFUSAL_INVALID,
                      "nothing says what is launched; give a domain's XML, or --variant and --firmware");
    if (!options[OPTION_KERNEL] &&
        (options[OPTION_INITRD] || !isempty(options[OPTION_APPEND]) || options[REQUEST_ATTESTATION]))
        return refuse(error, REFUSAL_INVALID,
                      "--initrd, --append and --attestation need a kernel; add --kernel, or leave them out");

    if (options[REQUEST_ATTESTATION] && request.attestation != ATTESTATION_HARDWARE)
        return refuse(
            error, REFUSAL_INVALID,
            "with no domain, --kernel is always measured; give --attestation hardware, or leave it out");

    launch_plan_init(ret, variant);
    launch_plan_set_vcpu_type(ret, DEFAULT_VCPU_TYPE);
    ret->kernel_hashes = options[OPTION_KERNEL] != NULL;
    if (variant != VARIANT_SEV && !options[OPTION_VCPU_TYPE])
        string_list_say(&ret->assumptions,
                        "the vCPU model is " DEFAULT_VCPU_TYPE "; if it is not, give --vcpu-type");
    return 0;
}

int overrule_plan(const Arguments *arguments, LaunchPlan *plan, Error *error) {
    const char *const *options = arguments->options;
    const char *features = options[OPTION_GUEST_FEATURES], *init = options[OPTION_KVM_INIT];
    int init_index = init ? word_lookup(kvm_init_names, init) : (int)plan->form.kvm_init;

    if (features && !text_to_uint64(features, 16, &plan->form.features))
        return refuse(error, REFUSAL_INVALID,
                      "--guest-features takes a hexadecimal number such as 0x21, not \"%.40s\"", features);
    if (init_index < 0)
        return refuse(error, REFUSAL_INVALID, "unknown value \"%.40s\" for --kvm-init; %s", init,
                      word_hint(kvm_init_names, init).text);
    plan->form.kvm_init = (KvmInit)init_index;
    if (options[OPTION_VCPU_TYPE])
        launch_plan_set_vcpu_type(plan, options[OPTION_VCPU_TYPE]);

    int r = arguments_get_number(arguments, OPTION_VCPUS, LAUNCH_VCPUS_MAX, &plan->vcpus, error);
    keep_first(&r, arguments_get_number(arguments, OPTION_VMSA_POOL, L1_VMSAS_MAX, &plan->vmsa_pool, error));
    keep_first(&r, launch_plan_set(&plan->firmware, options[OPTION_FIRMWARE]));
    keep_first(&r, launch_plan_set(&plan->kernel, options[OPTION_KERNEL]));
    keep_first(&r, launch_plan_set(&plan->initrd, options[OPTION_INITRD]));
    keep_first(&r, launch_plan_set(&plan->cmdline, options[OPTION_APPEND]));
    return r;
}

int expect_launch(const Arguments *arguments, const char *domain, Variant fallback, Expectation *ret,
                  Error *error) {
    LaunchPlan *plan = &ret->plan;

    int r = domain ? plan_from_domain(arguments, domain, fallback, plan, error)
                   : plan_from_options(arguments, fallback, plan, error);
    if (r == 0)
        r = overrule_plan(arguments, plan, error);
    if (r == 0)
        r = launch_image_load(plan, &ret->image, error);
    if (r == 0 && plan->kernel_hashes)
        r = firmware_refuse_known_holes(input_name(plan->firmware), &ret->image.firmware, error);
    return r != 0 ? r : launch_digest(plan, &ret->image, &ret->digest, error);
}

int arguments_get_launch(const Arguments *arguments, uint64_t *ret, Error *error) {
    return arguments->options[OPTION_LAUNCH]
               ? arguments_get_range(arguments, OPTION_LAUNCH, 1, INT64_MAX, ret, error)
               : 0;
}

int arguments_get_hex(const Arguments *arguments, Option option, size_t min, size_t max, uint8_t *ret,
                      Error *error) {
    _cleanup_free_ char *source = text_format("--%s", option_name(option));
    _cleanup_blob_ Blob value = {0};

    if (!arguments->options[option])
        return 0;

    int r = source ? blob_from_hex(source, arguments->options[option], &value, error) : -ENOMEM;
    if (r != 0)
        return r;
    if (value.size < min || value.size > max)
        return refuse(error, REFUSAL_INVALID, "%s has %zu hexadecimal digits; give %s%zu", source,
                      2 * value.size, min < max ? "2 to " : "", 2 * max);
    memcpy(ret, value.bytes, value.size);
    return 0;
}

static int expect_described(const Arguments *arguments, Variant variant, Expectation *ret, Error *error) {
    Option of_vmsa = arguments_first_of(arguments, OPTIONS_VMSA);

    int r = expect_launch(arguments, arguments->options[OPTION_DOMAIN], variant, ret, error);
    if (r == 0 && ret->plan.variant == VARIANT_SEV && of_vmsa != _OPTION_MAX)
        return refuse(error, REFUSAL_INVALID,
                      "plain SEV does not measure the vCPUs, so --%s would not be checked; leave it out",
                      option_name(of_vmsa));
    return r;
}

int expect_from_arguments(const Arguments *arguments, Variant variant, Expectation *ret, Error *error) {
    bool described = arguments_first_of(arguments, OPTIONS_DESCRIBING) != _OPTION_MAX;

    ret->allow_debug = arguments->options[OPTION_ALLOW_DEBUG] != NULL;

    int r = arguments_get_launch(arguments, &ret->launch, error);
    if (r != 0)
        return r;
    if (!arguments->options[OPTION_MEASUREMENT])
        return described ? expect_described(arguments, variant, ret, error) : 0;
    if (described)
        return refuse(
            error, REFUSAL_INVALID,
            "--measurement gives the digest, so --domain, --firmware and the like have no use; leave one side out");
    ret->digest.size = digest_size(variant);
    return arguments_get_hex(arguments, OPTION_MEASUREMENT, ret->digest.size, ret->digest.size,
                             ret->digest.bytes, error);
}

int kds_from_arguments(const Arguments *arguments, Kds *ret, Error *error) {
    const char *url = arguments->options[OPTION_KDS];
    Settings settings;

    int r = settings_load(arguments->options[OPTION_SETTINGS], &settings, error);
    if (r == 0)
        r = arguments_get_number(arguments, OPTION_TIMEOUT, TIMEOUT_MAX_SEC, &settings.kds.timeout_sec,
                                 error);
    if (r != 0)
        return r;
    return kds_init(ret, url ? url : settings.kds.url, settings.kds.timeout_sec,
                    arguments->options[OPTION_OFFLINE] != NULL, error);
}

int conclude(const Checks *checks, int r, json_t *details, json_t **ret, Error *error) {
    _cleanup_json_ json_t *members = details;

    /* A check that has failed says most. Next comes whatever kept others from being made. */
    int result =
        r == 0 || r == REFUSAL_UNVERIFIED || checks_have_failure(checks) ? checks_verdict(checks, error) : r;
    keep_first(&result, r);

    *ret = checks_to_json(checks, result == 0);
    return !*ret || (members && json_object_update(*ret, members) < 0) ? -ENOMEM : result;
}

WordList member_words(json_t *result, const char *key) {
    WordList list = {0};
    json_t *word;
    size_t i;

    json_array_foreach (json_object_get(result, key), i, word) {
        size_t used = strlen(list.text);

        snprintf(list.text + used, sizeof(list.text) - used, "%s%s", i > 0 ? ", " : "",
                 json_string_value(word));
    }
    return list;
}

void print_checks(json_t *result) {
    static const Style styles[] = {[CHECK_PASSED] = STYLE_GOOD,
                                   [CHECK_FAILED] = STYLE_BAD,
                                   [CHECK_NOT_MADE] = STYLE_WARNING,
                                   [CHECK_SKIPPED] = STYLE_WARNING};
    _cleanup_table_ Table table = {.alignment = "lll"};
    json_t *check;
    size_t i;

    json_array_foreach (json_object_get(result, "checks"), i, check) {
        int outcome = word_lookup(check_result_names, member_text(check, "result"));

        table_add(&table, styles[MAX_OF(outcome, 0)], "%s",
                  outcome == CHECK_NOT_MADE ? "not made" : member_text(check, "result"));
        table_add_plain(&table, "%s", member_text(check, "name"));
        table_add_plain(&table, "%s", member_text(check, "detail"));
    }
    table_print(&table);
    if (json_array_size(json_object_get(result, "not_measured")) > 0)
        putchar('\n');
    print_lines(stdout, STYLE_PLAIN,
                "left out of the measurement: ", json_object_get(result, "not_measured"));
    print_lines(stdout, STYLE_WARNING, "warning: ", json_object_get(result, "warnings"));
    if (json_array_size(json_object_get(result, "skipped")) > 0)
        printf("%swaived with --skip: %s%s\n", style(stdout, STYLE_WARNING),
               member_words(result, "skipped").text, style(stdout, STYLE_PLAIN));
}
