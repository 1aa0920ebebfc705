/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/ledger.h"

#include "daemon/ledger/events.h"
#include "daemon/ledger/ledger-private.h"
#include "lib/base/text.h"

/* The columns that definitions and claims share, and their values. */
#define GUEST_COLUMNS \
    "uuid, name, tenant, rule, mechanism, variant, debug, attested, memory_kib, memory_mib, vcpus, problem"
#define GUEST_TYPES "ssssssbbiiis"
#define GUEST_VALUES(g)                                                                                   \
    (g)->uuid.text, (g)->name, (g)->tenant, (g)->rule, mechanism_names[(g)->protection.choice.mechanism], \
        variant_names[(g)->protection.choice.variant], (g)->protection.debug, (g)->protection.attested,   \
        (g)->memory_kib, (g)->memory_mib, (g)->vcpus, (g)->problem

#define LAUNCHES(table) "(SELECT count FROM launch_count WHERE uuid = " table ".uuid)"
#define UNCLAIMED "NOT EXISTS (SELECT 1 FROM claim WHERE claim.uuid = definition.uuid AND managed)"
#define DIFFERS "(SELECT differs FROM effect WHERE effect.claim = claim.id)"

/* clang-format off */
#define SELECT_CLAIMS \
    "SELECT " GUEST_COLUMNS ", managed, state, confirmation, expires_usec, nested_asids, " DIFFERS ", " LAUNCHES("claim") " FROM claim"
#define SELECT_GUESTS(condition) \
    SELECT_CLAIMS " WHERE managed AND " condition " UNION ALL" \
    " SELECT " GUEST_COLUMNS ", 1, 'defined', 'pending', NULL, 0, 0, " LAUNCHES("definition") " FROM definition" \
    " WHERE " condition " AND " UNCLAIMED
/* clang-format on */

int ledger_begin(Ledger *ledger, Error *error) {
    return database_begin(&ledger->database, error);
}

int ledger_end(Ledger *ledger, int r, Error *error) {
    return database_end(&ledger->database, r, error);
}

int ledger_set_totals(Ledger *ledger, const Amounts *totals, Error *error) {
    int r = ledger_begin(ledger, error);
    for (Pool pool = 0; r == 0 && pool < _POOL_MAX; pool++)
        r = database_run(&ledger->database, error,
                         "INSERT INTO pool (name, total) VALUES (?1, ?2)"
                         " ON CONFLICT DO UPDATE SET total = ?2 WHERE total IS NOT ?2",
                         "si", pool_names[pool], totals->of[pool]);
    return ledger_end(ledger, r, error);
}

int ledger_set_note(Ledger *ledger, const char *key, const char *value, Error *error) {
    if (!value)
        return database_run(&ledger->database, error, "DELETE FROM host WHERE key = ?", "s", key);
    return database_run(
        &ledger->database, error,
        "INSERT INTO host VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value <> ?2", "ss", key,
        value);
}

int ledger_get_note(Ledger *ledger, const char *key, char **ret, Error *error) {
    return query_string(
        database_query(&ledger->database, error, "SELECT value FROM host WHERE key = ?", "s", key), ret);
}

static int count_launch(Ledger *ledger, const Uuid *uuid, Error *error) {
    return database_run(&ledger->database, error,
                        "INSERT INTO launch_count VALUES (?, 1, NULL)"
                        " ON CONFLICT DO UPDATE SET count = count + 1, drained = NULL",
                        "s", uuid->text);
}

static int insert_claim(Ledger *ledger, const Guest *guest, const char *request, uint64_t *ret_id,
                        Error *error) {
    _cleanup_free_ char *earlier = NULL;
    Database *db = &ledger->database;

    int r = request ? 0 : ledger_read_request(ledger, &guest->uuid, &earlier, error);
    if (r == 0)
        r = database_run(db, error, "DELETE FROM claim WHERE uuid = ?", "s", guest->uuid.text);
    if (r == 0)
        r = database_run(
            db, error,
            "INSERT INTO claim (" GUEST_COLUMNS
            ", managed, state, confirmation, expires_usec, request, nested_asids, tenant_key)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, ?, fold(?3))",
            GUEST_TYPES "bssisi", GUEST_VALUES(guest), guest->managed, guest_state_names[guest->state],
            confirmation_names[guest->confirmation], guest->expires_usec, request ? request : earlier,
            guest->nested_asids);
    *ret_id = (uint64_t)sqlite3_last_insert_rowid(db->handle);
    /* A guest that is found running counts as a new launch too, which voids earlier evidence. */
    if (r == 0 && guest->managed && guest_is_active(guest))
        r = count_launch(ledger, &guest->uuid, error);
    return r;
}

