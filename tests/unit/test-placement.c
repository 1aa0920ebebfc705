/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/range.h"
#include "tests/unit/testing.h"

#define GRANULE UINT64_C(4)
#define GRANULES 256

/* Two windows, with a hole from granule 100 to 120. */
static const RangeSet windows = {{{0, 100 * GRANULE}, {120 * GRANULE, 136 * GRANULE}}, 2};

/* The fewest free runs that add up to `wanted` granules, found on a bitmap. */
static size_t fewest_ranges(const bool *free_granules, uint64_t wanted) {
    size_t runs_of_length[GRANULES + 1] = {0}, length = 0, count = 0;

    for (size_t g = 0; g <= GRANULES; g++)
        if (g < GRANULES && free_granules[g]) {
            length++;
        } else {
            runs_of_length[length]++;
            length = 0;
        }
    for (length = GRANULES; length > 0; length--)
        for (; runs_of_length[length] > 0; runs_of_length[length]--) {
            count++;
            if (length >= wanted)
                return count;
            wanted -= length;
        }
    return SIZE_MAX;
}

/* What is taken need not be aligned, or inside a window: the host's facts may have changed under it. */
static size_t scatter(Dice *dice, Range *taken, bool *free_granules) {
    uint64_t spacing = 8 + roll(dice, 120);
    size_t n_taken = 0;

    for (size_t g = 0; g < GRANULES; g++)
        free_granules[g] = g < 100 || g >= 120;
    for (uint64_t at = roll(dice, spacing); at < GRANULES * GRANULE; at += roll(dice, spacing)) {
        taken[n_taken] = (Range){at, 1 + roll(dice, 8)};
        for (; at < range_end(taken[n_taken]); at++)
            if (at < GRANULES * GRANULE)
                free_granules[at / GRANULE] = false;
        n_taken++;
    }
    return n_taken;
}

static void test_placement_is_free_exact_and_in_fewest_ranges(_unused_ void **state) {
    size_t placed = 0, too_fragmented = 0;
    Dice dice = {{1}};

    for (int round = 0; round < 5000; round++) {
        Range taken[GRANULES * GRANULE];
        bool free_granules[GRANULES];
        size_t n_taken = scatter(&dice, taken, free_granules);
        uint64_t wanted = 1 + roll(&dice, 128);
        size_t fewest = fewest_ranges(free_granules, wanted);
        RangeSet ranges;

        int r = place_ranges(&windows, GRANULE, taken, n_taken, wanted * GRANULE, &ranges);
        assert_int_equal(r, fewest <= RANGES_MAX ? 0 : REFUSAL_CAPACITY);
        too_fragmented += fewest > RANGES_MAX && fewest != SIZE_MAX;
        if (r != 0)
            continue;

        placed++;
        assert_int_equal(ranges.count, fewest);
        assert_int_equal(range_set_size(&ranges), wanted * GRANULE);
        for (const Range *range = ranges.items; range < ranges.items + ranges.count; range++)
            for (uint64_t at = range->base_mib; at < range_end(*range); at += GRANULE) {
                require(at % GRANULE == 0 && at < GRANULES * GRANULE && free_granules[at / GRANULE]);
                free_granules[at / GRANULE] = false;
            }
    }
    assert_true(placed > 1000 && too_fragmented > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_placement_is_free_exact_and_in_fewest_ranges)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
