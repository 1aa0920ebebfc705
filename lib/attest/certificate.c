/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/certificate.h"

#include <openssl/asn1t.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "lib/base/text.h"

#define AMD_OID_PREFIX "1.3.6.1.4.1.3704.1."
#define X509_VERSION_FIELD_3 2

/*
 * RFC 5280's structure, for OpenSSL's ASN.1 parser. Its own X509 type is the same, except that reading one
 * searches every decoder for the key, which in OpenSSL 3.0 takes longer than checking the signatures.
 */
typedef struct KeyInfo {
    X509_ALGOR *algorithm;
    ASN1_BIT_STRING *bits;
} KeyInfo;

typedef struct SignedPart {
    ASN1_INTEGER *version;
    ASN1_INTEGER *serial;
    X509_ALGOR *algorithm;
    ASN1_STRING *issuer; /* only ever compared, so left as DER */
    X509_VAL *validity;
    X509_NAME *subject;
    KeyInfo *key;
    STACK_OF(X509_EXTENSION) * extensions;
    ASN1_ENCODING encoding;
} SignedPart;

struct CertificateAsn1 {
    SignedPart *signed_part;
    X509_ALGOR *algorithm;
    ASN1_BIT_STRING *signature;
};

/* clang-format off */
ASN1_SEQUENCE(KeyInfo) = {
    ASN1_SIMPLE(KeyInfo, algorithm, X509_ALGOR),
    ASN1_SIMPLE(KeyInfo, bits, ASN1_BIT_STRING),
} static_ASN1_SEQUENCE_END(KeyInfo)

ASN1_SEQUENCE_enc(SignedPart, encoding, NULL) = {
    ASN1_EXP_OPT(SignedPart, version, ASN1_INTEGER, 0),
    ASN1_SIMPLE(SignedPart, serial, ASN1_INTEGER),
    ASN1_SIMPLE(SignedPart, algorithm, X509_ALGOR),
    ASN1_SIMPLE(SignedPart, issuer, ASN1_SEQUENCE),
    ASN1_SIMPLE(SignedPart, validity, X509_VAL),
    ASN1_SIMPLE(SignedPart, subject, X509_NAME),
    ASN1_SIMPLE(SignedPart, key, KeyInfo),
    ASN1_EXP_SEQUENCE_OF_OPT(SignedPart, extensions, X509_EXTENSION, 3),
} static_ASN1_SEQUENCE_END_ref(SignedPart, SignedPart)

ASN1_SEQUENCE(CertificateAsn1) = {
    ASN1_SIMPLE(CertificateAsn1, signed_part, SignedPart),
    ASN1_SIMPLE(CertificateAsn1, algorithm, X509_ALGOR),
    ASN1_SIMPLE(CertificateAsn1, signature, ASN1_BIT_STRING),
} static_ASN1_SEQUENCE_END(CertificateAsn1)

DEFINE_CLEANUP(ASN1_BIT_STRING *, ASN1_BIT_STRING_free)
DEFINE_CLEANUP(ASN1_INTEGER *, ASN1_INTEGER_free)
DEFINE_CLEANUP(ASN1_IA5STRING *, ASN1_IA5STRING_free)
DEFINE_CLEANUP(BASIC_CONSTRAINTS *, BASIC_CONSTRAINTS_free)
    /* clang-format on */

    void certificate_free(Certificate * certificate) {
    if (certificate) {
        ASN1_item_free((ASN1_VALUE *)certificate->asn1, ASN1_ITEM_rptr(CertificateAsn1));
        EVP_PKEY_free(certificate->key);
        free(certificate);
    }
}

static EVP_PKEY *read_key(const KeyInfo *info) {
    const uint8_t *bits = ASN1_STRING_get0_data(info->bits);
    int size = ASN1_STRING_length(info->bits), parameter_type;
    const ASN1_OBJECT *algorithm;
    const void *parameter;

    X509_ALGOR_get0(&algorithm, &parameter_type, &parameter, info->algorithm);
    switch (OBJ_obj2nid(algorithm)) {
    case NID_rsaEncryption:
    case NID_rsassaPss:
        return d2i_PublicKey(EVP_PKEY_RSA, NULL, &bits, size);
    case NID_X9_62_id_ecPublicKey:
        if (parameter_type != V_ASN1_OBJECT || OBJ_obj2nid(parameter) != NID_secp384r1)
            return NULL;
        return ec_key_from_point("P-384", (Piece){bits, (size_t)size});
    default:
        return NULL;
    }
}

