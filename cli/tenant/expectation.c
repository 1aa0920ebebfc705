/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/tenant/expectation.h"

#include <openssl/crypto.h>

#include "cli/common/command.h"
#include "lib/attest/launch-inputs.h"
#include "lib/attest/trustee.h"
#include "lib/backend/table.h"
#include "lib/base/input.h"

/* QEMU's first model for SEV, which other tools also assume. */
#define DEFAULT_VCPU_TYPE "EPYC-v4"

static OPTION(variant_option, "variant", "WHICH", "Generation of SEV: sev, sev-es or sev-snp");
static OPTION(attestation_option, "attestation", "KIND",
              "Attestation that the guest was started with, of which hardware measures the kernel: none, "
              "software or hardware");
static OPTION(firmware_option, "firmware", "FILE", "Firmware image to include in the measurement");
static OPTION(kernel_option, "kernel", "FILE",
              "Kernel to include in the measurement; without a domain, this turns kernel hashes on");
static OPTION(initrd_option, "initrd", "FILE", "Initrd to include in the measurement");
static OPTION(append_option, "append", "TEXT", "Kernel command line to include in the measurement");
static OPTION(vcpus_option, "vcpus", "NUMBER", "Number of vCPUs (default: 1)");
static OPTION(vcpu_type_option, "vcpu-type", "MODEL",
              "CPU model, as a QEMU name such as EPYC-Milan, or as FAMILY,MODEL,STEPPING");
static OPTION(guest_features_option, "guest-features", "HEX",
              "SEV_FEATURES in each vCPU's initial state, or VMSA (default: 0x1 for SNP, 0x0 for ES)");
static OPTION(kvm_init_option, "kvm-init", "FORM",
              "KVM call that the host sets SEV up with, which affects the initial state: init2 (default "
              "for SNP) or legacy (default for ES)");
static OPTION(vmsa_pool_option, "vmsa-pool", "NUMBER",
              "For an SEV-ES L1, the number of spare vCPU state pages that L0 adds for its passthrough "
              "guests (default: 0)");

static OPTION_GROUP(vcpu_options, NULL, &vcpus_option, &vcpu_type_option, &guest_features_option,
                    &kvm_init_option);
static OPTION_GROUP(launch_options,
                    "What the guest launches (these override the domain's XML):", &variant_option,
                    &attestation_option, &firmware_option, &kernel_option, &initrd_option, &append_option,
                    &vcpu_options, &vmsa_pool_option);
OPTION_GROUP(own_key_launch_options, NULL, &variant_option, &attestation_option, &vcpu_type_option,
             &guest_features_option, &kvm_init_option, &vmsa_pool_option);

static int read_domain(const char *path, Settings *ret_settings, char **ret_xml, Error *error) {
    int r = settings_load(settings_option.value, ret_settings, error);

    return r != 0 ? r : input_read(path, ret_xml, error);
}

static int plan_from_domain(const char *path, Variant fallback, LaunchPlan *ret, Error *error) {
    RequestOptions options = {
        {[REQUEST_VARIANT] = variant_option.value, [REQUEST_ATTESTATION] = attestation_option.value}};
    _cleanup_free_ char *xml = NULL;
    Target target = {.host = {DEFAULT_BACKEND, .cbitpos = AMOUNT_UNKNOWN}};

    int r = read_domain(path, &target.settings, &xml, error);
    if (r == 0)
        r = launch_plan_from_xml(input_name(path), xml, &options, fallback, &target, ret, error);
    if (r == 0 && !ret->kernel_hashes && (kernel_option.value || initrd_option.value || append_option.value))
        return refuse(
            error, REFUSAL_INVALID,
            "%s: the domain has no kernel hashes, so --kernel, --initrd and --append would not be checked; "
            "launch it with a <kernel> and attestation=\"hardware\", or leave them out",
            input_name(path));
    return r;
}

