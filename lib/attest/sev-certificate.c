/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/sev-certificate.h"

#include <openssl/core_names.h>

#include "lib/base/bytes.h"

#define FORMAT_VERSION 1

/* The ARK and the ASK: this header, then the exponent, the modulus and a signature of the modulus's size. */
#define AUTHORITY_USAGE 0x24
#define AUTHORITY_EXPONENT_BITS 0x38
#define AUTHORITY_MODULUS_BITS 0x3c
#define AUTHORITY_HEADER_SIZE 0x40

/* The others: a key, then two slots for signatures, each with the signer's usage and the algorithm first. */
#define PLATFORM_USAGE 0x08
#define PLATFORM_ALGORITHM 0x0c
#define PLATFORM_KEY 0x10 /* the curve, X and Y; or the modulus's bits, the exponent and the modulus */
#define PLATFORM_SIGNED_SIZE 0x414
#define RSA_FIELD_SIZE 512
#define SLOT_SIZE (8 + RSA_FIELD_SIZE)

#define USAGE_NONE 0x1000
#define ALGORITHM_RSA 0x1
#define ALGORITHM_ECDSA 0x2
#define ALGORITHM_ECDH 0x3
#define ALGORITHM_WITH_SHA384 0x100 /* else SHA-256 */
#define CURVE_P256 1
#define CURVE_P384 2

const char *const sev_role_names[] = {"ARK", "ASK", "CEK", "OCA", "PEK", "PDH", NULL};

static const uint32_t usages[_SEV_ROLE_MAX] = {
    [SEV_ARK] = 0x0,    [SEV_ASK] = 0x13,   [SEV_CEK] = 0x1004,
    [SEV_OCA] = 0x1001, [SEV_PEK] = 0x1002, [SEV_PDH] = 0x1003,
};

static bool is_authority(SevRole role) {
    return role <= SEV_ASK;
}

static bool rsa_bits_are_known(uint32_t bits) {
    return bits == 2048 || bits == 4096;
}

static size_t exponent_size(const uint8_t *authority) {
    return read_le32(authority + AUTHORITY_EXPONENT_BITS) / 8;
}

static size_t modulus_size(const uint8_t *authority) {
    return read_le32(authority + AUTHORITY_MODULUS_BITS) / 8;
}

/* The size that a certificate with this header has, or 0 if it is not one of that role. */
static size_t size_as(SevRole role, const uint8_t *header) {
    if (read_le32(header + (is_authority(role) ? AUTHORITY_USAGE : PLATFORM_USAGE)) != usages[role])
        return 0;
    if (!is_authority(role))
        return SEV_CERTIFICATE_SIZE;
    if (!rsa_bits_are_known(read_le32(header + AUTHORITY_EXPONENT_BITS)) ||
        !rsa_bits_are_known(read_le32(header + AUTHORITY_MODULUS_BITS)))
        return 0;
    return AUTHORITY_HEADER_SIZE + exponent_size(header) + 2 * modulus_size(header);
}

int sev_certificate_parse(const char *source, const Blob *blob, size_t *offset, SevCertificate *ret,
                          Error *error) {
    const uint8_t *at = blob->bytes + *offset;
    size_t left = blob->size - *offset;

    if (left < AUTHORITY_HEADER_SIZE)
        return refuse(error, REFUSAL_INVALID,
                      "%s: %s: its last %zu bytes are too few for a certificate; get it again", source,
                      *offset > 0 ? "oversized or truncated" : "truncated", left);
    if (read_le32(at) != FORMAT_VERSION)
        return refuse(error, REFUSAL_INVALID,
                      "%s: unknown certificate version 0x%" PRIx32
                      " at byte %zu; SEV and SEV-ES use AMD's own format, "
                      "version 1, and not SNP's X.509",
                      source, read_le32(at), *offset);

    for (SevRole role = 0; role < _SEV_ROLE_MAX; role++) {
        size_t size = size_as(role, at);

        if (size > left)
            return refuse(error, REFUSAL_INVALID,
                          "%s: truncated: the %s has %zu of its %zu bytes; get it again", source,
                          sev_role_names[role], left, size);
        if (size > 0) {
            *ret = (SevCertificate){.role = role, .size = size};
            memcpy(ret->bytes, at, size);
            *offset += size;
            return 0;
        }
    }
    return refuse(error, REFUSAL_INVALID,
                  "%s: the certificate at byte %zu has an unknown usage or key size; get it again", source,
                  *offset);
}

