/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/demands.h"
#include "lib/attest/endorsement.h"
#include "lib/attest/evidence-check.h"

/* Verifies a guest's own report, or L1's evidence, under the options for reports and certificates. */
typedef struct Verification {
    ReportDemands required;
    Endorsement endorsement;
    Kds kds;
    Checks checks;
    bool complete;
} Verification;

void verification_done(Verification *v);

/* Adds the certificate table that came with a report, if there is one. */
int verification_add_table(Verification *v, const char *source, const Blob *table, Error *error);
/* Reads the options. Set `checks.skipped` first. */
int verification_read(Verification *v, Error *error);

/* Both give the result of 'nsevctl verify', even when they refuse. */
int verification_check_report(Verification *v, const Report *report, const Expectation *expectation,
                              json_t **ret, Error *error);
int verification_check_evidence(Verification *v, const PassthroughEvidence *evidence,
                                const EvidenceDemands *expected, json_t **ret, Error *error);
