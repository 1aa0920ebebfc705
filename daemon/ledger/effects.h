/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/ledger.h"

/* What each launch asked for, and how that last compared with QEMU's word. It goes with the launch's claim.
 */

typedef struct StoredEffect {
    json_t *asked;      /* NULL for a launch that nsevd did not see begin */
    json_t *rows;       /* NULL until QEMU has been asked */
    uint64_t time_usec; /* on CLOCK_BOOTTIME */
} StoredEffect;

void stored_effect_done(StoredEffect *effect);

/* Does nothing if the guest has no claim. */
int effects_store(Ledger *ledger, const Uuid *uuid, const StoredEffect *effect, Error *error);
int effects_read(Ledger *ledger, const Uuid *uuid, StoredEffect *ret, Error *error);
