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

json_t *range_to_json(Range range) {
    return json_pack("{s:o, s:I}", "base", json_hex(range.base_mib * MIB), "size_mib",
                     (json_int_t)range.size_mib);
}

json_t *range_set_to_json(const RangeSet *set) {
    json_t *array = json_array();

    for (size_t i = 0; i < set->count; i++)
        json_build_item(&array, range_to_json(set->items[i]));
    return array;
}
