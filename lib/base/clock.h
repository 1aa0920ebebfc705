/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <time.h>

#include "lib/base/macro.h"

#define USEC_PER_SEC UINT64_C(1000000)

static inline uint64_t clock_usec(clockid_t clock) {
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * USEC_PER_SEC + (uint64_t)now.tv_nsec / 1000;
}

/* Never negative. */
static inline double clock_seconds_until(clockid_t clock, uint64_t usec) {
    uint64_t now = clock_usec(clock);

    return usec > now ? (double)(usec - now) / (double)USEC_PER_SEC : 0;
}