int ledger_claim(Ledger *ledger, const Guest *guest, const char *request, const Amounts *cost,
                 const RangeSet *ranges, ClaimMode mode, Error *error) {
    Database *db = &ledger->database;
    uint64_t id;

    int r = database_begin(db, error);
    if (r == 0)
        r = insert_claim(ledger, guest, request, &id, error);
    for (Pool pool = 0; r == 0 && pool < _POOL_MAX; pool++)
        if (cost->of[pool] > 0)
            r = database_run(db, error, "INSERT INTO charge VALUES (?, ?, ?, ?)", "isib", id,
                             pool_names[pool], cost->of[pool], mode == CLAIM_REGARDLESS);
    for (size_t i = 0; r == 0 && i < ranges->count; i++)
        r = database_run(db, error, "INSERT INTO address_range VALUES (?, ?, ?)", "iii",
                         ranges->items[i].base_mib, ranges->items[i].size_mib, id);
    if (r == 0)
        r = events_add_for_claim(ledger, &guest->uuid, guest_state_names[guest->state], NULL, error);
    return database_end(db, r, error);
}

/* Here and below, a transaction that changes nothing writes nothing, and so waits for no disk. */
int ledger_update_claim(Ledger *ledger, const Guest *guest, Error *error) {
    Database *db = &ledger->database;

    int r = database_begin(db, error);
    if (r == 0)
        r = database_run(db, error, "UPDATE claim SET state = ?2 WHERE uuid = ?1 AND state <> ?2", "ss",
                         guest->uuid.text, guest_state_names[guest->state]);
    if (r == 0 && database_changed(db))
        r = events_add_for_claim(ledger, &guest->uuid, guest_state_names[guest->state], NULL, error);
    if (r == 0)
        r = database_run(
            db, error,
            "UPDATE claim SET expires_usec = nullif(?2, 0) WHERE uuid = ?1 AND expires_usec IS NOT nullif(?2, 0)",
            "si", guest->uuid.text, guest->expires_usec);
    return database_end(db, r != 0 ? r : ledger_annotate_claim(ledger, guest, error), error);
}

int ledger_annotate_claim(Ledger *ledger, const Guest *guest, Error *error) {
    return database_run(
        &ledger->database, error,
        "UPDATE claim SET confirmation = ?2, problem = ?3 WHERE uuid = ?1 AND (confirmation, problem) <> (?2, ?3)",
        "sss", guest->uuid.text, confirmation_names[guest->confirmation], guest->problem);
}

int ledger_relaunch(Ledger *ledger, const Uuid *uuid, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r == 0)
        r = database_run(&ledger->database, error, "UPDATE claim SET confirmation = 'pending' WHERE uuid = ?",
                         "s", uuid->text);
    if (r == 0)
        r = count_launch(ledger, uuid, error);
    return ledger_end(ledger, r, error);
}

/* Deletes a guest's count of launches once it has neither a claim nor a definition. */
static int forget_launches(Ledger *ledger, const Uuid *uuid, Error *error) {
    return database_run(
        &ledger->database, error,
        "DELETE FROM launch_count WHERE uuid = ?1 AND NOT EXISTS (SELECT 1 FROM claim WHERE uuid = ?1)"
        " AND NOT EXISTS (SELECT 1 FROM definition WHERE uuid = ?1)",
        "s", uuid->text);
}

int ledger_release(Ledger *ledger, const Uuid *uuid, const char *why, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r == 0)
        r = events_add_for_claim(ledger, uuid, "released", why, error);
    if (r == 0)
        r = database_run(&ledger->database, error, "DELETE FROM claim WHERE uuid = ?", "s", uuid->text);
    if (r == 0)
        r = forget_launches(ledger, uuid, error);
    return ledger_end(ledger, r, error);
}

int ledger_define(Ledger *ledger, const Guest *guest, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r == 0)
        r = database_run(&ledger->database, error,
                         "INSERT OR REPLACE INTO definition (" GUEST_COLUMNS ")"
                         " SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12"
                         " EXCEPT SELECT " GUEST_COLUMNS " FROM definition WHERE uuid = ?1",
                         GUEST_TYPES, GUEST_VALUES(guest));
    if (r == 0 && database_changed(&ledger->database))
        r = events_add_for_definition(ledger, &guest->uuid, "defined", error);
    return ledger_end(ledger, r, error);
}

int ledger_undefine(Ledger *ledger, const Uuid *uuid, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r == 0)
        r = events_add_for_definition(ledger, uuid, "undefined", error);
    if (r == 0)
        r = database_run(&ledger->database, error, "DELETE FROM definition WHERE uuid = ?", "s", uuid->text);
    if (r == 0)
        r = forget_launches(ledger, uuid, error);
    return ledger_end(ledger, r, error);
}

int ledger_read_definition_problem(Ledger *ledger, const Uuid *uuid, char **ret, Error *error) {
    return query_string(database_query(&ledger->database, error,
                                       "SELECT problem FROM definition WHERE uuid = ? AND problem <> ''", "s",
                                       uuid->text),
                        ret);
}

int ledger_read_request(Ledger *ledger, const Uuid *uuid, char **ret, Error *error) {
    return query_string(database_query(&ledger->database, error,
                                       "SELECT request FROM claim WHERE uuid = ? AND request IS NOT NULL",
                                       "s", uuid->text),
                        ret);
}

