/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"
#include "lib/host/pools.h"

/* The most and the least that a rule's tenants get. */

#define QUOTA_UNLIMITED UINT64_MAX

typedef enum Quota {
    QUOTA_GUESTS,
    QUOTA_ASIDS,
    QUOTA_MEMORY_MIB,
    QUOTA_VCPUS,
    QUOTA_STORAGE_MIB, /* of uploads, which launches have no part in, and so the last */
    _QUOTA_MAX,
} Quota;

extern const char *const quota_names[];

/* `object` may be NULL. */
void quota_read(JsonFile *file, json_t *object, uint64_t ret[static _QUOTA_MAX]);
json_t *quota_to_json(const uint64_t quota[static _QUOTA_MAX]);

/* The part of a pool that other rules' guests may not take. Zeroed, there is none. */
typedef struct Guarantee {
    uint64_t amount;
    bool is_percent;
} Guarantee;

/* Returns whether there is any. `object` may be NULL. */
bool guarantees_read(JsonFile *file, json_t *object, Guarantee ret[static _POOL_MAX]);
json_t *guarantees_to_json(const Guarantee guarantees[static _POOL_MAX]);
/* In the unit of a pool that has this total. */
uint64_t guarantee_size(Guarantee guarantee, uint64_t total);
