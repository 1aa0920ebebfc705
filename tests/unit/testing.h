/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/backend/table.h"
#include "lib/base/text.h"
#include "lib/host/target.h"

/* cmocka's assertions leave by longjmp, which the static analyzer cannot see. */
#define require(condition)              \
    do {                                \
        if (!(condition)) {             \
            fail_msg("%s", #condition); \
            abort();                    \
        }                               \
    } while (0)

/* The same numbers on every run and every machine. */
typedef struct Dice {
    unsigned short state[3];
} Dice;

static inline uint64_t roll(Dice *dice, uint64_t sides) {
    return (uint64_t)nrand48(dice->state) % sides;
}

/* One of the hosts in examples/hosts, with the default settings. */
static inline Target example_target(const char *name) {
    const char *source = getenv("NSEV_SOURCE");
    _cleanup_free_ char *path = text_format("%s/examples/hosts/%s.json", source ? source : ".", name);
    _cleanup_(error_done) Error error = {0};
    Target target = {.settings = default_settings};

    require(host_facts_load(backends, path, &target.host, &error) == 0);
    return target;
}
