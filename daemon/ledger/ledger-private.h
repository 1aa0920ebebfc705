/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/database.h"

struct Ledger {
    Database database;
    uint64_t events_kept;
};
