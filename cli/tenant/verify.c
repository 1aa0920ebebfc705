/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <inttypes.h>

#include "cli/common/table.h"
#include "cli/tenant/launch-options.h"
#include "cli/tenant/passthrough.h"
#include "cli/tenant/report-options.h"
#include "lib/attest/document.h"
#include "lib/attest/verify.h"
#include "lib/base/input.h"
#include "lib/base/text.h"
#include "lib/sev/wrapping.h"

/* The host wrote the table, so a tenant must be able to do without it. */
static int add_hosts_table(const Arguments *arguments, const Blob *table, Endorsement *endorsement,
                           Error *error) {
    if (table->size == 0 || arguments->options[OPTION_CERT])
        return 0;
    return bundle_add(&endorsement->given, input_name(arguments->operands[0]), table, error);
}

static int read_report(const Arguments *arguments, Report *ret, Endorsement *endorsement, Error *error) {
    const char *path = arguments->operands[0];
    _cleanup_blob_ Blob raw = {0}, blob = {0};

    int r = blob_read_raw(path, BLOB_SIZE_MAX, &raw, error);
    if (r != 0)
        return r;
    if (raw.size > 0 && raw.bytes[0] == '{')
        return refuse(
            error, REFUSAL_INVALID,
            "%s: this is JSON, not a report; to take L1's word for a passthrough guest, give --nonce",
            input_name(path));
    r = blob_decode(input_name(path), raw.bytes, raw.size, &blob, error);
    if (r != 0)
        return r;

    Unwrapped parts = report_unwrap(&blob);
    r = report_parse(input_name(path), &parts.report, ret, error);
    return r != 0 ? r : add_hosts_table(arguments, &parts.certificates, endorsement, error);
}

/* A file that lacks what its option promises must not be made up for from the network, or let a check go
 * unmade. */
static int add_file(Endorsement *endorsement, Option option, const char *path, Error *error) {
    Bundle *given = &endorsement->given;
    const X509_CRL *crl_before = given->crl;
    size_t count_before = given->count;

    if (option == OPTION_ROOT)
        return endorsement_add_root(endorsement, path, error);

    int r = bundle_add_file(given, path, error);
    if (r != 0)
        return r;
    if (option == OPTION_CRL && given->crl == crl_before)
        return refuse(error, REFUSAL_INVALID, "%s: there is no revocation list in it; check the file",
                      input_name(path));
    if (option == OPTION_CERT && given->count > count_before && !bundle_find_leaf(given, SIGNER_VCEK))
        return refuse(error, REFUSAL_INVALID,
                      "%s: there is no VCEK or VLEK in it; give an ASK or ARK with --chain",
                      input_name(path));
    return 0;
}

