/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/effects.h"

#include "daemon/ledger/ledger-private.h"
#include "lib/domain/runtime-check.h"

void stored_effect_done(StoredEffect *effect) {
    json_decref(effect->asked);
    json_decref(effect->rows);
    *effect = (StoredEffect){0};
}

int effects_store(Ledger *ledger, const Uuid *uuid, const StoredEffect *effect, Error *error) {
    _cleanup_free_ char *asked = json_dumps(effect->asked, JSON_COMPACT),
                        *rows = json_dumps(effect->rows, JSON_COMPACT);
    bool differs = false;
    json_t *row;
    size_t i;

    if (!asked || (effect->rows && !rows))
        return -ENOMEM;
    json_array_foreach (effect->rows, i, row)
        differs |= effect_row_is(row, EFFECT_DIFFERS);
    return database_run(&ledger->database, error,
                        "INSERT OR REPLACE INTO effect SELECT id, ?, ?, ?, ? FROM claim WHERE uuid = ?",
                        "ssbis", asked, rows, differs, effect->time_usec, uuid->text);
}

int effects_read(Ledger *ledger, const Uuid *uuid, StoredEffect *ret, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT asked, comparison, time_usec FROM claim JOIN effect ON claim = id WHERE uuid = ?", "s",
        uuid->text);

    if (query_next(&query)) {
        ret->asked = json_loads(query_text(&query), 0, NULL);
        ret->rows = json_loads(query_text(&query), 0, NULL);
        ret->time_usec = query_number(&query);
    }
    return query.result;
}
