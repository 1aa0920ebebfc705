/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"
#include "lib/base/json-file.h"

typedef enum Asset {
    ASSET_MEMORY,
    ASSET_REGISTERS,
    ASSET_INTEGRITY,
    ASSET_IO_BUFFERS,
    ASSET_ATTESTATION,
    _ASSET_MAX,
} Asset;

typedef enum Party {
    PARTY_L0,
    PARTY_L1,
    PARTY_OTHER_TENANTS,
    _PARTY_MAX,
} Party;

extern const char *const asset_names[];
extern const char *const party_names[];

/* All that decides what a guest is protected from. Zeroed, it is protected from nobody. */
typedef struct Protection {
    Choice choice;
    bool debug;
    bool attested; /* evidence of the launch covers its kernel */
} Protection;

bool protection_holds(Protection protection, Asset asset, Party party);
/* Where the protection of a guest's disk and network traffic ends, in a sentence. */
const char *protection_io_boundary(Protection protection);
json_t *protection_to_json(Protection protection);