static int read_endorsement(const Arguments *arguments, Endorsement *ret, Error *error) {
    int r = 0;

    for (const GivenOption *given = arguments->given; given < arguments->given + arguments->n_given; given++)
        if (given->option == OPTION_CERT || given->option == OPTION_CHAIN || given->option == OPTION_ROOT)
            keep_first(&r, add_file(ret, given->option, given->value, error));
    /* Last, so that it replaces any list in the host's own table. */
    if (arguments->options[OPTION_CRL])
        keep_first(&r, add_file(ret, OPTION_CRL, arguments->options[OPTION_CRL], error));
    return r;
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

/* What is common to a guest's own report and to L1's. */
typedef struct Verification {
    ReportDemands demands;
    Endorsement endorsement;
    Kds kds;
    Checks checks;
    bool complete;
} Verification;

static void verification_done(Verification *v) {
    endorsement_done(&v->endorsement);
    kds_done(&v->kds);
    checks_done(&v->checks);
}

static int verification_read(const Arguments *arguments, Verification *v, Error *error) {
    int r = demands_from_arguments(arguments, &v->demands, error);

    v->endorsement.without_crl = v->checks.skipped & REQUIRED_BIT(REQUIRED_REVOCATION);
    keep_first(&r, read_endorsement(arguments, &v->endorsement, error));
    keep_first(&r, kds_from_arguments(arguments, &v->kds, error));
    return r;
}

/* `guest` is the record that L1 vouches for, or NULL. */
static int verification_conclude(Verification *v, const Report *report, json_t *guest, int r, json_t **ret,
                                 Error *error) {
    const Certificate *root = v->endorsement.root;

    if (r == 0 && !v->complete && report_signer(report) != SIGNER_NONE)
        r = refuse(error, REFUSAL_NOT_FOUND,
                   "%s sent other certificates than were asked for; give --cert and --chain", v->kds.url);
    kds_add_warnings(&v->kds, &v->checks.warnings);

    json_t *details = report_to_json(report, v->endorsement.product);
    if (json_object_update_new(details, json_pack("{s:b, s:O*}", "amd_root",
                                                  root && certificate_is_amds_root(root), "guest", guest)) <
        0)
        r = -ENOMEM;
    return conclude(&v->checks, r, details, ret, error);
}

static int verify_report(const Arguments *arguments, Verification *v, json_t **ret, Error *error) {
    _cleanup_(expectation_done) Expectation expectation = {0};
    Report report = {0};

    if (arguments->options[OPTION_L1_MEASUREMENT])
        return conclude(&v->checks,
                        refuse(error, REFUSAL_INVALID,
                               "--l1-measurement is for a passthrough guest's evidence; add --nonce"),
                        NULL, ret, error);

    int r = read_report(arguments, &report, &v->endorsement, error);
    keep_first(&r, verification_read(arguments, v, error));
    keep_first(&r, expect_from_arguments(arguments, VARIANT_SNP, &expectation, error));
    keep_first(&r, read_record(arguments->options[OPTION_RECORD], &expectation, error));
    if (r != 0)
        return conclude(&v->checks, r, NULL, ret, error);

    r = endorsement_complete(&v->endorsement, &report, v->demands.now, &v->kds, error);
    keep_first(&r, report_check(&report, &v->endorsement, &v->demands, &expectation, &v->checks, &v->complete,
                                error));
    return verification_conclude(v, &report, NULL, r, ret, error);
}

static int verify_evidence(const Arguments *arguments, Verification *v, json_t **ret, Error *error) {
    _cleanup_(passthrough_evidence_done) PassthroughEvidence evidence = {0};
    _cleanup_(evidence_demands_done) EvidenceDemands demands = {0};

    int r = evidence_demands_from_arguments(arguments, &demands, error);
    keep_first(&r, evidence_from_file(arguments->operands[0], &evidence, error));
    if (r == 0)
        r = add_hosts_table(arguments, &evidence.certificates, &v->endorsement, error);
    keep_first(&r, verification_read(arguments, v, error));
    if (r != 0)
        return conclude(&v->checks, r, NULL, ret, error);

    r = endorsement_complete(&v->endorsement, &evidence.report, v->demands.now, &v->kds, error);
    report_check_origin(&evidence.report, &v->endorsement, &v->demands, &v->checks, &v->complete);
    keep_first(&r, evidence_check(&evidence, &demands, &v->checks, error));
    return verification_conclude(v, &evidence.report, evidence.record, r, ret, error);
}

/* The tenant's option decides, and not the host's file, so L1's word never passes for a guest's own report.
 */
static int command_verify(const Arguments *arguments, json_t **ret, Error *error) {
    _cleanup_(verification_done) Verification verification = {0};
    bool vouched = arguments->options[OPTION_NONCE];

    int r = checks_from_arguments(arguments, vouched ? REQUIRED_OF_EVIDENCE : REQUIRED_OF_REPORT,
                                  &verification.checks, error);
    if (r != 0)
        return conclude(&verification.checks, r, NULL, ret, error);
    return (vouched ? verify_evidence : verify_report)(arguments, &verification, ret, error);
}

static bool has_passed(json_t *result, const char *name) {
    json_t *check;
    size_t i;

    json_array_foreach (json_object_get(result, "checks"), i, check)
        if (streq(member_text(check, "name"), name))
            return streq(member_text(check, "result"), check_result_names[CHECK_PASSED]);
    return false;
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
    WordList features = member_words(result, "platform_features");

    if (guest)
        add_vouched_guest(&table, guest);
    table_add_field(&table, guest ? "L1's report" : "Report", "version %d, from %s with firmware %s",
                    (int)member_number(result, "version"),
                    streq(member_text(result, "product"), "unknown") ? "an unknown processor"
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
        printf(" It is as good as L1's word%s.",
               has_passed(result, "l1-measurement") ? "" : ", and who L1 is was not checked");
    printf("%s\n", style(stdout, STYLE_PLAIN));
}

const Command verify_commands[] = {
    {"verify", "FILE", "Check an SNP report, or with --nonce a passthrough guest's evidence",
     OPTIONS_CERTIFICATES | OPTIONS_EXPECTATION | OPTIONS_DEMANDS | OPTION_BIT(OPTION_CRL) |
         OPTION_BIT(OPTION_RECORD) | OPTION_BIT(OPTION_NONCE) | OPTION_BIT(OPTION_L1_MEASUREMENT),
     command_verify, print_verification},
    {0},
};
