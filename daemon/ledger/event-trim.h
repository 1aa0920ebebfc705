/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/database.h"

/* Leaves each tenant about `share` events. Call it right after adding one, in the same transaction. */
int events_trim(Database *db, uint64_t share, Error *error);
