/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/drained.h"

#include "daemon/ledger/ledger-private.h"

#define IS_ACTIVE "EXISTS (SELECT 1 FROM claim WHERE claim.uuid = launch_count.uuid AND state <> 'reserved')"

int drained_add(Ledger *ledger, const Uuid *uuid, bool paused, Error *error) {
    return database_run(&ledger->database, error,
                        "UPDATE launch_count SET drained = ? WHERE uuid = ? AND drained IS NULL", "ss",
                        guest_state_names[paused ? GUEST_PAUSED : GUEST_RUNNING], uuid->text);
}

int drained_remove(Ledger *ledger, const Uuid *uuid, Error *error) {
    return database_run(&ledger->database, error,
                        "UPDATE launch_count SET drained = NULL WHERE uuid = ? AND drained IS NOT NULL", "s",
                        uuid->text);
}

int drained_clear(Ledger *ledger, bool only_running, Error *error) {
    return database_run(
        &ledger->database, error,
        "UPDATE launch_count SET drained = NULL WHERE drained IS NOT NULL AND (NOT ? OR " IS_ACTIVE ")", "b",
        only_running);
}

int drained_find_next(Ledger *ledger, const char *after, Guest *ret, bool *ret_paused, Error *error) {
    _cleanup_query_ Query query =
        database_query(&ledger->database, error,
                       "SELECT uuid, drained = 'paused' FROM definition JOIN launch_count USING (uuid)"
                       " WHERE name > ? AND drained IS NOT NULL AND NOT " IS_ACTIVE " ORDER BY name LIMIT 1",
                       "s", after);
    Uuid uuid;

    if (!query_next(&query))
        return query.result != 0 ? query.result : REFUSAL_NOT_FOUND;
    TEXT_COPY(uuid.text, query_text(&query));
    *ret_paused = query_number(&query);
    return ledger_find_guest(ledger, &uuid, ret, error);
}
