/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/range.h"

uint64_t range_set_size(const RangeSet *set) {
    uint64_t size = 0;

    for (size_t i = 0; i < set->count; i++)
        size += set->items[i].size_mib;
    return size;
}

static int compare_bases(const void *a, const void *b) {
    const Range *left = a, *right = b;

    return (left->base_mib > right->base_mib) - (left->base_mib < right->base_mib);
}

void range_set_sort(RangeSet *set) {
    qsort(set->items, set->count, sizeof(Range), compare_bases);
}

bool range_set_overlaps(const RangeSet *set, Range range) {
    for (size_t i = 0; i < set->count; i++)
        if (range.base_mib < range_end(set->items[i]) && set->items[i].base_mib < range_end(range))
            return true;
    return false;
}

RangeSet range_set_trim(const RangeSet *set, uint64_t granule_mib) {
    RangeSet trimmed = {0};

    for (size_t i = 0; i < set->count; i++) {
        uint64_t first = DIV_ROUND_UP(set->items[i].base_mib, granule_mib);
        uint64_t end = range_end(set->items[i]) / granule_mib;

        if (first < end)
            trimmed.items[trimmed.count++] = (Range){first * granule_mib, (end - first) * granule_mib};
    }
    return trimmed;
}

/* Ranges placed under other host facts may be unaligned or straddle a window's edge. */
static size_t find_gaps(const RangeSet *windows, uint64_t granule, const Range *taken, size_t n_taken,
                        Range *gaps) {
    size_t n_gaps = 0, next = 0;

    for (const Range *window = windows->items; window < windows->items + windows->count; window++)
        for (uint64_t base = window->base_mib; base < range_end(*window);) {
            while (next < n_taken && range_end(taken[next]) <= base)
                next++;

            bool blocked = next < n_taken && taken[next].base_mib < range_end(*window);
            uint64_t end = (blocked ? taken[next].base_mib : range_end(*window)) / granule * granule;

            if (end > base)
                gaps[n_gaps++] = (Range){base, end - base};
            base = blocked ? DIV_ROUND_UP(range_end(taken[next]), granule) * granule : range_end(*window);
        }
    return n_gaps;
}

/* The smallest gap that holds all of `size`, which keeps large gaps whole; failing that, the largest. */
static Range *best_gap(Range *gaps, size_t n_gaps, uint64_t size) {
    Range *best = NULL;

    for (Range *gap = gaps; gap < gaps + n_gaps; gap++)
        if (!best || (best->size_mib < size ? gap->size_mib > best->size_mib
                                            : gap->size_mib >= size && gap->size_mib < best->size_mib))
            best = gap;
    return best && best->size_mib > 0 ? best : NULL;
}

int place_ranges(const RangeSet *windows, uint64_t granule_mib, const Range *taken, size_t n_taken,
                 uint64_t size_mib, RangeSet *ret) {
    _cleanup_free_ Range *gaps = calloc(n_taken + windows->count + 1, sizeof(Range));
    RangeSet placed = {0};

    if (!gaps)
        return -ENOMEM;

    size_t n_gaps = find_gaps(windows, granule_mib, taken, n_taken, gaps);
    while (size_mib > 0) {
        Range *gap = best_gap(gaps, n_gaps, size_mib);

        if (!gap || placed.count == RANGES_MAX)
            return REFUSAL_CAPACITY;

        Range range = {gap->base_mib, MIN_OF(gap->size_mib, size_mib)};
        placed.items[placed.count++] = range;
        size_mib -= range.size_mib;
        gap->size_mib = 0;
    }
    range_set_sort(&placed);
    *ret = placed;
    return 0;
}

json_t *range_set_to_json(const RangeSet *set) {
    json_t *array = json_array();

    for (size_t i = 0; i < set->count; i++)
        json_build_item(&array, json_pack("{s:o, s:I}", "base", json_hex(set->items[i].base_mib * MIB),
                                          "size_mib", (json_int_t)set->items[i].size_mib));
    return array;
}