static int plan_from_options(Variant fallback, LaunchPlan *ret, Error *error) {
    Request request = default_request;

    int r = variant_option.value
                ? request_set(&request, REQUEST_VARIANT, variant_option.value, "--variant", error)
                : 0;
    if (attestation_option.value)
        keep_first(
            &r, request_set(&request, REQUEST_ATTESTATION, attestation_option.value, "--attestation", error));
    if (r != 0)
        return r;

    Variant variant = request.variant != VARIANT_NONE ? request.variant : fallback;
    if (variant == VARIANT_NONE || !firmware_option.value)
        return refuse(error, REFUSAL_INVALID,
                      "there is nothing to measure; give a domain's XML, or --variant and --firmware");
    if (!kernel_option.value &&
        (initrd_option.value || !isempty(append_option.value) || attestation_option.value))
        return refuse(error, REFUSAL_INVALID,
                      "--initrd, --append and --attestation need a kernel; add --kernel, or leave them out");

    if (attestation_option.value && request.attestation != ATTESTATION_HARDWARE)
        return refuse(
            error, REFUSAL_INVALID,
            "with no domain, --kernel is always measured; give --attestation hardware, or leave it out");

    launch_plan_init(ret, variant);
    launch_plan_set_vcpu_type(ret, DEFAULT_VCPU_TYPE);
    ret->kernel_hashes = kernel_option.value != NULL;
    if (variant != VARIANT_SEV && !vcpu_type_option.value)
        string_list_say(&ret->assumptions,
                        "the vCPU model is " DEFAULT_VCPU_TYPE "; if it is not, give --vcpu-type");
    return 0;
}

static int override_plan(LaunchPlan *plan, Error *error) {
    const char *features = guest_features_option.value, *init = kvm_init_option.value;
    int init_index = (int)plan->form.kvm_init;

    if (features && !text_to_uint64(features, 16, &plan->form.features))
        return refuse(error, REFUSAL_INVALID,
                      "--guest-features takes a hexadecimal number such as 0x21, not \"%.40s\"", features);
    if (init && option_find_word(&kvm_init_option, kvm_init_names, init, &init_index, error) != 0)
        return REFUSAL_INVALID;
    plan->form.kvm_init = (KvmInit)init_index;
    if (vcpu_type_option.value)
        launch_plan_set_vcpu_type(plan, vcpu_type_option.value);

    int r = option_get_number(&vcpus_option, 0, LAUNCH_VCPUS_MAX, &plan->vcpus, error);
    keep_first(&r, option_get_number(&vmsa_pool_option, 0, L1_VMSAS_MAX, &plan->vmsa_pool, error));
    keep_first(&r, launch_plan_set(&plan->firmware, firmware_option.value));
    keep_first(&r, launch_plan_set(&plan->kernel, kernel_option.value));
    keep_first(&r, launch_plan_set(&plan->initrd, initrd_option.value));
    keep_first(&r, launch_plan_set(&plan->cmdline, append_option.value));
    return r;
}

/* Fills in the plan, image and digest. `domain` may be NULL. `fallback` is the default variant. */
static int launch_from_options(const char *domain, Variant fallback, Expectation *ret, Error *error) {
    LaunchPlan *plan = &ret->plan;

    int r =
        domain ? plan_from_domain(domain, fallback, plan, error) : plan_from_options(fallback, plan, error);
    if (r == 0)
        r = override_plan(plan, error);
    if (r == 0)
        r = launch_image_load(plan, &ret->image, error);
    if (r == 0 && plan->kernel_hashes)
        r = firmware_refuse_known_holes(input_name(plan->firmware), &ret->image.firmware, error);
    return r != 0 ? r : launch_digest(plan, &ret->image, &ret->digest, error);
}

/* Fills in what L1's record of a passthrough guest must say. */
static int passthrough_launch_from_options(const char *domain, EvidenceDemands *ret, Error *error) {
    _cleanup_(launch_plan_done) LaunchPlan plan = {0};
    _cleanup_free_ char *xml = NULL;
    Settings settings;
    int r = 0;

    if (domain) {
        if ((r = read_domain(domain, &settings, &xml, error)) == 0)
            r = evidence_expect_domain(ret, input_name(domain), xml, &settings, &plan, error);
    } else if (firmware_option.value) {
        launch_plan_init(&plan, VARIANT_SNP);
    } else {
        return refuse(error, REFUSAL_INVALID,
                      "there is nothing to measure; give --domain, or --firmware and --kernel");
    }
    if (r == 0)
        r = override_plan(&plan, error);
    return r != 0 ? r : evidence_expect_inputs(ret, &plan, error);
}

