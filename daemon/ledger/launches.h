/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/ledger.h"

/* The records of a guest's latest launches. They are deleted together with its count of launches. */
#define LAUNCHES_KEPT 8

/* Does nothing if the guest is gone, or that launch has its record. */
int launches_add(Ledger *ledger, const Uuid *uuid, uint64_t number, const char *record, Error *error);
/* Leaves `ret` alone if there is none. */
int launches_read(Ledger *ledger, const Uuid *uuid, uint64_t number, json_t **ret, Error *error);

/* What a launch asked for, and its latest runtime check. It is deleted with the claim. */

typedef struct StoredCheck {
    json_t *asked;      /* NULL for a launch that nsevd did not see begin */
    json_t *rows;       /* NULL until QEMU has been asked */
    uint64_t time_usec; /* on CLOCK_BOOTTIME */
} StoredCheck;

void stored_check_done(StoredCheck *check);

/* Does nothing if the guest has no claim. */
int runtime_checks_store(Ledger *ledger, const Uuid *uuid, const StoredCheck *check, Error *error);
int runtime_checks_read(Ledger *ledger, const Uuid *uuid, StoredCheck *ret, Error *error);
