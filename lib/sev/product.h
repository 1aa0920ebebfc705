/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/sev/crypto.h"

/* Generations of EPYC, by the names that AMD's key service uses. Each has its own roots. */
typedef enum Product {
    PRODUCT_UNKNOWN,
    PRODUCT_NAPLES,
    PRODUCT_ROME,
    PRODUCT_MILAN, /* the first with SNP */
    PRODUCT_GENOA,
    PRODUCT_TURIN,
    PRODUCT_VENICE, /* known only by name */
    _PRODUCT_MAX,
} Product;

extern const char *const product_names[];

/* Whether this release has AMD's SNP root for it, and knows the layout of its TCB. */
static inline bool product_is_supported(Product product) {
    return product >= PRODUCT_MILAN && product <= PRODUCT_TURIN;
}

Product product_from_cpuid(unsigned family, unsigned model);
/* Takes a certificate's name for it, which may end in a stepping: "Milan-B0". */
Product product_from_name(const char *name);

/* Whose root has this SHA-256, if it is one of AMD's: for SNP, and for SEV and ES. */
Product product_from_snp_root(const uint8_t fingerprint[static SHA256_SIZE]);
Product product_from_sev_root(const uint8_t fingerprint[static SHA256_SIZE]);
