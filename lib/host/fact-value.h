/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"

/* Numbers and yes-or-no answers about a host, either of which may be unknown. In JSON that is null. */

/* It is not zero, and a pool of this size admits nothing. */
#define AMOUNT_UNKNOWN UINT64_MAX
/* All of a 52-bit address space in MiB. Sums of amounts below it cannot overflow. */
#define AMOUNT_MAX (UINT64_C(1) << 32)

static inline json_t *amount_to_json(uint64_t amount) {
    return amount == AMOUNT_UNKNOWN ? json_null() : json_integer((json_int_t)amount);
}

typedef enum Support {
    SUPPORT_UNKNOWN,
    SUPPORT_NO,
    SUPPORT_YES,
} Support;

static inline Support support_if(bool offered) {
    return offered ? SUPPORT_YES : SUPPORT_NO;
}

Support support_read(JsonFile *file, json_t *object, const char *key);
/* An object with a member for each name, and an array of answers in the same order. */
void supports_read(JsonFile *file, json_t *object, const char *const *names, Support *ret);
json_t *supports_to_json(const char *const *names, const Support *supports, bool with_unknown);
