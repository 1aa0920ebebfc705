/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/launches.h"

#include "daemon/ledger/ledger-private.h"

int launches_add(Ledger *ledger, const Uuid *uuid, uint64_t number, const char *record, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r != 0)
        return r;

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
