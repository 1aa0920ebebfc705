/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"

#define FUZZ_SOURCE "input"

/* Each target defines it. libFuzzer calls it, or replay.c does. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert(), it stays whatever the build's flags. */
#define ensure(condition)                                                             \
    do {                                                                              \
        if (!(condition)) {                                                           \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                  \
        }                                                                             \
    } while (0)

/* Input is accepted, or refused with printable reasons that each name the file. It never causes a fault. */
static inline bool accepted(int r, const Error *error) {
    ensure(r == 0 || (r > 0 && error->reasons.count > 0));
    for (size_t i = 0; r != 0 && i < MIN_OF(error->reasons.count, ERROR_REASONS_MAX); i++)
        ensure(startswith(error->reasons.items[i], FUZZ_SOURCE ":") &&
               text_is_printable(error->reasons.items[i]));
    return r == 0;
}
