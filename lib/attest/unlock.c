/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/unlock.h"

#include <openssl/core_names.h>
#include <openssl/kdf.h>

#include "lib/base/text.h"

#define STATEMENT_LABEL "nsev-statement-1"
#define BOX_KEY_SIZE 32
#define TAG_SIZE 16

DEFINE_CLEANUP(EVP_KDF *, EVP_KDF_free)
DEFINE_CLEANUP(EVP_KDF_CTX *, EVP_KDF_CTX_free)

const char *const init_state_names[] = {"locked", "unlocking", "booting", "ready", "failed", NULL};

void disk_key_done(DiskKey *key) {
    OPENSSL_cleanse(key, sizeof(*key));
}

static int hkdf(const uint8_t secret[static 32], const char *purpose, uint8_t *ret, size_t size,
                Error *error) {
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret, 32),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)purpose, strlen(purpose)),
        OSSL_PARAM_END,
    };
    _cleanup_(EVP_KDF_freep) EVP_KDF *kdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    _cleanup_(EVP_KDF_CTX_freep) EVP_KDF_CTX *context = EVP_KDF_CTX_new(kdf);

    return context && EVP_KDF_derive(context, ret, size, parameters) == 1
               ? 0
               : crypto_fault(error, "derive a key");
}

int disk_key_for_root(const DiskKey *key, const char *root_hash, uint8_t ret[static XTS_KEY_SIZE],
                      Error *error) {
    return hkdf(key->bytes, short_text("nsev-root-1 %s", root_hash).text, ret, XTS_KEY_SIZE, error);
}

int disk_key_for_data(const DiskKey *key, uint8_t ret[static XTS_KEY_SIZE + SHA256_SIZE], Error *error) {
    return hkdf(key->bytes, "nsev-data-1", ret, XTS_KEY_SIZE + SHA256_SIZE, error);
}

int disk_key_commitment(const DiskKey *key, HexText *ret, Error *error) {
    uint8_t commitment[SHA256_SIZE] = {0};

    int r = hkdf(key->bytes, "nsev-commitment-1", commitment, sizeof(commitment), error);
    *ret = hex_format(commitment, sizeof(commitment));
    return r;
}

int statement_bind(const uint8_t challenge[static CHALLENGE_SIZE], const char *statement,
                   uint8_t ret[static REPORT_DATA_SIZE], Error *error) {
    return sha512(PIECES({STATEMENT_LABEL, sizeof(STATEMENT_LABEL)}, {challenge, CHALLENGE_SIZE},
                         {statement, strlen(statement)}),
                  ret, error);
}

static bool get_public(const EVP_PKEY *key, uint8_t ret[static X25519_SIZE]) {
    return key && EVP_PKEY_get_raw_public_key(key, ret, &(size_t){X25519_SIZE}) == 1;
}

int box_key_new(EVP_PKEY **ret, uint8_t ret_public[static X25519_SIZE], Error *error) {
    *ret = EVP_PKEY_Q_keygen(NULL, NULL, "X25519");
    return get_public(*ret, ret_public) ? 0 : crypto_fault(error, "make a key");
}

/* The sender's key is new for each box, so the IV can be the same for all. */
static EVP_CIPHER_CTX *box_cipher(EVP_PKEY *own, const uint8_t *sender, const uint8_t *recipient,
                                  bool sealing) {
    _cleanup_key_ EVP_PKEY *peer =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, sealing ? recipient : sender, X25519_SIZE);
    _cleanup_(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *agreement = EVP_PKEY_CTX_new(own, NULL);
    _cleanup_(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    ShortText purpose = short_text("nsev-box-1 %s %s", hex_format(sender, X25519_SIZE).text,
                                   hex_format(recipient, X25519_SIZE).text);
    uint8_t shared[X25519_SIZE], key[BOX_KEY_SIZE];

    bool ok = peer && agreement && cipher && EVP_PKEY_derive_init(agreement) == 1 &&
              EVP_PKEY_derive_set_peer(agreement, peer) == 1 &&
              EVP_PKEY_derive(agreement, shared, &(size_t){sizeof(shared)}) == 1 &&
              hkdf(shared, purpose.text, key, sizeof(key), NO_REASONS) == 0 &&
              EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, (uint8_t[12]){0}, sealing) == 1;
    OPENSSL_cleanse(shared, sizeof(shared));
    OPENSSL_cleanse(key, sizeof(key));
    return ok ? TAKE_PTR(cipher) : NULL;
}

int box_seal(const uint8_t recipient[static X25519_SIZE], const char *text, char **ret, Error *error) {
    size_t length = strlen(text), size = X25519_SIZE + length + TAG_SIZE;
    _cleanup_free_ uint8_t *box = malloc(size);
    _cleanup_key_ EVP_PKEY *own = NULL;
    int n;

    int r = box ? box_key_new(&own, box, error) : -ENOMEM;
    if (r != 0)
        return r;

    _cleanup_(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *cipher = box_cipher(own, box, recipient, true);
    uint8_t *tag = box + size - TAG_SIZE;
    if (!cipher ||
        EVP_EncryptUpdate(cipher, box + X25519_SIZE, &n, (const uint8_t *)text, (int)length) != 1 ||
        EVP_EncryptFinal_ex(cipher, tag, &n) != 1 ||
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) != 1)
        return crypto_fault(error, "encrypt for the guest");
    return (*ret = base64_format(box, size)) ? 0 : -ENOMEM;
}

int box_open(EVP_PKEY *key, const char *box, char **ret, Error *error) {
    _cleanup_blob_ Blob blob = {0};
    uint8_t own[X25519_SIZE];
    int n;

    int r = blob_from_base64("the box", box, &blob, error);
    if (r != 0)
        return r;
    if (blob.size < X25519_SIZE + TAG_SIZE || !get_public(key, own))
        return refuse(error, REFUSAL_INVALID, "the box is truncated");

    size_t length = blob.size - X25519_SIZE - TAG_SIZE;
    _cleanup_free_ uint8_t *text = calloc(length + 1, 1);
    _cleanup_(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *cipher = box_cipher(key, blob.bytes, own, false);
    if (!text || !cipher || EVP_DecryptUpdate(cipher, text, &n, blob.bytes + X25519_SIZE, (int)length) != 1 ||
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, blob.bytes + blob.size - TAG_SIZE) !=
            1 ||
        EVP_DecryptFinal_ex(cipher, text + length, &n) != 1)
        return refuse(error, REFUSAL_UNVERIFIED, "the box was changed, or is for another launch");
    *ret = (char *)TAKE_PTR(text);
    return 0;
}
