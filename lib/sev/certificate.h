/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <openssl/x509.h>

#include "lib/sev/report.h"

/* An X.509 certificate of the SNP chain. */
typedef struct Certificate {
    X509 *x509;
    EVP_PKEY *key; /* which that owns */
    uint8_t fingerprint[SHA256_SIZE];
    char name[65]; /* the subject's common name, for people */
    bool is_authority;
    bool is_self_issued;
    int64_t not_before, not_after;

    /* From AMD's extensions, which only a VCEK or a VLEK has. */
    Signer signer;
    Product product;
    Tcb tcb;
    uint8_t chip_id[CHIP_ID_SIZE]; /* padded with zeros, as in a report */
    char provider[65];
} Certificate;

/* Takes exactly one certificate, in DER. */
int certificate_parse(const char *source, Piece der, Certificate **ret, Error *error);
void certificate_free(Certificate *certificate);
DEFINE_CLEANUP(Certificate *, certificate_free)

/* Whether an authority issued it: by name alone, and by signature too. */
bool certificate_names_issuer(const Certificate *certificate, const Certificate *issuer);
bool certificate_is_issued_by(const Certificate *certificate, const Certificate *issuer);
/* What OpenSSL finds wrong with the whole chain, whatever the date, or NULL. */
const char *certificate_chain_flaw(const Certificate *leaf, const Certificate *intermediate,
                                   const Certificate *root);

DEFINE_CLEANUP(X509_CRL *, X509_CRL_free)

bool crl_is_issued_by(X509_CRL *crl, const Certificate *issuer);
bool crl_lists(X509_CRL *crl, const Certificate *certificate);
/* When it goes out of date; 0 if it does not say. */
int64_t crl_next_update(const X509_CRL *crl);
