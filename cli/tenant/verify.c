/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/command.h"
#include "cli/common/table.h"
#include "cli/tenant/certificates.h"
#include "cli/tenant/checks.h"
#include "cli/tenant/expectation.h"
#include "cli/tenant/report-options.h"
#include "cli/tenant/verification.h"
#include "lib/base/input.h"

static OPTION(nonce_option, "nonce", "HEX",
              "FILE is a passthrough guest's evidence, made by 'launch evidence' with this nonce");
static OPTION(l1_measurement_option, "l1-measurement", "HEX",
              "With --nonce, expect L1 itself to have this measurement");
static OPTION(record_option, "record", "FILE",
              "Output of the host's 'launch show --json', used to name the input that differs");
static OPTION(skip_option, "skip", "CHECKS",
              "Required checks to skip, separated by commas: measurement, kernel, report-data, revocation, "
              "min-tcb, vmpl, l1-measurement or guest",
              .repeatable = true);

static Option *const verify_options[] = {
    &expectation_options, &nonce_option,    &l1_measurement_option, &record_option,       &skip_option,
    &crl_option,          &settings_option, &report_options,        &certificate_options, NULL};

static int read_report(const char *path, Report *ret, Verification *v, Error *error) {
    _cleanup_blob_ Blob raw = {0}, blob = {0};

    int r = blob_read_raw(path, BLOB_SIZE_MAX, &raw, error);
    if (r == 0 && raw.size > 0 && raw.bytes[0] == '{')
        return refuse(error, REFUSAL_INVALID,
                      "%s: this is JSON, not a report; to check a passthrough guest's evidence, give --nonce",
                      input_name(path));
    if (r == 0)
        r = blob_decode(input_name(path), raw.bytes, raw.size, &blob, error);
    if (r != 0)
        return r;

    Unwrapped parts = report_unwrap(&blob);
    r = report_parse(input_name(path), &parts.report, ret, error);
    return r != 0 ? r : verification_add_table(v, input_name(path), &parts.certificates, error);
}

static int read_record(const char *path, Expectation *expectation, Error *error) {
    _cleanup_(json_file_done) JsonFile file = {0};

    if (!path)
        return expectation->launch == 0
                   ? 0
                   : refuse(error, REFUSAL_INVALID,
                            "--launch is checked against the host's record; add --record");

    int r = document_read(&file, path, error);
    if (r != 0)
        return r;
    json_file_require(&file, file.root, "launch");
    return expectation_read_record(expectation, &file);
}

static int verify_report(const char *path, Verification *v, json_t **ret, Error *error) {
    _cleanup_(expectation_done) Expectation expectation = {0};
    Report report = {0};

    if (l1_measurement_option.value)
        return refuse(error, REFUSAL_INVALID,
                      "--l1-measurement is for a passthrough guest's evidence; add --nonce");

    int r = read_report(path, &report, v, error);
    keep_first(&r, verification_read(v, error));
    keep_first(&r, expectation_from_options(VARIANT_SNP, &expectation, error));
    keep_first(&r, read_record(record_option.value, &expectation, error));
    return r != 0 ? r : verification_check_report(v, &report, &expectation, ret, error);
}

static int read_evidence(const char *path, PassthroughEvidence *ret, Error *error) {
    _cleanup_blob_ Blob raw = {0};

    int r = blob_read_raw(path, BLOB_SIZE_MAX, &raw, error);
    return r != 0 ? r : passthrough_evidence_parse(input_name(path), &raw, ret, error);
}

static int expect_evidence(EvidenceDemands *ret, Error *error) {
    /* Ignoring one of these would let the tenant believe that it was checked. */
    const Option *stray = options_first_given(
        OPTION_LIST(&own_key_launch_options, &measurement_option, &record_option, &report_data_option));

    if (stray)
        return refuse(error, REFUSAL_INVALID,
                      "--%s is for a guest's own report, and --nonce for a passthrough guest's evidence; %s",
                      stray->name,
                      stray == &measurement_option ? "give L1's digest as --l1-measurement"
                                                   : "leave one out");
    ret->l1_digest.size = l1_measurement_option.value ? SHA384_SIZE : 0;

    int r = nonce_parse("--nonce", nonce_option.value, &ret->nonce, error);
    keep_first(&r,
               option_get_hex(&l1_measurement_option, SHA384_SIZE, SHA384_SIZE, ret->l1_digest.bytes, error));
    keep_first(&r, passthrough_expectation_from_options(ret, error));
    return r;
}

static int verify_evidence(const char *path, Verification *v, json_t **ret, Error *error) {
    _cleanup_(passthrough_evidence_done) PassthroughEvidence evidence = {0};
    _cleanup_(evidence_demands_done) EvidenceDemands expected = {0};

    int r = expect_evidence(&expected, error);
    keep_first(&r, read_evidence(path, &evidence, error));
    if (r == 0)
        r = verification_add_table(v, input_name(path), &evidence.certificates, error);
    keep_first(&r, verification_read(v, error));
    return r != 0 ? r : verification_check_evidence(v, &evidence, &expected, ret, error);
}

