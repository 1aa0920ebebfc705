/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/facts.h"

/* What a kernel with nsev's patches says of the L1 that it runs in. Numbers may be AMOUNT_UNKNOWN. */

typedef struct NestedReading {
    bool present; /* L0 offers nested SEV */
    uint64_t version;
    Variant variant; /* L1's own, and so every L2's; VARIANT_NONE if it cannot be read */
    uint64_t asids;
    uint64_t vmsa_pool;
    RangeSet windows;       /* sorted and disjoint, but not yet trimmed to a granule */
    size_t ignored_windows; /* malformed, overlapping, or beyond RANGES_MAX */
} NestedReading;

NestedReading nested_read(const char *sysroot);
json_t *nested_to_json(const NestedReading *nested);

/* Later versions of the interface only add to the first. */
static inline bool nested_is_understood(const NestedReading *nested) {
    return nested->version >= 1 && nested->version != AMOUNT_UNKNOWN && nested->variant != VARIANT_NONE;
}

typedef struct VmsaCounters {
    uint64_t swaps; /* a VMSA was rewritten for another vCPU */
    uint64_t waits; /* a vCPU found none free */
} VmsaCounters;

/* This machine's, now. */
VmsaCounters nested_read_vmsa_counters(void);

/* This SNP machine's own launch policy, which takes a slow report. AMOUNT_UNKNOWN if not recorded. */
int own_policy_read(const char *sysroot, uint64_t *ret, Error *error);
