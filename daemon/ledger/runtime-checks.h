/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/ledger.h"

/* What each launch asked for, and how that last compared with QEMU's word. It goes with the launch's claim.
 */

typedef struct StoredCheck {
    json_t *asked;      /* NULL for a launch that nsevd did not see begin */
    json_t *rows;       /* NULL until QEMU has been asked */
    uint64_t time_usec; /* on CLOCK_BOOTTIME */
} StoredCheck;

void stored_check_done(StoredCheck *check);

/* Does nothing if the guest has no claim. */
int runtime_checks_store(Ledger *ledger, const Uuid *uuid, const StoredCheck *check, Error *error);
int runtime_checks_read(Ledger *ledger, const Uuid *uuid, StoredCheck *ret, Error *error);
