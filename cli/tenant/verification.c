/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/tenant/verification.h"

#include "cli/tenant/certificates.h"
#include "cli/tenant/checks.h"
#include "cli/tenant/report-options.h"
#include "lib/attest/verify.h"

/* The host wrote this table, so --cert lets a tenant ignore it. */
int verification_add_table(Verification *v, const char *source, const Blob *table, Error *error) {
    if (table->size == 0 || cert_option.value)
        return 0;
    return bundle_add(&v->endorsement.given, source, table, error);
}

void verification_done(Verification *v) {
    endorsement_done(&v->endorsement);
    kds_done(&v->kds);
    checks_done(&v->checks);
}

int verification_read(Verification *v, Error *error) {
    int r = report_requirements_from_options(&v->required, error);

    v->endorsement.without_crl = v->checks.skipped & REQUIRED_BIT(REQUIRED_REVOCATION);
    keep_first(&r, endorsement_from_options(&v->endorsement, error));
    keep_first(&r, kds_from_options(&v->kds, error));
    return r;
}

/* `guest` is the record that L1 vouches for, or NULL. */
static int verification_to_result(Verification *v, const Report *report, json_t *guest, int r, json_t **ret,
                                  Error *error) {
    const Certificate *root = v->endorsement.root;

    if (r == 0 && !v->complete && report_signer(report) != SIGNER_NONE)
        r = refuse(error, REFUSAL_NOT_FOUND,
                   "%s sent other certificates than were asked for; give --cert and --chain", v->kds.url);
    kds_add_warnings(&v->kds, &v->checks.warnings);

    bool amd_root = root && certificate_is_amds_root(root);
    json_t *details = report_to_json(report, v->endorsement.product);
    if (json_object_update_new(details, json_pack("{s:b, s:O*}", "amd_root", amd_root, "guest", guest)) < 0)
        r = -ENOMEM;
    return checks_to_result(&v->checks, r, details, ret, error);
}

int verification_check_report(Verification *v, const Report *report, const Expectation *expectation,
                              json_t **ret, Error *error) {
    int r = endorsement_complete(&v->endorsement, report, v->required.now, &v->kds, error);

    keep_first(&r, report_check(report, &v->endorsement, &v->required, expectation, &v->checks, &v->complete,
                                error));
    return verification_to_result(v, report, NULL, r, ret, error);
}

int verification_check_evidence(Verification *v, const PassthroughEvidence *evidence,
                                const EvidenceDemands *expected, json_t **ret, Error *error) {
    int r = endorsement_complete(&v->endorsement, &evidence->report, v->required.now, &v->kds, error);

    v->complete = report_check_origin(&evidence->report, &v->endorsement, &v->required, NULL, &v->checks);
    keep_first(&r, evidence_check(evidence, expected, &v->checks, error));
    return verification_to_result(v, &evidence->report, evidence->record, r, ret, error);
}