/* --nonce selects the kind, not the host's file, so L1's evidence cannot pass for a guest's own report. */
static int command_verify(char **operands, json_t **ret, Error *error) {
    _cleanup_(verification_done) Verification verification = {0};
    bool vouched = nonce_option.value;
    Option *const *const inputs[_REQUIRED_MAX] = {
        [REQUIRED_MEASUREMENT] = OPTION_LIST(&description_options, &measurement_option),
        [REQUIRED_REPORT_DATA] = OPTION_LIST(&report_data_option),
        [REQUIRED_REVOCATION] = OPTION_LIST(&crl_option),
        [REQUIRED_MIN_TCB] = OPTION_LIST(&min_tcb_option),
        [REQUIRED_VMPL] = OPTION_LIST(&vmpl_option),
        [REQUIRED_L1_MEASUREMENT] = OPTION_LIST(&l1_measurement_option),
        [REQUIRED_GUEST] = description_options.members,
    };

    int r = checks_read_skip(&skip_option, vouched ? REQUIRED_OF_EVIDENCE : REQUIRED_OF_REPORT, inputs,
                             &verification.checks, error);
    keep_first(&r, options_refuse_repeats(verify_options, error));
    if (r == 0)
        r = (vouched ? verify_evidence : verify_report)(operands[0], &verification, ret, error);
    return *ret ? r : checks_to_result(&verification.checks, r, NULL, ret, error);
}

static bool has_passed(json_t *result, const char *name) {
    return member_is(member_find(result, "checks", "name", name), "result", check_result_names[CHECK_PASSED]);
}

static void add_vouched_guest(Table *table, json_t *guest) {
    table_add_field(table, "Guest", "%s (%s) of tenant %s, launch %" PRIu64, member_text(guest, "name"),
                    member_text(guest, "uuid"), member_text(guest, "tenant"), member_number(guest, "launch"));
    FOREACH_ITEM (range, guest, "gpa")
        table_add_field(table, "Addresses", "%" PRIu64 " MiB at %s", member_number(range, "size_mib"),
                        member_text(range, "base"));
}

static void add_id_block(Table *table, json_t *result) {
    const char *id_key = member_text(result, "id_key_digest"),
               *author_key = member_text(result, "author_key_digest");

    if (!id_key[strspn(id_key, "0")]) {
        table_add_field(table, "ID block", "none");
        return;
    }
    table_add_field(table, "ID block", "family %s, image %s, SVN %" PRIu64, member_text(result, "family_id"),
                    member_text(result, "image_id"), member_number(result, "guest_svn"));
    table_add_field(table, "ID key", "%s", id_key);
    if (author_key[strspn(author_key, "0")])
        table_add_field(table, "Author key", "%s", author_key);
}

static void print_report(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "ll"};
    json_t *guest = json_object_get(result, "guest");
    ShortText features = member_words(result, "platform_features");

    if (guest)
        add_vouched_guest(&table, guest);
    table_add_field(&table, guest ? "L1's report" : "Report", "version %d, from %s with firmware %s",
                    (int)member_number(result, "version"),
                    member_is(result, "product", "unknown") ? "an unknown processor"
                                                            : member_text(result, "product"),
                    member_text(result, "firmware"));
    table_add_field(&table, guest ? "L1's measurement" : "Measurement", "%s",
                    member_text(result, "measurement"));
    if (!guest)
        table_add_field(&table, "Report data", "%s", member_text(result, "report_data"));
    table_add_field(&table, "Platform", "%s%s%s", member_text(result, "platform_info"),
                    *features.text ? ": " : "", features.text);
    if (json_object_get(result, "launch_mitigations"))
        table_add_field(&table, "Mitigations", "%s at launch, %s now",
                        member_text(result, "launch_mitigations"),
                        member_text(result, "current_mitigations"));
    add_id_block(&table, result);
    table_print(&table);
}

static void print_verification(json_t *result) {
    bool valid = member_is_true(result, "valid"), vouched = json_object_get(result, "guest");

    if (!json_object_get(result, "measurement"))
        return;
    print_report(result);
    putchar('\n');
    print_checks(result);
    printf("\n%sThe %s is %s%s.", style(stdout, valid ? STYLE_GOOD : STYLE_BAD),
           vouched ? "evidence" : "report",
           !valid                               ? "not verified"
           : member_is_true(result, "amd_root") ? "valid"
                                                : "valid under a root that is not AMD's",
           valid && !has_passed(result, vouched ? "guest" : "measurement")
               ? ", but what the guest runs was not checked"
               : "");
    if (valid && vouched)
        printf(" It is only as trustworthy as L1%s.",
               has_passed(result, "l1-measurement") ? "" : ", whose identity was not checked");
    printf("%s\n", style(stdout, STYLE_PLAIN));
}

const Command verify_commands[] = {
    {"verify", "FILE",
     "Check an SEV-SNP report, or passthrough evidence\n"
     "A report is the processor's signed statement of what a guest launched. It is valid only if every "
     "required check passed or is named in --skip.",
     verify_options, command_verify, print_verification},
    {0},
};
