/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"
#include "lib/base/uuid.h"

/* Whether a guest's name or UUID is `wanted`. */
static inline bool guest_is_named(json_t *guest, const char *wanted) {
    Uuid uuid;

    return member_is(guest, "name", wanted) ||
           (uuid_parse(wanted, &uuid) && member_is(guest, "uuid", uuid.text));
}
