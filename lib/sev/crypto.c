/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/crypto.h"

#include <openssl/buffer.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>

#include "lib/base/bytes.h"
#include "lib/base/input.h"

#define RSA_SIZE_MAX 512
#define READ_SIZE 65536

DEFINE_CLEANUP(ECDSA_SIG *, ECDSA_SIG_free)
DEFINE_CLEANUP(EVP_MAC *, EVP_MAC_free)
DEFINE_CLEANUP(EVP_MAC_CTX *, EVP_MAC_CTX_free)
DEFINE_CLEANUP(OSSL_PARAM *, OSSL_PARAM_free)
DEFINE_CLEANUP(OSSL_PARAM_BLD *, OSSL_PARAM_BLD_free)

int crypto_fault(Error *error, const char *doing) {
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());

    error_add(error, "OpenSSL failed to %s: %s", doing, reason ? reason : "it gave no reason");
    ERR_clear_error();
    return -EIO;
}

int sha256(const void *bytes, size_t size, uint8_t ret[static SHA256_SIZE], Error *error) {
    return EVP_Digest(bytes, size, ret, NULL, EVP_sha256(), NULL) ? 0 : crypto_fault(error, "hash");
}

int sha256_file(const char *path, uint8_t ret[static SHA256_SIZE], uint8_t *ret_head, size_t head_size,
                Error *error) {
    _cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();
    _cleanup_close_ int fd = -1;
    uint8_t buffer[READ_SIZE];

    int r = input_open(path, &fd, error);
    if (r != 0)
        return r;

    bool ok = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    for (ssize_t n; ok && (n = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof(buffer)))) != 0;) {
        if (n < 0)
            return input_refuse_errno(path, -errno, error);
        ok = EVP_DigestUpdate(context, buffer, (size_t)n);

        size_t kept = MIN_OF(head_size, (size_t)n);
        if (kept > 0)
            ret_head = mempcpy(ret_head, buffer, kept);
        head_size -= kept;
    }
    return ok && EVP_DigestFinal_ex(context, ret, NULL) ? 0 : crypto_fault(error, "hash");
}

int sha384(const void *bytes, size_t size, uint8_t ret[static SHA384_SIZE], Error *error) {
    return EVP_Digest(bytes, size, ret, NULL, EVP_sha384(), NULL) ? 0 : crypto_fault(error, "hash");
}

int sha512(const Piece *pieces, size_t n_pieces, uint8_t ret[static SHA512_SIZE], Error *error) {
    _cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();

    bool ok = context && EVP_DigestInit_ex(context, EVP_sha512(), NULL);
    for (size_t i = 0; ok && i < n_pieces; i++)
        ok = EVP_DigestUpdate(context, pieces[i].bytes, pieces[i].size);
    return ok && EVP_DigestFinal_ex(context, ret, NULL) ? 0 : crypto_fault(error, "hash");
}

int hmac_sha256(Piece key, const Piece *pieces, size_t n_pieces, uint8_t ret[static SHA256_SIZE],
                Error *error) {
    const OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
                                     OSSL_PARAM_END};
    _cleanup_(EVP_MAC_freep) EVP_MAC *mac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    _cleanup_(EVP_MAC_CTX_freep) EVP_MAC_CTX *context = mac ? EVP_MAC_CTX_new(mac) : NULL;
    size_t size;

    bool ok = context && EVP_MAC_init(context, key.bytes, key.size, parameters);
    for (size_t i = 0; ok && i < n_pieces; i++)
        ok = EVP_MAC_update(context, pieces[i].bytes, pieces[i].size);
    return ok && EVP_MAC_final(context, ret, &size, SHA256_SIZE) ? 0 : crypto_fault(error, "compute a MAC");
}

