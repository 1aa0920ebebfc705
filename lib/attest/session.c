/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/session.h"

#include <openssl/crypto.h>
#include <openssl/ec.h>

#include "lib/attest/document.h"

#define MEASUREMENT_SIZE (SHA256_SIZE + SESSION_NONCE_SIZE)
#define MEASUREMENT_CONTEXT 0x04

void session_keys_done(SessionKeys *keys) {
    OPENSSL_cleanse(keys, sizeof(*keys));
}

/* Each of the last three is a MAC, whose first half is the key. */
typedef struct WrappingKeys {
    uint8_t shared[P384_SIZE];
    uint8_t master[SHA256_SIZE];
    uint8_t kek[SHA256_SIZE];
    uint8_t kik[SHA256_SIZE];
} WrappingKeys;

static void wrapping_keys_done(WrappingKeys *keys) {
    OPENSSL_cleanse(keys, sizeof(*keys));
}

#define KEY_PIECE(key) ((Piece){(key), AES_KEY_SIZE})

/* SP 800-108 in counter mode. OpenSSL's own KBKDF will not do, as AMD's numbers are little-endian. */
static int derive(Piece key, const char *label, Piece context, uint8_t ret[static SHA256_SIZE],
                  Error *error) {
    static const uint8_t counter[4] = {1}, bits[4] = {AES_KEY_SIZE * 8};

    return hmac_sha256(key, PIECES({counter, 4}, {label, strlen(label) + 1}, context, {bits, 4}), ret, error);
}

static int agree(EVP_PKEY *own, const SevCertificate *pdh, uint8_t ret[static P384_SIZE], Error *error) {
    _cleanup_(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, own, NULL);
    _cleanup_key_ EVP_PKEY *peer = sev_certificate_key(pdh);
    size_t size = P384_SIZE;

    if (!peer || !EVP_PKEY_is_a(peer, "EC") || EVP_PKEY_get_bits(peer) != P384_SIZE * 8)
        return refuse(error, REFUSAL_INVALID,
                      "the PDH's key is not a point on P-384; get the platform's certificates again");
    if (!context || EVP_PKEY_derive_init(context) != 1 || EVP_PKEY_derive_set_peer(context, peer) != 1 ||
        EVP_PKEY_derive(context, ret, &size) != 1 || size != P384_SIZE)
        return crypto_fault(error, "agree on a key");
    return 0;
}

static int wrap(WrappingKeys *wrapping, const SessionKeys *keys, uint32_t policy, SessionBlob *blob,
                Error *error) {
    const Piece none = {"", 0};
    uint8_t policy_bytes[4];

    write_le(policy_bytes, sizeof(policy_bytes), policy);

    int r = derive((Piece){wrapping->shared, P384_SIZE}, "sev-master-secret",
                   (Piece){blob->nonce, SESSION_NONCE_SIZE}, wrapping->master, error);
    if (r == 0)
        r = derive(KEY_PIECE(wrapping->master), "sev-kek", none, wrapping->kek, error);
    if (r == 0)
        r = derive(KEY_PIECE(wrapping->master), "sev-kik", none, wrapping->kik, error);
    if (r == 0)
        r = aes_128_ctr(wrapping->kek, blob->iv, (Piece){keys, sizeof(*keys)}, blob->wrapped_keys, error);
    if (r == 0)
        r = hmac_sha256(KEY_PIECE(wrapping->kik), PIECES({blob->wrapped_keys, sizeof(blob->wrapped_keys)}),
                        blob->wrap_mac, error);
    return r != 0 ? r : hmac_sha256(KEY_PIECE(keys->tik), PIECES({policy_bytes, 4}), blob->policy_mac, error);
}

/* The TIK is derived from the TEK so that 'session wipe' can recognise a key file, which has no header. */
static int derive_tik(const uint8_t *tek, uint8_t ret[static AES_KEY_SIZE], Error *error) {
    uint8_t mac[SHA256_SIZE] = {0};

    int r = derive(KEY_PIECE(tek), "nsev-session-tik", (Piece){"", 0}, mac, error);
    memcpy(ret, mac, AES_KEY_SIZE);
    OPENSSL_cleanse(mac, sizeof(mac));
    return r;
}

bool session_keys_are_ours(const SessionKeys *keys) {
    _cleanup_session_keys_ SessionKeys own = {0};

    return derive_tik(keys->tek, own.tik, NO_REASONS) == 0 &&
           CRYPTO_memcmp(own.tik, keys->tik, AES_KEY_SIZE) == 0;
}

int session_create(const SevCertificate *pdh, uint32_t policy, SessionKeys *ret_keys, Session *ret,
                   Error *error) {
    _cleanup_(wrapping_keys_done) WrappingKeys wrapping = {0};
    _cleanup_key_ EVP_PKEY *own = EVP_EC_gen("P-384"); /* OpenSSL wipes it */

    int r = own ? agree(own, pdh, wrapping.shared, error) : crypto_fault(error, "make a key");
    if (r == 0)
        r = sev_certificate_for_tenant(own, ret->dh_certificate, error);
    if (r == 0)
        r = random_bytes(ret_keys->tek, sizeof(ret_keys->tek), error);
    if (r == 0)
        r = derive_tik(ret_keys->tek, ret_keys->tik, error);
    if (r == 0)
        r = random_bytes(ret->blob.nonce, sizeof(ret->blob.nonce), error);
    if (r == 0)
        r = random_bytes(ret->blob.iv, sizeof(ret->blob.iv), error);
    return r != 0 ? r : wrap(&wrapping, ret_keys, policy, &ret->blob, error);
}

