/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/document.h"
#include "lib/sev/report.h"

/*
 * Evidence for an SNP passthrough guest, which has no measurement of its own: L1's record of its launch, and
 * a report on L1 whose data binds that record to the tenant's nonce.
 */

#define NONCE_SIZE_MIN 16
#define NONCE_SIZE_MAX 64

typedef struct Nonce {
    uint8_t bytes[NONCE_SIZE_MAX];
    uint8_t size;
} Nonce;

int nonce_parse(const char *source, const char *hex, Nonce *ret, Error *error);

/* The report data for a nonce. It is a labelled hash, so a caller cannot choose what L1 has signed. */
int evidence_bind(const Nonce *nonce, const char *record, uint8_t ret[static REPORT_DATA_SIZE], Error *error);

/* What 'nsevctl launch evidence' printed. Nothing in it is checked yet. */
typedef struct PassthroughEvidence {
    char *record_text; /* exactly what was hashed */
    json_t *record;
    Report report;
    Blob certificates; /* L0's table, if it has one */
} PassthroughEvidence;

void passthrough_evidence_done(PassthroughEvidence *evidence);
int passthrough_evidence_parse(const char *source, const Blob *raw, PassthroughEvidence *ret, Error *error);
