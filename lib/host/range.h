/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"

/* Guest-physical addresses, all counted in MiB. */
typedef struct Range {
    uint64_t base_mib;
    uint64_t size_mib;
} Range;

/* The most ranges that a guest may have, and the most windows of a host. */
#define RANGES_MAX 32

typedef struct RangeSet {
    Range items[RANGES_MAX];
    size_t count;
} RangeSet;

static inline uint64_t range_end(Range range) {
    return range.base_mib + range.size_mib;
}

uint64_t range_set_size(const RangeSet *set);
void range_set_sort(RangeSet *set);

/* {"base": "0x100000000", "size_mib": 1024} */
json_t *range_to_json(Range range);
json_t *range_set_to_json(const RangeSet *set);