OPTION(domain_option, "domain", "FILE", "Expect the measurement and SEV policy of this domain XML");
OPTION(measurement_option, "measurement", "HEX", "Expect this measurement, as printed by 'measure'");
static OPTION(allow_debug_option, "allow-debug", NULL,
              "Accept a guest that the host is allowed to debug, and can therefore read");
static OPTION(launch_option, "launch", "NUMBER", "Expect the host's record to have this launch number");

OPTION_GROUP(description_options, NULL, &launch_options, &domain_option);
OPTION_GROUP(expectation_options, NULL, &description_options, &measurement_option, &allow_debug_option,
             &launch_option);

int expectation_from_options(Variant variant, Expectation *ret, Error *error) {
    bool described = options_first_given(description_options.members);

    ret->allow_debug = allow_debug_option.value != NULL;

    int r = option_get_number(&launch_option, 1, INT64_MAX, &ret->launch, error);
    if (r != 0)
        return r;
    if (measurement_option.value && described)
        return refuse(
            error, REFUSAL_INVALID,
            "--measurement gives the digest, so --domain, --firmware and similar options would be ignored; give either it or them");
    if (!described) {
        ret->digest.size = measurement_option.value ? digest_size(variant) : 0;
        return option_get_hex(&measurement_option, ret->digest.size, ret->digest.size, ret->digest.bytes,
                              error);
    }

    const Option *ignored = options_first_given(vcpu_options.members);
    r = launch_from_options(domain_option.value, variant, ret, error);
    if (r == 0 && ret->plan.variant == VARIANT_SEV && ignored)
        return refuse(error, REFUSAL_INVALID,
                      "plain SEV does not measure the vCPUs, so --%s would not be checked; leave it out",
                      ignored->name);
    return r;
}

int passthrough_expectation_from_options(EvidenceDemands *ret, Error *error) {
    ret->allow_debug = allow_debug_option.value != NULL;

    int r = option_get_number(&launch_option, 1, INT64_MAX, &ret->launch, error);
    if (options_first_given(description_options.members))
        keep_first(&r, passthrough_launch_from_options(domain_option.value, ret, error));
    return r;
}

static OPTION(
    trustee_option, "trustee", "PROCESSOR",
    "Print SNP reference values for Trustee, with nsev's minimum TCB for this processor, such as milan");

static int command_measure(char **operands, json_t **ret, Error *error) {
    _cleanup_(expectation_done) Expectation launch = {0};
    _cleanup_(string_list_done) StringList omissions = {0};
    _cleanup_json_ json_t *values = NULL;
    const char *domain = operands[0];

    /* Filling OpenSSL's legacy tables would take longer than hashing the firmware. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS, NULL);

    int r = launch_from_options(domain, domain ? VARIANT_SNP : VARIANT_NONE, &launch, error);
    if (r == 0 && trustee_option.value)
        r = trustee_reference_values(&launch, trustee_option.value, &values, error);
    if (r != 0)
        return r;

    launch_omissions(launch.plan.variant, &launch.plan, &omissions);
    *ret = json_pack("{s:s, s:s, s:o, s:o, s:o}", "digest",
                     hex_format(launch.digest.bytes, launch.digest.size).text, "variant",
                     variant_names[launch.plan.variant], "inputs", launch_inputs_new(&launch.plan),
                     "assumptions", json_from_string_list(&launch.plan.assumptions), "not_measured",
                     json_from_string_list(&omissions));
    if (values)
        json_build_member(ret, "trustee", TAKE_PTR(values));
    return *ret ? 0 : -ENOMEM;
}

/* Only the digest goes to standard output, for $(nsevctl measure ...). */
static void print_digest(json_t *result) {
    json_t *values = json_object_get(result, "trustee");

    if (values) {
        json_dumpf(values, stdout, JSON_COMPACT);
        putchar('\n');
    } else {
        puts(member_text(result, "digest"));
    }
    print_lines(stderr, STYLE_WARNING, "assumed: ", result, "assumptions");
    print_lines(stderr, STYLE_PLAIN, "left out: ", result, "not_measured");
}

const Command measure_commands[] = {
    {"measure", "[FILE]",
     "Compute the measurement that a launch should have\n"
     "The measurement is the processor's hash of what a guest starts with. Give a domain's XML, or "
     "--variant and --firmware.",
     OPTION_LIST(&settings_option, &trustee_option, &launch_options), command_measure, print_digest},
    {0},
};