static bool read_time(const ASN1_TIME *time, int64_t *ret) {
    struct tm parts;

    if (!time || !ASN1_TIME_to_tm(time, &parts))
        return false;
    *ret = timegm(&parts);
    return true;
}

static bool read_level(const uint8_t *der, int size, int *ret) {
    _cleanup_(ASN1_INTEGER_freep) ASN1_INTEGER *integer = d2i_ASN1_INTEGER(NULL, &der, size);
    long level = integer ? ASN1_INTEGER_get(integer) : -1;

    *ret = (int)level;
    return level >= 0 && level <= UINT8_MAX;
}

static bool read_text(const uint8_t *der, int size, char *buffer, size_t buffer_size) {
    _cleanup_(ASN1_IA5STRING_freep) ASN1_IA5STRING *text = d2i_ASN1_IA5STRING(NULL, &der, size);

    if (text)
        snprintf(buffer, buffer_size, "%.*s", ASN1_STRING_length(text),
                 (const char *)ASN1_STRING_get0_data(text));
    return text;
}

/* `arc` is what follows AMD's prefix in the extension's identifier. */
static bool read_amd_extension(Certificate *certificate, const char *arc, const ASN1_OCTET_STRING *value) {
    static const char *const level_arcs[] = {"3.9", "3.1", "3.2", "3.3", "3.8", NULL}; /* by TcbPart */
    const uint8_t *bytes = ASN1_STRING_get0_data(value);
    int size = ASN1_STRING_length(value), part = word_lookup(level_arcs, arc);
    char name[32];

    if (part >= 0)
        return read_level(bytes, size, &certificate->tcb.levels[part]);
    if (streq(arc, "2")) {
        if (!read_text(bytes, size, name, sizeof(name)))
            return false;
        certificate->product = product_from_name(name);
    } else if (streq(arc, "4")) {
        /* Unlike the others, it is bare bytes. */
        if (size != CHIP_ID_SIZE && size != TURIN_CHIP_ID_SIZE)
            return false;
        memcpy(certificate->chip_id, bytes, (size_t)size);
        certificate->signer = SIGNER_VCEK;
    } else if (streq(arc, "5")) {
        certificate->signer = SIGNER_VLEK;
        return read_text(bytes, size, certificate->provider, sizeof(certificate->provider));
    }
    return true;
}

static int read_extensions(const char *source, Certificate *certificate, Error *error) {
    const STACK_OF(X509_EXTENSION) *extensions = certificate->asn1->signed_part->extensions;
    _cleanup_(BASIC_CONSTRAINTS_freep) BASIC_CONSTRAINTS *constraints =
        X509V3_get_d2i(extensions, NID_basic_constraints, NULL, NULL);
    _cleanup_(ASN1_BIT_STRING_freep) ASN1_BIT_STRING *usage =
        X509V3_get_d2i(extensions, NID_key_usage, NULL, NULL);
    const int may_sign_certificates = 5;

    certificate->is_authority =
        constraints && constraints->ca && (!usage || ASN1_BIT_STRING_get_bit(usage, may_sign_certificates));
    for (int i = 0; i < sk_X509_EXTENSION_num(extensions); i++) {
        X509_EXTENSION *extension = sk_X509_EXTENSION_value(extensions, i);
        const ASN1_OBJECT *object = X509_EXTENSION_get_object(extension);
        int nid = OBJ_obj2nid(object);
        char oid[64] = "";

        if (nid == NID_basic_constraints || nid == NID_key_usage)
            continue;
        OBJ_obj2txt(oid, sizeof(oid), object, 1);

        const char *arc = startswith(oid, AMD_OID_PREFIX);
        if (arc ? !read_amd_extension(certificate, arc, X509_EXTENSION_get_data(extension))
                : X509_EXTENSION_get_critical(extension))
            return refuse(
                error, REFUSAL_INVALID,
                "%s: the certificate's extension %s is %s; get the certificate again, or upgrade nsev",
                source, oid, arc ? "malformed" : "critical and unknown");
    }
    return 0;
}

