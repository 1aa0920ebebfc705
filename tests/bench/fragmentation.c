/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Guests come and go in one address window, with a granule of 1. */

#include "lib/host/range.h"
#include "tests/bench/bench.h"

#define ARRIVALS 100000
#define GRANULES 1024
#define GUEST_GRANULES_MAX 128
#define FULL (GRANULES * 90 / 100)

/* A refused guest stays, with no ranges, so that every placer meets the same arrivals and departures. */
typedef struct Window {
    RangeSet guests[GRANULES];
    uint64_t sizes[GRANULES];
    size_t n_guests;
    uint64_t used;
} Window;

/* `taken` is sorted. */
typedef int (*Placer)(const Range *taken, size_t n_taken, uint64_t size, RangeSet *ret);

static int place_as_nsevd(const Range *taken, size_t n_taken, uint64_t size, RangeSet *ret) {
    static const RangeSet windows = {.items = {{0, GRANULES}}, .count = 1};

    return place_ranges(&windows, 1, taken, n_taken, size, ret);
}

static int place_first_fit(const Range *taken, size_t n_taken, uint64_t size, RangeSet *ret) {
    uint64_t base = 0;

    for (size_t i = 0; i < n_taken && taken[i].base_mib - base < size; i++)
        base = range_end(taken[i]);
    *ret = (RangeSet){.items = {{base, size}}, .count = 1};
    return base + size <= GRANULES ? 0 : REFUSAL_CAPACITY;
}

static int compare_bases(const void *a, const void *b) {
    return (int)((const Range *)a)->base_mib - (int)((const Range *)b)->base_mib;
}

static int arrive(Window *window, Placer place, uint64_t size) {
    Range taken[GRANULES];
    size_t n_taken = 0;

    for (const RangeSet *guest = window->guests; guest < window->guests + window->n_guests; guest++)
        for (size_t i = 0; i < guest->count; i++)
            taken[n_taken++] = guest->items[i];
    qsort(taken, n_taken, sizeof(Range), compare_bases);

    int r = place(taken, n_taken, size, &window->guests[window->n_guests]);
    if (r != 0)
        window->guests[window->n_guests].count = 0;
    window->sizes[window->n_guests++] = size;
    window->used += size;
    return r;
}

static int simulate(Placer place, double *ret_percent) {
    _cleanup_free_ Window *window = calloc(1, sizeof(Window));
    uint64_t sizes = 1, departures = 2, refusals = 0;

    if (!window)
        return -ENOMEM;
    for (size_t i = 0; i < ARRIVALS; i++) {
        uint64_t size = 1 + next_random(&sizes) % GUEST_GRANULES_MAX;

        /* There are always enough free granules, so every refusal is from fragmentation. */
        while (window->n_guests > 0 && (window->used > FULL || window->used + size > GRANULES)) {
            size_t leaver = next_random(&departures) % window->n_guests, last = --window->n_guests;

            window->used -= window->sizes[leaver];
            window->sizes[leaver] = window->sizes[last];
            window->guests[leaver] = window->guests[last];
        }

        int r = arrive(window, place, size);
        if (r < 0)
            return r;
        refusals += r > 0;
    }
    *ret_percent = 100.0 * (double)refusals / ARRIVALS;
    return 0;
}

int measure_fragmentation(_unused_ Error *error) {
    Row row = {"Refusals from fragmentation, against one-range first fit", "%", .target = "under 0.1"};

    int r = simulate(place_as_nsevd, &row.figure);
    if (r == 0)
        r = simulate(place_first_fit, &row.baseline);
    if (r == 0)
        print_row(row);
    return r;
}
