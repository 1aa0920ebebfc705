/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/database.h"

/* Creates or migrates the schema. A file that is not this daemon's to use is refused, and left untouched. */
int schema_prepare(Database *database, const char *path, bool rehearse, Error *error);

uint64_t schema_version(void);

/* Whether the file is the right kind of ledger, but a later release's. */
bool schema_is_newer(Database *database, bool rehearse);