EVP_PKEY *sev_certificate_key(const SevCertificate *certificate) {
    const uint8_t *bytes = certificate->bytes, *numbers = bytes + PLATFORM_KEY + 4;
    uint32_t curve = read_le32(bytes + PLATFORM_KEY);

    if (is_authority(certificate->role))
        return rsa_key_from_le(
            (Piece){bytes + AUTHORITY_HEADER_SIZE + exponent_size(bytes), modulus_size(bytes)},
            (Piece){bytes + AUTHORITY_HEADER_SIZE, exponent_size(bytes)});
    if ((read_le32(bytes + PLATFORM_ALGORITHM) & ~ALGORITHM_WITH_SHA384) == ALGORITHM_RSA)
        return rsa_key_from_le((Piece){numbers + RSA_FIELD_SIZE, RSA_FIELD_SIZE},
                               (Piece){numbers, RSA_FIELD_SIZE});
    if (curve == CURVE_P256)
        return ec_key_from_le("P-256", 32, numbers, numbers + EC_FIELD_SIZE);
    return curve == CURVE_P384 ? ec_key_from_le("P-384", P384_SIZE, numbers, numbers + EC_FIELD_SIZE) : NULL;
}

static const uint8_t *find_slot(const SevCertificate *certificate, SevRole signer) {
    for (size_t at = PLATFORM_SIGNED_SIZE; !is_authority(certificate->role) && at < certificate->size;
         at += SLOT_SIZE)
        /* An empty slot may be zeros, which is also the ARK's usage; but the ARK signs none of these. */
        if (signer != SEV_ARK && read_le32(certificate->bytes + at) == usages[signer])
            return certificate->bytes + at;
    return NULL;
}

bool sev_certificate_claims_signer(const SevCertificate *certificate, SevRole signer) {
    return is_authority(certificate->role) ? signer == SEV_ARK : find_slot(certificate, signer) != NULL;
}

bool sev_certificate_is_signed_by(const SevCertificate *certificate, const SevCertificate *signer) {
    _cleanup_key_ EVP_PKEY *key = sev_certificate_key(signer);
    const uint8_t *bytes = certificate->bytes, *slot = find_slot(certificate, signer->role);

    if (is_authority(certificate->role)) {
        size_t size = modulus_size(bytes), signed_size = certificate->size - size;

        return rsa_pss_le_verifies(key, size == RSA_FIELD_SIZE ? "SHA384" : "SHA256",
                                   (Piece){bytes, signed_size}, (Piece){bytes + signed_size, size});
    }
    if (!slot)
        return false;

    uint32_t algorithm = read_le32(slot + 4);
    const char *hash = algorithm & ALGORITHM_WITH_SHA384 ? "SHA384" : "SHA256";
    Piece message = {bytes, PLATFORM_SIGNED_SIZE};

    algorithm &= ~ALGORITHM_WITH_SHA384;
    if (algorithm == ALGORITHM_RSA)
        return rsa_pss_le_verifies(key, hash, message, (Piece){slot + 8, RSA_FIELD_SIZE});
    return algorithm == ALGORITHM_ECDSA && ecdsa_le_verifies(key, hash, message, slot + 8);
}

int sev_certificate_for_tenant(const EVP_PKEY *key, uint8_t ret[static SEV_CERTIFICATE_SIZE], Error *error) {
    _cleanup_(BN_freep) BIGNUM *x = NULL, *y = NULL;

    memset(ret, 0, SEV_CERTIFICATE_SIZE);
    write_le(ret, 4, FORMAT_VERSION);
    write_le(ret + PLATFORM_USAGE, 4, usages[SEV_PDH]);
    write_le(ret + PLATFORM_ALGORITHM, 4, ALGORITHM_ECDH);
    write_le(ret + PLATFORM_SIGNED_SIZE, 4, USAGE_NONE);
    write_le(ret + PLATFORM_SIGNED_SIZE + SLOT_SIZE, 4, USAGE_NONE);

    uint8_t *numbers = write_le(ret + PLATFORM_KEY, 4, CURVE_P384);
    if (!EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_EC_PUB_X, &x) ||
        !EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_EC_PUB_Y, &y) ||
        BN_bn2lebinpad(x, numbers, EC_FIELD_SIZE) < 0 ||
        BN_bn2lebinpad(y, numbers + EC_FIELD_SIZE, EC_FIELD_SIZE) < 0)
        return crypto_fault(error, "export a key");
    return 0;
}
