/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/macro.h"

#define UUID_LENGTH 36

/* Lower case with hyphens, so it is safe in a file name. Empty if there is none. */
typedef struct Uuid {
    char text[UUID_LENGTH + 1];
} Uuid;

/* Like libvirt, takes either case, with hyphens and spaces between any two bytes. */
bool uuid_parse(const char *text, Uuid *ret);

static inline bool uuid_equal(const Uuid *a, const Uuid *b) {
    return streq(a->text, b->text);
}
