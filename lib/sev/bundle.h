/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/sev/certificate.h"

#define BUNDLE_CERTIFICATES_MAX 16

/* Certificates from any number of files, in no order, and a revocation list. A zeroed bundle is empty. */
typedef struct Bundle {
    Certificate *certificates[BUNDLE_CERTIFICATES_MAX];
    size_t count;
    X509_CRL *crl;
} Bundle;

void bundle_done(Bundle *bundle);
#define _cleanup_bundle_ _cleanup_(bundle_done)

/* Takes DER certificates and lists one after another, or the table that comes with an extended report. */
int bundle_add(Bundle *bundle, const char *source, const Blob *blob, Error *error);
int bundle_add_file(Bundle *bundle, const char *path, Error *error);

/* Each finds the best candidate, or NULL. None of them checks a signature. */
const Certificate *bundle_find_leaf(const Bundle *bundle, Signer signer);
/* One that `certificate` names as its issuer, else any. `certificate` may be NULL. */
const Certificate *bundle_find_authority(const Bundle *bundle, const Certificate *certificate, bool root);

/* The firmware's MSG_REPORT_RSP, which /dev/sev-guest gives with padding. */
typedef struct ReportMessage {
    uint8_t status[4];
    uint8_t size[4];
    uint8_t reserved[24];
    Report report;
} ReportMessage;

typedef struct Unwrapped {
    Blob report;
    Blob certificates; /* a table, or nothing */
} Unwrapped;

/*
 * Finds the report in that message, in Azure's HCL report, or before its certificate table. Anything else is
 * left whole for report_parse() to judge. The result points into `file`.
 */
Unwrapped report_unwrap(const Blob *file);