static uint64_t read_number(JsonFile *file, const char *key, uint64_t max) {
    const char *text = json_string_value(json_object_get(file->root, key));
    uint64_t value = 0;

    json_file_require(file, file->root, key);
    if (!text || !startswith(text, "0x") || !text_to_uint64(text, 16, &value) || value > max)
        json_file_get_number(file, file->root, key, 0, max, &value);
    return value;
}

int launch_measurement_read(JsonFile *document, LaunchMeasurement *ret) {
    const char *why_none = json_string_value(json_object_get(document->root, "no_measurement"));
    _cleanup_blob_ Blob blob = {0};

    if (why_none) {
        json_file_complain(document, document->root, "no_measurement", "the host gave no measurement: %.200s",
                           why_none);
        return document->result;
    }
    document_get_base64(document, "measurement", MEASUREMENT_SIZE, MEASUREMENT_SIZE, &blob);
    ret->api_major = (uint8_t)read_number(document, "api_major", UINT8_MAX);
    ret->api_minor = (uint8_t)read_number(document, "api_minor", UINT8_MAX);
    ret->build = (uint8_t)read_number(document, "build_id", UINT8_MAX);
    ret->policy = (uint32_t)read_number(document, "policy", UINT32_MAX);
    if (document->result == 0 && blob.bytes) {
        memcpy(ret->mac, blob.bytes, sizeof(ret->mac));
        memcpy(ret->nonce, blob.bytes + sizeof(ret->mac), sizeof(ret->nonce));
    }
    return document->result;
}

char *launch_measurement_format(const LaunchMeasurement *measurement) {
    uint8_t bytes[MEASUREMENT_SIZE];

    memcpy(mempcpy(bytes, measurement->mac, SHA256_SIZE), measurement->nonce, SESSION_NONCE_SIZE);
    return base64_format(bytes, sizeof(bytes));
}

typedef struct KeyedMeasurement {
    const LaunchMeasurement *measurement;
    const SessionKeys *keys;
} KeyedMeasurement;

static int measurement_has_digest(const void *evidence, const Digest *digest, bool *ret, Error *error) {
    const KeyedMeasurement *keyed = evidence;
    const LaunchMeasurement *measurement = keyed->measurement;
    uint8_t header[8] = {MEASUREMENT_CONTEXT, measurement->api_major, measurement->api_minor,
                         measurement->build},
            mac[SHA256_SIZE];

    write_le(header + 4, 4, measurement->policy);

    int r = hmac_sha256(KEY_PIECE(keyed->keys->tik),
                        PIECES({header, sizeof(header)}, {digest->bytes, digest->size},
                               {measurement->nonce, SESSION_NONCE_SIZE}),
                        mac, error);
    *ret = r == 0 && CRYPTO_memcmp(mac, measurement->mac, sizeof(mac)) == 0;
    return r;
}

int launch_measurement_check(const LaunchMeasurement *measurement, const SessionKeys *keys,
                             const Expectation *expectation, Checks *checks, Error *error) {
    const Attested attested = {
        .variant = sev_policy_variant(false, measurement->policy),
        .policy = measurement->policy,
        .has_digest = measurement_has_digest,
        .evidence = &(KeyedMeasurement){measurement, keys},
        .mismatch = "the guest is not the expected one, or was not launched with this session",
    };

    if (checks->skipped & REQUIRED_BIT(REQUIRED_MEASUREMENT))
        checks_warn(checks, "the measurement is the only proof there is, so all else is the host's word");
    return expectation_check(expectation, &attested, checks, error);
}

int session_domain_prepare(const char *source, Domain *domain, LaunchSecurity *ret, Error *error) {
    const LaunchSecurity *owner = &domain->owner_security;
    Variant variant;

    int r = domain_measured_variant(source, domain, &variant, error);
    if (r != 0)
        return r;
    if (variant == VARIANT_SNP)
        return refuse(error, REFUSAL_UNFIT,
                      "%s: an SNP guest has no launch session; check its report with 'nsevctl verify'",
                      source);
    if (owner->node && (owner->node != domain->security.node || owner->variant == VARIANT_NONE))
        return refuse(error, REFUSAL_UNFIT,
                      "%s: its <launchSecurity> is set aside or is not SEV's; give the XML as it was written",
                      source);
    if (owner->node) {
        *ret = *owner;
        return 0;
    }

    *ret = launch_security_default(variant == VARIANT_NONE ? VARIANT_ES : variant,
                                   domain_measures_kernel(domain));
    xml_remove(domain->security.node);
    domain->security = (LaunchSecurity){0};
    launch_security_add(domain->root, ret);
    return 0;
}

int session_domain_format(Domain *domain, const Session *session, char **ret_xml) {
    _cleanup_free_ char *certificate =
                            base64_format(session->dh_certificate, sizeof(session->dh_certificate)),
                        *blob = base64_format((const uint8_t *)&session->blob, sizeof(session->blob));
    xmlNode *security = xml_find(domain->root, "launchSecurity");

    if (!certificate || !blob)
        return -ENOMEM;
    xml_set_text(xml_ensure(security, "dhCert", NULL), certificate);
    xml_set_text(xml_ensure(security, "session", NULL), blob);
    return xml_format(domain->doc, ret_xml);
}