static bool issuer_is(const SignedPart *part, const X509_NAME *name) {
    const uint8_t *der;
    size_t size;

    return X509_NAME_get0_der(name, &der, &size) && size == (size_t)ASN1_STRING_length(part->issuer) &&
           memcmp(der, ASN1_STRING_get0_data(part->issuer), size) == 0;
}

int certificate_parse(const char *source, Piece der, Certificate **ret, Error *error) {
    _cleanup_(certificate_freep) Certificate *certificate = malloc(sizeof(Certificate));
    const uint8_t *at = der.bytes;

    if (!certificate)
        return -ENOMEM;
    *certificate =
        (Certificate){.signer = SIGNER_NONE, .tcb = empty_tcb, .name = "a certificate with no name"};
    certificate->asn1 =
        (CertificateAsn1 *)ASN1_item_d2i(NULL, &at, (long)der.size, ASN1_ITEM_rptr(CertificateAsn1));

    const SignedPart *part = certificate->asn1 ? certificate->asn1->signed_part : NULL;
    if (!part || at != (const uint8_t *)der.bytes + der.size ||
        !read_time(part->validity->notBefore, &certificate->not_before) ||
        !read_time(part->validity->notAfter, &certificate->not_after))
        return refuse(error, REFUSAL_INVALID, "%s: not an X.509 certificate, or a damaged one; get it again",
                      source);
    if (ASN1_INTEGER_get(part->version) != X509_VERSION_FIELD_3)
        return refuse(error, REFUSAL_INVALID,
                      "%s: unknown certificate version; AMD's are X.509 version 3, so check the file",
                      source);

    certificate->key = read_key(part->key);
    if (!certificate->key)
        return refuse(error, REFUSAL_INVALID,
                      "%s: the certificate's key is neither RSA nor a point on P-384; check the file",
                      source);
    X509_NAME_get_text_by_NID(part->subject, NID_commonName, certificate->name, sizeof(certificate->name));
    certificate->is_self_issued = issuer_is(part, part->subject);

    int r = read_extensions(source, certificate, error);
    if (r == 0)
        r = sha256(der.bytes, der.size, certificate->fingerprint, error);
    if (r == 0)
        *ret = TAKE_PTR(certificate);
    return r;
}

bool certificate_names_issuer(const Certificate *certificate, const Certificate *issuer) {
    return issuer->is_authority &&
           issuer_is(certificate->asn1->signed_part, issuer->asn1->signed_part->subject);
}

bool certificate_is_issued_by(const Certificate *certificate, const Certificate *issuer) {
    const CertificateAsn1 *asn1 = certificate->asn1;

    return certificate_names_issuer(certificate, issuer) &&
           X509_ALGOR_cmp(asn1->algorithm, asn1->signed_part->algorithm) == 0 &&
           ASN1_item_verify(ASN1_ITEM_rptr(SignedPart), asn1->algorithm, asn1->signature, asn1->signed_part,
                            issuer->key) == 1;
}

bool crl_is_issued_by(X509_CRL *crl, const Certificate *issuer) {
    return X509_NAME_cmp(X509_CRL_get_issuer(crl), issuer->asn1->signed_part->subject) == 0 &&
           X509_CRL_verify(crl, issuer->key) == 1;
}

bool crl_lists(X509_CRL *crl, const Certificate *certificate) {
    X509_REVOKED *entry;

    return X509_CRL_get0_by_serial(crl, &entry, certificate->asn1->signed_part->serial) == 1;
}

int64_t crl_next_update(const X509_CRL *crl) {
    int64_t time;

    return read_time(X509_CRL_get0_nextUpdate(crl), &time) ? time : 0;
}
