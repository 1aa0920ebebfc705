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

/* Windows lie above this. */
#define LOW_MEMORY_MIB 4096

#define GRANULE_MIN_MIB 2
#define GRANULE_DEFAULT_MIB 1024

typedef struct RangeSet {
    Range items[RANGES_MAX];
    size_t count;
} RangeSet;

static inline uint64_t range_end(Range range) {
    return range.base_mib + range.size_mib;
}

uint64_t range_set_size(const RangeSet *set);
void range_set_sort(RangeSet *set);
bool range_set_overlaps(const RangeSet *set, Range range);
/* The whole, aligned granules in each range. A range that has none is left out. */
RangeSet range_set_trim(const RangeSet *set, uint64_t granule_mib);

/* A list of objects like {"base": "0x100000000", "size_mib": 1024}. */
json_t *range_set_to_json(const RangeSet *set);

/*
 * Finds `size_mib` of the windows that is not `taken` (sorted by base), in as few ranges as possible. Returns
 * REFUSAL_CAPACITY if RANGES_MAX are too few.
 */
int place_ranges(const RangeSet *windows, uint64_t granule_mib, const Range *taken, size_t n_taken,
                 uint64_t size_mib, RangeSet *ret);
