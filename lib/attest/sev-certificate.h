/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/blob.h"
#include "lib/sev/crypto.h"

/* The certificates of SEV and SEV-ES, which are in two formats of AMD's own. */

#define SEV_CERTIFICATE_SIZE ((size_t)2084)
#define P384_SIZE 48

/* From the root down. */
typedef enum SevRole {
    SEV_ARK, /* AMD's root for a product */
    SEV_ASK, /* AMD's signing key */
    SEV_CEK, /* the chip's */
    SEV_OCA, /* the platform owner's */
    SEV_PEK, /* the platform's, signed by the last two */
    SEV_PDH, /* the platform's Diffie-Hellman key */
    _SEV_ROLE_MAX,
} SevRole;

extern const char *const sev_role_names[];

/* Of size 0 if there is none. */
typedef struct SevCertificate {
    SevRole role;
    size_t size;
    uint8_t bytes[SEV_CERTIFICATE_SIZE];
} SevCertificate;

/* Reads the one at `*offset`, and moves that past it. */
int sev_certificate_parse(const char *source, const Blob *blob, size_t *offset, SevCertificate *ret,
                          Error *error);

/* NULL if its numbers are no key. */
EVP_PKEY *sev_certificate_key(const SevCertificate *certificate);

/* Whether it bears a signature in the name of that role, and whether that of `signer` is good. */
bool sev_certificate_claims_signer(const SevCertificate *certificate, SevRole signer);
bool sev_certificate_is_signed_by(const SevCertificate *certificate, const SevCertificate *signer);

/* The unsigned certificate in which a tenant gives the firmware its own P-384 Diffie-Hellman key. */
int sev_certificate_for_tenant(const EVP_PKEY *key, uint8_t ret[static SEV_CERTIFICATE_SIZE], Error *error);
