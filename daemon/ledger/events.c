/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/events.h"

#include "daemon/ledger/event-trim.h"
#include "daemon/ledger/ledger-private.h"
#include "lib/base/clock.h"

#define DETAIL_LENGTH_MAX "2000"
#define INSERT_EVENT "INSERT INTO event (time_usec, kind, uuid, name, tenant, detail, job, error) "
#define SELECT_EVENTS "SELECT sequence, time_usec, kind, uuid, name, tenant, detail, job, error FROM event "

static int trim(Ledger *ledger, Error *error) {
    return events_trim(&ledger->database, ledger->events_kept, error);
}

int events_add_for_claim(Ledger *ledger, const Uuid *uuid, const char *kind, const char *detail,
                         Error *error) {
    int r = database_run(
        &ledger->database, error,
        INSERT_EVENT
        "SELECT ?1, ?2, uuid, name, tenant, coalesce(?3, variant || ' ' || mechanism ||"
        " iif(managed, iif(rule = '', ', found running', ', by rule ' || rule), ', not nsev''s')),"
        " NULL, ''"
        " FROM claim WHERE uuid = ?4",
        "isss", clock_usec(CLOCK_REALTIME), kind, detail, uuid->text);

    return r != 0 || !database_changed(&ledger->database) ? r : trim(ledger, error);
}

int events_add_for_definition(Ledger *ledger, const Uuid *uuid, const char *kind, Error *error) {
    int r = database_run(&ledger->database, error,
                         INSERT_EVENT
                         "SELECT ?1, ?2, uuid, name, tenant, iif(problem = '', variant || ' ' || mechanism,"
                         " substr(problem, 1, " DETAIL_LENGTH_MAX ")), NULL, ''"
                         " FROM definition WHERE uuid = ?3",
                         "iss", clock_usec(CLOCK_REALTIME), kind, uuid->text);

    return r != 0 || !database_changed(&ledger->database) ? r : trim(ledger, error);
}

int events_add(Ledger *ledger, Event *event, Error *error) {
    int r = database_begin(&ledger->database, error);
    if (r == 0)
        r = database_run(&ledger->database, error,
                         INSERT_EVENT "VALUES (?, ?, coalesce(?, ''), coalesce(?, ''), coalesce(?, ''),"
                                      " substr(coalesce(?, ''), 1, " DETAIL_LENGTH_MAX
                                      "), nullif(?, 0), coalesce(?, ''))",
                         "isssssis", clock_usec(CLOCK_REALTIME), event->kind, event->uuid, event->name,
                         event->tenant, event->detail, event->job, event->error);
    event->sequence = (uint64_t)sqlite3_last_insert_rowid(ledger->database.handle);
    return database_end(&ledger->database, r != 0 ? r : trim(ledger, error), error);
}

static int visit_events(Query query, EventVisitor visit, void *userdata) {
    while (query_next(&query)) {
        Event event;

        event.sequence = query_number(&query);
        event.time_usec = query_number(&query);
        event.kind = query_text(&query);
        event.uuid = query_text(&query);
        event.name = query_text(&query);
        event.tenant = query_text(&query);
        event.detail = query_text(&query);
        event.job = query_number(&query);
        event.error = query_text(&query);
        query.result = visit(&event, userdata);
    }
    query_done(&query);
    return query.result;
}

int events_list(Ledger *ledger, uint64_t after, uint64_t limit, EventVisitor visit, void *userdata,
                Error *error) {
    return visit_events(database_query(&ledger->database, error,
                                       SELECT_EVENTS "WHERE sequence > ? ORDER BY sequence LIMIT ?", "ii",
                                       MIN_OF(after, (uint64_t)INT64_MAX), limit),
                        visit, userdata);
}

int events_find_job(Ledger *ledger, uint64_t job, EventVisitor visit, void *userdata, Error *error) {
    return visit_events(database_query(&ledger->database, error,
                                       SELECT_EVENTS
                                       "WHERE (sequence = ?1 AND kind = 'job-begun') OR job = ?1"
                                       " ORDER BY sequence DESC LIMIT 1",
                                       "i", job),
                        visit, userdata);
}

int events_list_guest(Ledger *ledger, const char *name, const Uuid *uuid, uint64_t limit, EventVisitor visit,
                      void *userdata, Error *error) {
    return visit_events(database_query(&ledger->database, error,
                                       "SELECT * FROM (" SELECT_EVENTS
                                       "WHERE name <> '' AND (name = ? OR uuid = nullif(?, ''))"
                                       " ORDER BY sequence DESC LIMIT ?) ORDER BY sequence",
                                       "ssi", name, uuid->text, limit),
                        visit, userdata);
}

int events_bounds(Ledger *ledger, uint64_t *ret_dropped, uint64_t *ret_last, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error, "SELECT dropped, (SELECT max(sequence) FROM event) FROM event_trim", "");

    *ret_dropped = *ret_last = 0;
    if (query_next(&query)) {
        *ret_dropped = query_number(&query);
        *ret_last = query_number(&query);
    }
    return query.result;
}

int events_last_time(Ledger *ledger, uint64_t *ret_usec, Error *error) {
    return query_scalar(
        database_query(&ledger->database, error,
                       "SELECT coalesce((SELECT time_usec FROM event ORDER BY sequence DESC LIMIT 1), 0)",
                       ""),
        ret_usec);
}

int events_have_seen(Ledger *ledger, uint64_t usec, uint64_t *ret, Error *error) {
    return query_scalar(
        database_query(&ledger->database, error,
                       "SELECT ?1 <= (SELECT dropped_usec FROM event_trim)"
                       " OR coalesce(max(time_usec = ?1) OR min(time_usec) > ?1, 0) FROM event",
                       "i", usec),
        ret);
}

int events_count_recent(Ledger *ledger, const Uuid *uuid, const char *kind, uint64_t seconds, uint64_t *ret,
                        Error *error) {
    return query_scalar(
        database_query(&ledger->database, error,
                       "SELECT count(*) FROM event WHERE uuid = ? AND kind = ? AND time_usec > ?", "ssi",
                       uuid->text, kind, clock_usec(CLOCK_REALTIME) - seconds * USEC_PER_SEC),
        ret);
}
