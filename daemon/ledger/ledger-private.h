/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/database.h"
#include "daemon/ledger/ledger.h"

struct Ledger {
    Database database;
    uint64_t events_kept;
};

/* Each records an event about the row with that UUID, if there is one. */
int ledger_record_claim(Ledger *ledger, const Uuid *uuid, const char *kind, const char *detail, Error *error);
int ledger_record_definition(Ledger *ledger, const Uuid *uuid, const char *kind, Error *error);
