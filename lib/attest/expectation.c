/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/expectation.h"

#include <lzma.h>

#include "lib/attest/launch-inputs.h"

void expectation_done(Expectation *expectation) {
    launch_plan_done(&expectation->plan);
    launch_image_done(&expectation->image);
    json_decref(expectation->record.inputs);
    *expectation = (Expectation){0};
}

int expectation_read_record(Expectation *expectation, JsonFile *document) {
    json_file_get_number(document, document->root, "launch", 1, UINT32_MAX, &expectation->record.launch);
    json_file_get_bool(document, document->root, "void", &expectation->record.is_void);
    expectation->record.inputs = json_incref(json_file_get_object(document, document->root, "inputs"));
    return document->result;
}

void expectation_check_policy(const Expectation *expectation, Variant variant, uint64_t policy,
                              Checks *checks) {
    bool debug = sev_policy_allows_debug(variant, policy), snp = variant == VARIANT_SNP;

    if (debug && !expectation->allow_debug)
        check_failed(checks, "policy",
                     "0x%" PRIx64
                     " lets the host debug the guest, and so read it; to accept that, give --allow-debug",
                     policy);
    else if (snp && (policy & SNP_POLICY_MIGRATION_AGENT))
        check_failed(checks, "policy", "0x%" PRIx64 " lets a migration agent take the guest's key", policy);
    else if (expectation->plan.from_domain && expectation->plan.policy != policy)
        check_failed(checks, "policy", "it is 0x%" PRIx64 ", but the domain's is 0x%" PRIx64, policy,
                     expectation->plan.policy);
    else
        check_passed(checks, "policy", "0x%" PRIx64 "%s %s debugging", policy,
                     expectation->plan.from_domain ? " is the domain's, and" : "",
                     debug ? "allows" : "forbids");

    if (debug && expectation->allow_debug)
        checks_warn(checks, "the host may debug this guest, so it is protected from nobody");
    if (!snp && !(policy & SEV_POLICY_NO_KEY_SHARING))
        checks_warn(checks, "the policy lets the host start another guest with this one's key; set bit 1");
    if (!snp && !(policy & SEV_POLICY_NO_SEND))
        checks_warn(checks, "the policy lets the host send the guest to another machine; set bit 3");
}

static int compare_with_record(const Expectation *expectation, StringList *differences, Error *error) {
    json_t *launched = expectation->record.inputs;
    const LaunchPlan *plan = expectation_plan(expectation);

    if (!plan || !launched)
        return 0;

    _cleanup_json_ json_t *expected = launch_inputs_new(plan);
    int r = expected ? launch_inputs_add_image(expected, plan, &expectation->image, error) : -ENOMEM;
    if (r == 0)
        launch_inputs_compare(expected, launched, differences);
    return r;
}

/* Two parts of a vCPU's initial state (its VMSA) depend on the host's kernel and QEMU, so try each. */
static int try_other_forms(const Expectation *expectation, const Attested *attested, StringList *differences,
                           Error *error) {
    for (unsigned change = 1; change <= (attested->variant == VARIANT_ES ? 3U : 1U); change++) {
        LaunchPlan other = expectation->plan;
        bool matches = false;
        Digest digest;

        other.form.features ^= change & 1 ? VMSA_FEATURE_DEBUG_SWAP : 0;
        other.form.kvm_init ^= change & 2 ? KVM_INIT_2 : 0;

        int r = launch_digest(&other, &expectation->image, &digest, error);
        if (r == 0)
            r = attested->has_digest(attested->evidence, &digest, &matches, error);
        if (r != 0)
            return r;
        if (matches && (change & 1))
            string_list_say(
                differences,
                "the guest features value differs: the host's kernel has DebugSwap %s; to accept that, give --guest-features 0x%" PRIx64,
                other.form.features & VMSA_FEATURE_DEBUG_SWAP ? "on" : "off", other.form.features);
        if (matches && (change & 2))
            string_list_say(differences, "the form of VMSA differs; to accept the host's, give --kvm-init %s",
                            kvm_init_names[other.form.kvm_init]);
    }
    return 0;
}

static int explain_mismatch(const Expectation *expectation, const Attested *attested, Checks *checks,
                            Error *error) {
    const LaunchPlan *plan = expectation_plan(expectation);

    int r = compare_with_record(expectation, &checks->differences, error);
    if (r == 0 && checks->differences.count == 0 && plan && plan->variant != VARIANT_SEV)
        r = try_other_forms(expectation, attested, &checks->differences, error);

    check_failed(
        checks, "measurement", "%s%s", attested->mismatch,
        checks->differences.count > 0 ? ""
        : plan && expectation->record.inputs
            ? "; the host's record shows no input that differs"
            : "; to learn which input differs, give --domain and the record from 'nsevctl launch show --json'");
    return r;
}

