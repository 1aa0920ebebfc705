/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <openssl/evp.h>

#include "lib/base/error.h"

/* OpenSSL's primitives, with numbers in the byte order that AMD uses. Only a fault makes these fail. */

#define SHA256_SIZE 32
#define SHA384_SIZE 48
#define SHA512_SIZE 64
#define AES_KEY_SIZE 16
#define AES_IV_SIZE 16

/* AMD gives each coordinate of a point, and each half of a signature, this many bytes. */
#define EC_FIELD_SIZE ((size_t)72)

DEFINE_CLEANUP(BIGNUM *, BN_free)
DEFINE_CLEANUP(EVP_CIPHER_CTX *, EVP_CIPHER_CTX_free)
DEFINE_CLEANUP(EVP_MD *, EVP_MD_free)
DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(EVP_PKEY_CTX *, EVP_PKEY_CTX_free)
#define _cleanup_key_ _cleanup_(EVP_PKEY_freep)

/* Adds OpenSSL's own reason, and returns the fault. */
int crypto_fault(Error *error, const char *doing);

typedef struct Piece {
    const void *bytes;
    size_t size;
} Piece;

/* Stands for the two arguments `pieces` and `n_pieces`. */
#define PIECES(...) (const Piece[]){__VA_ARGS__}, ELEMENTSOF(((const Piece[]){__VA_ARGS__}))

int sha256(const void *bytes, size_t size, uint8_t ret[static SHA256_SIZE], Error *error);
int sha384(const void *bytes, size_t size, uint8_t ret[static SHA384_SIZE], Error *error);
/* Also gives the file's first `head_size` bytes, if it has them, since a pipe can be read only once. */
int sha256_file(const char *path, uint8_t ret[static SHA256_SIZE], uint8_t *ret_head, size_t head_size,
                Error *error);
int sha512(const Piece *pieces, size_t n_pieces, uint8_t ret[static SHA512_SIZE], Error *error);
int hmac_sha256(Piece key, const Piece *pieces, size_t n_pieces, uint8_t ret[static SHA256_SIZE],
                Error *error);
int aes_128_ctr(const uint8_t key[static AES_KEY_SIZE], const uint8_t iv[static AES_IV_SIZE], Piece input,
                uint8_t *ret, Error *error);
int random_bytes(uint8_t *ret, size_t size, Error *error);

/* These return NULL for numbers that are no key. */
EVP_PKEY *ec_key_from_le(const char *curve, size_t size, const uint8_t *x, const uint8_t *y);
EVP_PKEY *rsa_key_from_le(Piece modulus, Piece exponent);

/* A fault counts as a bad signature. The first takes R and then S. */
bool ecdsa_le_verifies(EVP_PKEY *key, const char *hash, Piece message, const uint8_t *signature);
bool rsa_pss_le_verifies(EVP_PKEY *key, const char *hash, Piece message, Piece signature);
