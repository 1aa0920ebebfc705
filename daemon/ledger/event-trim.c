/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/event-trim.h"

/* The whole log holds as much as this many tenants may, so that it does not grow with tenants long gone. */
#define FULL_SHARES 16
/* Some queries read all of it, while a hook may be waiting. */
#define EVENTS_MAX 2000000
#define BATCH_MAX 256

static int count_new(Database *db, uint64_t newest, Error *error) {
    int r = database_run(db, error,
                         "INSERT INTO event_share SELECT fold(tenant), count(*), min(sequence) FROM event"
                         " WHERE sequence > (SELECT counted FROM event_trim) GROUP BY 1"
                         " ON CONFLICT DO UPDATE SET kept = kept + excluded.kept",
                         "");

    return r != 0 ? r : database_run(db, error, "UPDATE event_trim SET counted = ?", "i", newest);
}

/* Drops the events from `first` to `last`: all of them, or only those of `tenant`. */
static int drop(Database *db, const char *tenant, uint64_t first, uint64_t last, Error *error) {
#define DOOMED " FROM event WHERE sequence BETWEEN ?2 AND ?3 AND (?1 IS NULL OR fold(tenant) = ?1)"
    static const char *const steps[] = {
        "UPDATE event_share SET kept = kept - lost, oldest = ?3 + 1"
        " FROM (SELECT fold(tenant) AS loser, count(*) AS lost" DOOMED " GROUP BY 1) WHERE tenant = loser",
        "UPDATE event_trim SET dropped = max(dropped, ?3),"
        " dropped_usec = max(dropped_usec, coalesce((SELECT max(time_usec)" DOOMED "), 0))",
        "DELETE" DOOMED,
    };
    int r = 0;

    for (size_t i = 0; r == 0 && i < ELEMENTSOF(steps); i++)
        r = database_run(db, error, steps[i], "sii", tenant, first, last);
    return r;
}

/* Returns REFUSAL_NOT_FOUND if no tenant has too many. */
static int trim_one_tenant(Database *db, uint64_t share, Error *error) {
    _cleanup_query_ Query query = database_query(
        db, error, "SELECT tenant, oldest, kept - ?1 FROM event_share WHERE kept > ?1", "i", share);

    if (!query_next(&query))
        return query.result != 0 ? query.result : REFUSAL_NOT_FOUND;

    _cleanup_free_ char *tenant = strdup(query_text(&query));
    uint64_t first = query_number(&query), excess = query_number(&query), last = 0;
    query_done(&query);

    int r = tenant ? query_scalar(
                         database_query(db, error,
                                        "SELECT sequence FROM event WHERE sequence >= ? AND fold(tenant) = ?"
                                        " ORDER BY sequence LIMIT 1 OFFSET ?",
                                        "isi", first, tenant, excess - 1),
                         &last)
                   : -ENOMEM;
    /* The count is wrong if somebody has deleted events by hand. */
    if (r == 0 && last == 0)
        return database_run(
            db, error,
            "UPDATE event_share SET kept = (SELECT count(*) FROM event WHERE fold(event.tenant) = ?1),"
            " oldest = 0 WHERE tenant = ?1",
            "s", tenant);
    return r != 0 ? r : drop(db, tenant, first, last, error);
}

static int trim_whole(Database *db, uint64_t share, Error *error) {
    uint64_t last = 0;

    int r =
        query_scalar(database_query(db, error,
                                    "SELECT max(sequence) FROM (SELECT sequence FROM event ORDER BY sequence"
                                    " LIMIT (SELECT max(sum(kept) - ?, 0) FROM event_share))",
                                    "i", MIN_OF(FULL_SHARES * share, EVENTS_MAX)),
                     &last);
    if (r == 0 && last > 0)
        r = drop(db, NULL, 0, last, error);
    return r != 0 ? r : database_run(db, error, "DELETE FROM event_share WHERE kept = 0", "");
}

/* Works in batches, since counting or trimming at every event would add pages to every commit. */
int events_trim(Database *db, uint64_t share, Error *error) {
    uint64_t newest = (uint64_t)sqlite3_last_insert_rowid(db->handle);

    if (newest % MIN_OF(share / 4, BATCH_MAX) != 0)
        return 0;

    int r = count_new(db, newest, error);
    while (r == 0)
        r = trim_one_tenant(db, share, error);
    return r == REFUSAL_NOT_FOUND ? trim_whole(db, share, error) : r;
}
