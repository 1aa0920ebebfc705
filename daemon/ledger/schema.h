/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/database.h"

/* Refuses a file that this nsevd cannot use, and leaves it untouched. A new file has version 0. */
int schema_prepare(Database *database, const char *path, bool rehearse, uint64_t *ret_version, Error *error);
int schema_migrate(Database *database, uint64_t version, bool rehearse, Error *error);
uint64_t schema_version(void);

/* Whether the file is the right kind of ledger, but a later release's. */
bool schema_is_newer(Database *database, bool rehearse);