int aes_128_ctr(const uint8_t key[static AES_KEY_SIZE], const uint8_t iv[static AES_IV_SIZE], Piece input,
                uint8_t *ret, Error *error) {
    _cleanup_(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int size = 0;

    if (!context || !EVP_EncryptInit_ex(context, EVP_aes_128_ctr(), NULL, key, iv) ||
        !EVP_EncryptUpdate(context, ret, &size, input.bytes, (int)input.size) || (size_t)size != input.size)
        return crypto_fault(error, "encrypt");
    return 0;
}

int random_bytes(uint8_t *ret, size_t size, Error *error) {
    return RAND_priv_bytes(ret, (int)size) == 1 ? 0 : crypto_fault(error, "make random bytes");
}

static EVP_PKEY *key_from_parameters(const char *type, OSSL_PARAM *parameters) {
    _cleanup_(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    EVP_PKEY *key = NULL;

    if (!context || !parameters || EVP_PKEY_fromdata_init(context) != 1 ||
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters) != 1)
        return NULL;
    return key;
}

/* OpenSSL refuses a point that is not on the curve. */
EVP_PKEY *ec_key_from_le(const char *curve, size_t size, const uint8_t *x, const uint8_t *y) {
    uint8_t point[1 + 2 * EC_FIELD_SIZE] = {POINT_CONVERSION_UNCOMPRESSED};
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)curve, 0),
        OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, point, 1 + 2 * size),
        OSSL_PARAM_END,
    };

    if (!bytes_are_zero(x + size, EC_FIELD_SIZE - size) || !bytes_are_zero(y + size, EC_FIELD_SIZE - size))
        return NULL;
    BUF_reverse(point + 1, x, size);
    BUF_reverse(point + 1 + size, y, size);
    return key_from_parameters("EC", parameters);
}

EVP_PKEY *rsa_key_from_le(Piece modulus, Piece exponent) {
    _cleanup_(BN_freep) BIGNUM *n = BN_lebin2bn(modulus.bytes, (int)modulus.size, NULL),
                               *e = BN_lebin2bn(exponent.bytes, (int)exponent.size, NULL);
    _cleanup_(OSSL_PARAM_BLD_freep) OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();

    if (!n || !e || !builder || !OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) ||
        !OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e))
        return NULL;

    _cleanup_(OSSL_PARAM_freep) OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(builder);
    return key_from_parameters("RSA", parameters);
}

static bool verifies(EVP_PKEY *key, const char *hash, const OSSL_PARAM *parameters, Piece message,
                     Piece signature) {
    _cleanup_(EVP_MD_CTX_freep) EVP_MD_CTX *context = EVP_MD_CTX_new();

    return context && EVP_DigestVerifyInit_ex(context, NULL, hash, NULL, NULL, key, parameters) == 1 &&
           EVP_DigestVerify(context, signature.bytes, signature.size, message.bytes, message.size) == 1;
}

bool ecdsa_le_verifies(EVP_PKEY *key, const char *hash, Piece message, const uint8_t *signature) {
    _cleanup_(BN_freep) BIGNUM *r = BN_lebin2bn(signature, EC_FIELD_SIZE, NULL),
                               *s = BN_lebin2bn(signature + EC_FIELD_SIZE, EC_FIELD_SIZE, NULL);
    _cleanup_(ECDSA_SIG_freep) ECDSA_SIG *pair = ECDSA_SIG_new();
    uint8_t der[2 * EC_FIELD_SIZE + 16], *end = der;

    if (!key || !EVP_PKEY_is_a(key, "EC") || !r || !s || !pair)
        return false;
    ECDSA_SIG_set0(pair, TAKE_PTR(r), TAKE_PTR(s));
    return i2d_ECDSA_SIG(pair, &end) > 0 &&
           verifies(key, hash, NULL, message, (Piece){der, (size_t)(end - der)});
}

bool rsa_pss_le_verifies(EVP_PKEY *key, const char *hash, Piece message, Piece signature) {
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_SIGNATURE_PARAM_PAD_MODE, OSSL_PKEY_RSA_PAD_MODE_PSS, 0),
        OSSL_PARAM_END,
    };
    size_t size = key && EVP_PKEY_is_a(key, "RSA") ? (size_t)EVP_PKEY_get_size(key) : 0;
    uint8_t reversed[RSA_SIZE_MAX];

    if (size == 0 || size > MIN_OF(signature.size, sizeof(reversed)) ||
        !bytes_are_zero((const uint8_t *)signature.bytes + size, signature.size - size))
        return false;
    BUF_reverse(reversed, signature.bytes, size);
    return verifies(key, hash, parameters, message, (Piece){reversed, size});
}
