/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/launches.h"

#include "daemon/ledger/ledger-private.h"
#include "lib/domain/runtime-check.h"

int launches_add(Ledger *ledger, const Uuid *uuid, uint64_t number, const char *record, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r == 0)
        r = database_run(&ledger->database, error,
                         "INSERT OR IGNORE INTO launch SELECT uuid, ?2, ?3 FROM launch_count WHERE uuid = ?1",
                         "sis", uuid->text, number, record);
    if (r == 0 && number > LAUNCHES_KEPT)
        r = database_run(&ledger->database, error, "DELETE FROM launch WHERE uuid = ? AND number <= ?", "si",
                         uuid->text, number - LAUNCHES_KEPT);
    return ledger_end(ledger, r, error);
}

int launches_read(Ledger *ledger, const Uuid *uuid, uint64_t number, json_t **ret, Error *error) {
    _cleanup_query_ Query query =
        database_query(&ledger->database, error, "SELECT record FROM launch WHERE uuid = ? AND number = ?",
                       "si", uuid->text, number);

    if (query_next(&query))
        *ret = query_json(&query);
    return query.result;
}

void stored_check_done(StoredCheck *check) {
    json_decref(check->asked);
    json_decref(check->rows);
    *check = (StoredCheck){0};
}

int runtime_checks_store(Ledger *ledger, const Uuid *uuid, const StoredCheck *check, Error *error) {
    _cleanup_free_ char *asked = json_dumps(check->asked, JSON_COMPACT),
                        *rows = json_dumps(check->rows, JSON_COMPACT);
    bool differs = false;

    if (!asked || (check->rows && !rows))
        return -ENOMEM;
    FOREACH_ELEMENT (row, check->rows)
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
