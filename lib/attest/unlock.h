/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/blob.h"
#include "lib/sev/crypto.h"
#include "lib/sev/report.h"

/* What nsevctl and a deployed guest's nsev-init must agree on. docs/deploy-reference.md has the protocol. */

#define DISK_BLOCK_SIZE 4096
#define CHALLENGE_SIZE 32
#define X25519_SIZE 32
#define XTS_KEY_SIZE 64

/* Parameters of the kernel's command line. */
#define ROOT_PARAMETER "nsev.root="
#define INITDATA_PARAMETER "nsev.initdata="

typedef enum InitState {
    INIT_LOCKED,
    INIT_UNLOCKING,
    INIT_BOOTING,
    INIT_READY,
    INIT_FAILED,
} InitState;

extern const char *const init_state_names[];

/* A guest's one secret, from which the keys of its disks are derived. */
typedef struct DiskKey {
    uint8_t bytes[32];
} DiskKey;

void disk_key_done(DiskKey *key);
#define _cleanup_disk_key_ _cleanup_(disk_key_done)

int disk_key_for_root(const DiskKey *key, const char *root_hash, uint8_t ret[static XTS_KEY_SIZE],
                      Error *error);
/* For XTS, and then for HMAC. */
int disk_key_for_data(const DiskKey *key, uint8_t ret[static XTS_KEY_SIZE + SHA256_SIZE], Error *error);
/* Anybody can encrypt a key for the guest, so its settings have this, by which it knows the tenant's. */
int disk_key_commitment(const DiskKey *key, HexText *ret, Error *error);

/* The report data for a guest's statement. An L1 has evidence signed too, which has another label. */
int statement_bind(const uint8_t challenge[static CHALLENGE_SIZE], const char *statement,
                   uint8_t ret[static REPORT_DATA_SIZE], Error *error);

/* A box is text that is encrypted to an X25519 key, in base64. */
int box_key_new(EVP_PKEY **ret, uint8_t ret_public[static X25519_SIZE], Error *error);
int box_seal(const uint8_t recipient[static X25519_SIZE], const char *text, char **ret, Error *error);
int box_open(EVP_PKEY *key, const char *box, char **ret, Error *error);