static int check_measurement(const Expectation *expectation, const Attested *attested, Checks *checks,
                             Error *error) {
    const LaunchPlan *plan = expectation_plan(expectation);
    bool matches = false;
    int r = 0;

    if (!checks_require(checks, REQUIRED_MEASUREMENT))
        return 0;
    if (expectation->digest.size == 0)
        check_not_made(checks, "measurement",
                       "nothing says what the guest should run; give --domain or --measurement");
    else if (plan && plan->variant != attested->variant)
        check_failed(checks, "measurement", "%s was expected, but the guest runs under %s",
                     variant_names[plan->variant], variant_names[attested->variant]);
    else if ((r = attested->has_digest(attested->evidence, &expectation->digest, &matches, error)) == 0 &&
             matches)
        check_passed(checks, "measurement", "it is that of %s",
                     !plan                 ? "the given digest"
                     : plan->kernel_hashes ? "the expected firmware, kernel, initrd and command line"
                                           : "the expected firmware");
    else if (r == 0)
        r = explain_mismatch(expectation, attested, checks, error);
    return r;
}

static void check_kernel(const Expectation *expectation, Checks *checks) {
    const LaunchPlan *plan = expectation_plan(expectation);

    if (!checks_require(checks, REQUIRED_KERNEL))
        return;
    if (expectation->digest.size == 0)
        check_not_made(checks, "kernel", "there is no digest to cover it; give --domain or --measurement");
    else if (!plan)
        check_passed(checks, "kernel", "the given digest is taken to cover it");
    else if (plan->kernel_hashes)
        check_passed(checks, "kernel", "the expected digest covers it, its initrd and its command line");
    else
        check_not_made(checks, "kernel", "the digest covers only the firmware, so the host may boot any; %s",
                       plan->from_domain ? "launch a domain with a <kernel> and attestation=\"hardware\""
                                         : "launch with kernel hashes, and give --kernel");
}

static void check_launch(const Expectation *expectation, Checks *checks) {
    uint64_t number = expectation->record.launch;

    if (expectation->record.is_void)
        check_failed(checks, "launch",
                     "launch %" PRIu64
                     " has ended, which voids its evidence; attest the guest's present launch",
                     number);
    else if (expectation->launch != 0 && expectation->launch != number)
        check_failed(checks, "launch",
                     "the evidence is for launch %" PRIu64 ", but the host's record is of launch %" PRIu64
                     "; attest that one",
                     expectation->launch, number);
    else if (number == 0)
        check_not_made(checks, "launch", "there is no record from the host, which would tell of a relaunch");
    else
        check_passed(checks, "launch", "the host says that launch %" PRIu64 " has not ended", number);
}

int expectation_check(const Expectation *expectation, const Attested *attested, Checks *checks,
                      Error *error) {
    expectation_check_policy(expectation, attested->variant, attested->policy, checks);

    int r = check_measurement(expectation, attested, checks, error);
    check_kernel(expectation, checks);
    check_launch(expectation, checks);
    launch_omissions(attested->variant, expectation_plan(expectation), &checks->not_measured);
    return r;
}

/* OVMF's volumes come to 16 MiB. */
#define VOLUMES_SIZE_MAX (64 * MIB)
#define DECODER_MEMORY_MAX (128 * MIB)
/* A section's GUID is followed by the offset of its data, and by its attributes. */
#define SECTION_TAIL_SIZE (GUID_SIZE + 4)

/* This text marks edk2's loader from 2025.02 on, which would boot an unmeasured "shim" file. */
static const char named_files[] = "etc/boot/";
#define LZMA_GUID guid_uefi("ee4e5898-3914-4259-9d6e-dc7bd79403cf")

/* All of OVMF but its first stage is in one compressed section. Gives as much of that as can be decoded. */
static int unpack_volumes(const Blob *image, Blob *ret) {
    const uint8_t *guid = memmem(image->bytes, image->size, LZMA_GUID.bytes, GUID_SIZE);
    size_t left = guid ? (size_t)(image->bytes + image->size - guid) : 0;

    if (left < SECTION_TAIL_SIZE)
        return 0;
    if (!(ret->bytes = malloc(VOLUMES_SIZE_MAX)))
        return -ENOMEM;

    _cleanup_(lzma_end) lzma_stream stream = {
        .next_in = guid + SECTION_TAIL_SIZE,
        .avail_in = left - SECTION_TAIL_SIZE,
        .next_out = ret->bytes,
        .avail_out = VOLUMES_SIZE_MAX,
    };
    if (lzma_alone_decoder(&stream, DECODER_MEMORY_MAX) != LZMA_OK ||
        lzma_code(&stream, LZMA_FINISH) == LZMA_MEM_ERROR)
        return -ENOMEM;
    ret->size = stream.total_out;
    return 0;
}

int firmware_refuse_known_holes(const char *source, const Blob *image, Error *error) {
    _cleanup_blob_ Blob volumes = {0};

    int r = unpack_volumes(image, &volumes);
    if (r == 0 && volumes.size > 0 && memmem(volumes.bytes, volumes.size, named_files, strlen(named_files)))
        return refuse(
            error, REFUSAL_UNFIT,
            "%s: this firmware boots a \"shim\" from the host in place of the measured kernel, so its "
            "digest proves nothing; have the host launch OVMF.amdsev.fd from the current nsev-ovmf",
            source);
    return r;
}