int ledger_count_guests(Ledger *ledger, const char *tenant, uint64_t *ret, Error *error) {
    return query_scalar(
        database_query(&ledger->database, error,
                       "SELECT coalesce((SELECT guests FROM tenant WHERE name = fold(?1)), 0) +"
                       " (SELECT count(*) FROM definition WHERE fold(tenant) = fold(?1) AND " UNCLAIMED ")",
                       "s", tenant),
        ret);
}

int ledger_count_reservations(Ledger *ledger, uint64_t *ret, Error *error) {
    return query_scalar(database_query(&ledger->database, error, "SELECT reservations FROM tally", ""), ret);
}

static bool next_guest(Query *query, Guest *guest) {
    if (!query_next(query))
        return false;
    TEXT_COPY(guest->uuid.text, query_text(query));
    TEXT_COPY(guest->name, query_text(query));
    TEXT_COPY(guest->tenant, query_text(query));
    TEXT_COPY(guest->rule, query_text(query));
    guest->protection.choice.mechanism = (Mechanism)query_word(query, mechanism_names);
    guest->protection.choice.variant = (Variant)query_word(query, variant_names);
    guest->protection.debug = query_number(query);
    guest->protection.attested = query_number(query);
    guest->memory_kib = query_number(query);
    guest->memory_mib = query_number(query);
    guest->vcpus = query_number(query);
    TEXT_COPY(guest->problem, query_text(query));
    guest->managed = query_number(query);
    guest->state = (GuestState)query_word(query, guest_state_names);
    guest->confirmation = (Confirmation)query_word(query, confirmation_names);
    guest->expires_usec = query_number(query);
    if (guest->state == GUEST_RESERVED && guest->expires_usec == 0)
        guest->state = GUEST_HELD;
    guest->nested_asids = query_number(query);
    guest->check_differs = query_number(query);
    guest->launches = query_number(query);
    return query->result == 0;
}

static int find_one(Query query, Guest *ret) {
    bool found = next_guest(&query, ret);

    query_done(&query);
    return found || query.result != 0 ? query.result : REFUSAL_NOT_FOUND;
}

#define FIND(ledger, ret, error, ...) \
    find_one(database_query(&(ledger)->database, (error), __VA_ARGS__), (ret))

int ledger_find_claim(Ledger *ledger, const Uuid *uuid, Guest *ret, Error *error) {
    return FIND(ledger, ret, error, SELECT_CLAIMS " WHERE uuid = ?1", "s", uuid->text);
}

int ledger_find_guest(Ledger *ledger, const Uuid *uuid, Guest *ret, Error *error) {
    return FIND(ledger, ret, error, SELECT_GUESTS("uuid = ?1"), "s", uuid->text);
}

int ledger_find_named_guest(Ledger *ledger, const char *name, Guest *ret, Error *error) {
    return FIND(ledger, ret, error, SELECT_GUESTS("name = ?1"), "s", name);
}

int ledger_find_next_to_expire(Ledger *ledger, Guest *ret, Error *error) {
    return FIND(ledger, ret, error,
                SELECT_CLAIMS
                " WHERE expires_usec IS NOT NULL AND state = 'reserved' ORDER BY expires_usec LIMIT 1",
                "");
}

int ledger_find_reservation_in(Ledger *ledger, Range range, const Uuid *other_than, Guest *ret,
                               Error *error) {
    return FIND(ledger, ret, error,
                SELECT_CLAIMS
                " WHERE state = 'reserved' AND uuid <> ?3 AND id IN"
                " (SELECT claim FROM address_range WHERE base_mib < ?2 AND base_mib + size_mib > ?1)",
                "iis", range.base_mib, range_end(range), other_than->text);
}

int ledger_find_active_claim(Ledger *ledger, Guest *ret, Error *error) {
    return FIND(ledger, ret, error, SELECT_CLAIMS " WHERE state <> 'reserved'", "");
}

int ledger_list_guests(Ledger *ledger, const GuestCursor *after, uint64_t limit, GuestVisitor visit,
                       void *userdata, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error, SELECT_GUESTS("(name, uuid) > (?1, ?2)") " ORDER BY name, uuid LIMIT ?3",
        "ssi", after ? after->name : "", after ? after->uuid.text : "", limit);
    Guest guest;

    while (next_guest(&query, &guest))
        query.result = visit(&guest, userdata, error);
    return query.result;
}

int ledger_list_uuids(Ledger *ledger, StringList *ret, Error *error) {
    _cleanup_query_ Query query =
        database_query(&ledger->database, error,
                       "SELECT uuid FROM claim WHERE expires_usec IS NULL OR state <> 'reserved'"
                       " UNION SELECT uuid FROM definition",
                       "");

    while (query_next(&query))
        string_list_add(ret, query_text(&query));
    return ret->failed ? -ENOMEM : query.result;
}
