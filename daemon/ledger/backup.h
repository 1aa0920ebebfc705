/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/database.h"

/*
 * A copy of the ledger as it was before its schema changed, which is what an earlier release can open. It
 * holds no claim and is not complete, so that it is safe for anybody to put in the ledger's place.
 */

char *backup_path(const char *path, uint64_t version);

/* The copy is on disk when this returns. It replaces any earlier one of that version. */
int backup_make(Database *database, const char *path, uint64_t version, Error *error);
