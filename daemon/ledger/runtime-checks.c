/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/runtime-checks.h"

#include "daemon/ledger/ledger-private.h"
#include "lib/domain/runtime-check.h"

void stored_check_done(StoredCheck *check) {
    json_decref(check->asked);
    json_decref(check->rows);
    *check = (StoredCheck){0};
}

int runtime_checks_store(Ledger *ledger, const Uuid *uuid, const StoredCheck *check, Error *error) {
    _cleanup_free_ char *asked = json_dumps(check->asked, JSON_COMPACT),
                        *rows = json_dumps(check->rows, JSON_COMPACT);
    bool differs = false;
    json_t *row;
    size_t i;

    if (!asked || (check->rows && !rows))
        return -ENOMEM;
    json_array_foreach (check->rows, i, row)
        differs |= effect_row_is(row, EFFECT_DIFFERS);
    return database_run(&ledger->database, error,
                        "INSERT OR REPLACE INTO effect SELECT id, ?, ?, ?, ? FROM claim WHERE uuid = ?",
                        "ssbis", asked, rows, differs, check->time_usec, uuid->text);
}

int runtime_checks_read(Ledger *ledger, const Uuid *uuid, StoredCheck *ret, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT asked, comparison, time_usec FROM claim JOIN effect ON claim = id WHERE uuid = ?", "s",
        uuid->text);

    if (query_next(&query)) {
        ret->asked = query_json(&query);
        ret->rows = query_json(&query);
        ret->time_usec = query_number(&query);
    }
    return query.result;
}
