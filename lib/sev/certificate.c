/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/certificate.h"

#include <openssl/x509v3.h>

#define AMD_OID_PREFIX "1.3.6.1.4.1.3704.1."
/* 112 bits, which rules out SHA-1 and RSA keys under 2048 bits. */
#define SECURITY_LEVEL 2

DEFINE_CLEANUP(ASN1_INTEGER *, ASN1_INTEGER_free)
DEFINE_CLEANUP(ASN1_IA5STRING *, ASN1_IA5STRING_free)
DEFINE_CLEANUP(STACK_OF(X509) *, sk_X509_free)
DEFINE_CLEANUP(X509_STORE_CTX *, X509_STORE_CTX_free)

void certificate_free(Certificate *certificate) {
    if (certificate) {
        X509_free(certificate->x509);
        free(certificate);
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
    for (int i = 0; i < X509_get_ext_count(certificate->x509); i++) {
        X509_EXTENSION *extension = X509_get_ext(certificate->x509, i);
        char oid[64] = "";

        OBJ_obj2txt(oid, sizeof(oid), X509_EXTENSION_get_object(extension), 1);

        const char *arc = startswith(oid, AMD_OID_PREFIX);
        if (arc && !read_amd_extension(certificate, arc, X509_EXTENSION_get_data(extension)))
            return refuse(
                error, REFUSAL_INVALID,
                "%s: the certificate's extension %s is malformed; get the certificate again, or upgrade nsev",
                source, oid);
    }
    return 0;
}

int certificate_parse(const char *source, Piece der, Certificate **ret, Error *error) {
    _cleanup_(certificate_freep) Certificate *certificate = malloc(sizeof(Certificate));
    const uint8_t *at = der.bytes;

    if (!certificate)
        return -ENOMEM;
    *certificate =
        (Certificate){.signer = SIGNER_NONE, .tcb = empty_tcb, .name = "a certificate with no name"};

    X509 *x509 = certificate->x509 = d2i_X509(NULL, &at, (long)der.size);
    if (!x509 || at != (const uint8_t *)der.bytes + der.size ||
        !read_time(X509_get0_notBefore(x509), &certificate->not_before) ||
        !read_time(X509_get0_notAfter(x509), &certificate->not_after))
        return refuse(error, REFUSAL_INVALID, "%s: not an X.509 certificate, or a damaged one; get it again",
                      source);
    if (X509_get_version(x509) != X509_VERSION_3)
        return refuse(error, REFUSAL_INVALID,
                      "%s: unknown certificate version; AMD's are X.509 version 3, so check the file",
                      source);

    certificate->key = X509_get0_pubkey(x509);
    if (!certificate->key)
        return refuse(error, REFUSAL_INVALID, "%s: the certificate's key cannot be read; check the file",
                      source);
    X509_NAME_get_text_by_NID(X509_get_subject_name(x509), NID_commonName, certificate->name,
                              sizeof(certificate->name));
    certificate->is_authority = X509_check_ca(x509) == 1;
    certificate->is_self_issued = X509_NAME_cmp(X509_get_issuer_name(x509), X509_get_subject_name(x509)) == 0;

    int r = read_extensions(source, certificate, error);
    if (r == 0)
        r = sha256(der.bytes, der.size, certificate->fingerprint, error);
    if (r == 0)
        *ret = TAKE_PTR(certificate);
    return r;
}

bool certificate_names_issuer(const Certificate *certificate, const Certificate *issuer) {
    return issuer->is_authority && X509_check_issued(issuer->x509, certificate->x509) == X509_V_OK;
}

bool certificate_is_issued_by(const Certificate *certificate, const Certificate *issuer) {
    return certificate_names_issuer(certificate, issuer) && X509_verify(certificate->x509, issuer->key) == 1;
}

const char *certificate_chain_flaw(const Certificate *leaf, const Certificate *intermediate,
                                   const Certificate *root) {
    _cleanup_(sk_X509_freep) STACK_OF(X509) *trusted = sk_X509_new_null(), *untrusted = sk_X509_new_null();
    _cleanup_(X509_STORE_CTX_freep) X509_STORE_CTX *context = X509_STORE_CTX_new();

    if (!trusted || !untrusted || !context || sk_X509_push(trusted, root->x509) <= 0 ||
        sk_X509_push(untrusted, intermediate->x509) <= 0 ||
        X509_STORE_CTX_init(context, NULL, leaf->x509, untrusted) != 1)
        return "out of memory";
    X509_STORE_CTX_set0_trusted_stack(context, trusted);
    X509_STORE_CTX_set_flags(context, X509_V_FLAG_NO_CHECK_TIME);
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(context), SECURITY_LEVEL);

    if (X509_verify_cert(context) != 1)
        return X509_verify_cert_error_string(X509_STORE_CTX_get_error(context));
    /* Only the intermediate is checked for revocation, so the chain must go through it. */
    return sk_X509_num(X509_STORE_CTX_get0_chain(context)) == 3 ? NULL : "the intermediate has no part in it";
}

bool crl_is_issued_by(X509_CRL *crl, const Certificate *issuer) {
    return X509_NAME_cmp(X509_CRL_get_issuer(crl), X509_get_subject_name(issuer->x509)) == 0 &&
           X509_CRL_verify(crl, issuer->key) == 1;
}

bool crl_lists(X509_CRL *crl, const Certificate *certificate) {
    X509_REVOKED *entry;

    return X509_CRL_get0_by_cert(crl, &entry, certificate->x509) == 1;
}

int64_t crl_next_update(const X509_CRL *crl) {
    int64_t time;

    return read_time(X509_CRL_get0_nextUpdate(crl), &time) ? time : 0;
}
