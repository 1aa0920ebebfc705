/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/kds.h"
#include "lib/sev/bundle.h"

/* The certificates for one SNP report. This only gathers them; verify.c does the checking. */
typedef struct Endorsement {
    Bundle given;
    Bundle own_roots; /* if there are any, they take the place of AMD's */
    Bundle fetched;
    bool without_crl; /* so that none is fetched */
    Product product;  /* from the report, or else from its certificates */

    /* Chosen from the bundles. Each may be NULL. */
    const Certificate *leaf, *intermediate, *root;
    X509_CRL *crl;
    char *why_no_crl;
} Endorsement;

void endorsement_done(Endorsement *endorsement);

/* Adds a file with a root that the tenant trusts. */
int endorsement_add_root(Endorsement *endorsement, const char *path, Error *error);

/* Picks the leaf, intermediate and root from the certificates that it already has. */
void endorsement_choose(Endorsement *endorsement, const Report *report);

/* Chooses, and gets what is lacking from the key service. It does not fail for want of a revocation list. */
int endorsement_complete(Endorsement *endorsement, const Report *report, int64_t now, Kds *kds, Error *error);

static inline bool certificate_is_amds_root(const Certificate *root) {
    return product_from_snp_root(root->fingerprint) != PRODUCT_UNKNOWN;
}
