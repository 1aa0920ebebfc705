/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/session.h"

/* KVM passes on no more than this. */
#define SECRET_TABLE_SIZE_MAX 16384
#define SECRET_HEADER_SIZE (4 + AES_IV_SIZE + SHA256_SIZE)

/* Secrets in the form that OVMF hands to GRUB and to Linux's efi_secret module. A zeroed table is empty. */
typedef struct SecretTable {
    uint8_t bytes[SECRET_TABLE_SIZE_MAX];
    size_t length; /* without the padding */
} SecretTable;

void secret_table_done(SecretTable *table);

/* Takes a GUID, or "luks" for that of a disk's passphrase. */
bool secret_name_parse(const char *name, Guid *ret);

/* Adds a file's bytes exactly as they are, with no copy of them made elsewhere. */
int secret_table_add_file(SecretTable *table, const Guid *guid, const char *path, Error *error);

/* The table under a session's keys. Only the launch with that measurement can open it. */
typedef struct SecretPacket {
    uint8_t header[SECRET_HEADER_SIZE];
    uint8_t payload[SECRET_TABLE_SIZE_MAX];
    size_t size;
} SecretPacket;

/* The IV must be fresh and random. */
int secret_packet_seal(const SecretTable *table, const SessionKeys *keys,
                       const LaunchMeasurement *measurement, const uint8_t iv[static AES_IV_SIZE],
                       SecretPacket *ret, Error *error);

/* A session's keys on the tenant's disk: the TEK and then the TIK, as libvirt's validator takes them. */
int session_keys_save(const char *path, const SessionKeys *keys, Error *error);
int session_keys_load(const char *path, SessionKeys *ret, Error *error);
/* Overwrites and removes the file, if it holds keys of ours, or those that a launch has `proved`, if any. */
int session_keys_wipe(const char *path, const SessionKeys *proved, Error *error);
