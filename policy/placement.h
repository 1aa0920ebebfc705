/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/range.h"

/*
 * Finds `size_mib` of the windows that is not `taken` (sorted by base), in as few ranges as possible. Returns
 * REFUSAL_CAPACITY if RANGES_MAX are too few.
 */
int place_ranges(const RangeSet *windows, uint64_t granule_mib, const Range *taken, size_t n_taken,
                 uint64_t size_mib, RangeSet *ret);
