/* SPDX-License-Identifier: LGPL-2.1-or-later */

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
#define DIFFERS "(SELECT differs FROM effect WHERE effect.claim = claim.id)"

/* clang-format off */
#define SELECT_CLAIMS \
    "SELECT " GUEST_COLUMNS ", managed, state, confirmation, expires_usec, nested_asids, " DIFFERS ", " LAUNCHES("claim") " FROM claim"
#define SELECT_GUESTS \
    "SELECT * FROM (" SELECT_CLAIMS " WHERE managed UNION ALL" \
    " SELECT " GUEST_COLUMNS ", 1, 'defined', 'pending', NULL, 0, 0, " LAUNCHES("definition") " FROM definition" \
    " WHERE NOT EXISTS (SELECT 1 FROM claim WHERE claim.uuid = definition.uuid AND managed))"
/* clang-format on */

static int count_launch(Ledger *ledger, const Uuid *uuid, Error *error) {
    return database_run(&ledger->database, error,
                        "INSERT INTO launch_count VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1",
                        "s", uuid->text);
}

static int insert_claim(Ledger *ledger, const Guest *guest, const char *request, uint64_t *ret_id,
                        Error *error) {
    _cleanup_free_ char *earlier = NULL;
    Database *db = &ledger->database;

    int r = request ? 0 : ledger_read_request(ledger, &guest->uuid, &earlier, error);
    if (r == 0)
        r = database_run(db, error, "DELETE FROM claim WHERE uuid = ?", "s", guest->uuid.text);

    /* A guest that is found running with no claim was launched unseen, which voids earlier evidence no less.
     */
    bool new_launch =
        guest->state == GUEST_STARTING || (guest->state != GUEST_RESERVED && !database_changed(db));
    if (r == 0)
        r = database_run(db, error,
                         "INSERT INTO claim (" GUEST_COLUMNS
                         ", managed, state, confirmation, expires_usec, request, nested_asids)"
                         " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, ?)",
                         GUEST_TYPES "bssisi", GUEST_VALUES(guest), guest->managed,
                         guest_state_names[guest->state], confirmation_names[guest->confirmation],
                         guest->expires_usec, request ? request : earlier, guest->nested_asids);
    *ret_id = (uint64_t)sqlite3_last_insert_rowid(db->handle);
    if (r == 0 && guest->managed && new_launch)
        r = count_launch(ledger, &guest->uuid, error);
    return r;
}

int ledger_claim(Ledger *ledger, const Guest *guest, const char *request, const Amounts *cost,
                 const RangeSet *ranges, ClaimMode mode, Error *error) {
    Database *db = &ledger->database;
    uint64_t id;

    int r = database_begin(db, error);
    if (r != 0)
        return r;

    r = insert_claim(ledger, guest, request, &id, error);
    for (Pool pool = 0; r == 0 && pool < _POOL_MAX; pool++)
        if (cost->of[pool] > 0)
            r = database_run(db, error, "INSERT INTO charge VALUES (?, ?, ?, ?)", "isib", id,
                             pool_names[pool], cost->of[pool], mode == CLAIM_REGARDLESS);
    for (size_t i = 0; r == 0 && i < ranges->count; i++)
        r = database_run(db, error, "INSERT INTO address_range VALUES (?, ?, ?)", "iii",
                         ranges->items[i].base_mib, ranges->items[i].size_mib, id);
    if (r == 0)
        r = ledger_record_claim(ledger, &guest->uuid, guest_state_names[guest->state], NULL, error);
    return database_end(db, r, error);
}

/* Here and below, a transaction that changes nothing writes nothing, and so waits for no disk. */
int ledger_update_claim(Ledger *ledger, const Guest *guest, Error *error) {
    Database *db = &ledger->database;

    int r = database_begin(db, error);
    if (r != 0)
        return r;

    r = database_run(db, error, "UPDATE claim SET state = ?2 WHERE uuid = ?1 AND state <> ?2", "ss",
                     guest->uuid.text, guest_state_names[guest->state]);
    if (r == 0 && database_changed(db))
        r = ledger_record_claim(ledger, &guest->uuid, guest_state_names[guest->state], NULL, error);
    if (r == 0)
        r = database_run(
            db, error,
            "UPDATE claim SET confirmation = ?2, expires_usec = nullif(?3, 0), problem = ?4 WHERE uuid = ?1"
            " AND (confirmation, coalesce(expires_usec, 0), problem) <> (?2, ?3, ?4)",
            "ssis", guest->uuid.text, confirmation_names[guest->confirmation], guest->expires_usec,
            guest->problem);
    return database_end(db, r, error);
}

int ledger_relaunch(Ledger *ledger, const Uuid *uuid, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r != 0)
        return r;

    r = database_run(&ledger->database, error, "UPDATE claim SET confirmation = 'pending' WHERE uuid = ?",
                     "s", uuid->text);
    if (r == 0)
        r = count_launch(ledger, uuid, error);
    return ledger_end(ledger, r, error);
}

/* A guest's count of launches lasts as long as anything else is known of it. */
static int forget_launches(Ledger *ledger, const Uuid *uuid, Error *error) {
    return database_run(
        &ledger->database, error,
        "DELETE FROM launch_count WHERE uuid = ?1 AND NOT EXISTS (SELECT 1 FROM claim WHERE uuid = ?1)"
        " AND NOT EXISTS (SELECT 1 FROM definition WHERE uuid = ?1)",
        "s", uuid->text);
}

int ledger_release(Ledger *ledger, const Uuid *uuid, const char *why, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r != 0)
        return r;

    r = ledger_record_claim(ledger, uuid, "released", why, error);
    if (r == 0)
        r = database_run(&ledger->database, error, "DELETE FROM claim WHERE uuid = ?", "s", uuid->text);
    if (r == 0)
        r = forget_launches(ledger, uuid, error);
    return ledger_end(ledger, r, error);
}

static int find_soonest_expiry(Ledger *ledger, Uuid *ret_uuid, uint64_t *ret_usec, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT uuid, expires_usec FROM claim WHERE expires_usec IS NOT NULL ORDER BY expires_usec LIMIT 1",
        "");

    *ret_usec = 0;
    if (query_next(&query)) {
        TEXT_COPY(ret_uuid->text, query_text(&query));
        *ret_usec = query_number(&query);
    }
    return query.result;
}

int ledger_expire(Ledger *ledger, uint64_t now_usec, uint64_t *ret_next_usec, Error *error) {
    Uuid uuid = {0};

    int r = ledger_begin(ledger, error);
    if (r != 0)
        return r;

    /* So many at most, so that the loop gets a turn in between. */
    r = find_soonest_expiry(ledger, &uuid, ret_next_usec, error);
    for (int i = 0; i < 256 && r == 0 && *ret_next_usec > 0 && *ret_next_usec <= now_usec; i++) {
        r = ledger_release(ledger, &uuid, "expired", error);
        if (r == 0)
            r = find_soonest_expiry(ledger, &uuid, ret_next_usec, error);
    }
    return ledger_end(ledger, r, error);
}

int ledger_define(Ledger *ledger, const Guest *guest, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r != 0)
        return r;

    r = database_run(&ledger->database, error,
                     "INSERT OR REPLACE INTO definition (" GUEST_COLUMNS ")"
                     " SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12"
                     " EXCEPT SELECT " GUEST_COLUMNS " FROM definition WHERE uuid = ?1",
                     GUEST_TYPES, GUEST_VALUES(guest));
    if (r == 0 && database_changed(&ledger->database))
        r = ledger_record_definition(ledger, &guest->uuid, "defined", error);
    return ledger_end(ledger, r, error);
}

int ledger_undefine(Ledger *ledger, const Uuid *uuid, Error *error) {
    int r = ledger_begin(ledger, error);
    if (r != 0)
        return r;

    r = ledger_record_definition(ledger, uuid, "undefined", error);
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
    return query_scalar(database_query(&ledger->database, error,
                                       "SELECT count(*) FROM (" SELECT_GUESTS
                                       ") WHERE tenant = ? COLLATE NOCASE",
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
    guest->nested_asids = query_number(query);
    guest->effect_differs = query_number(query);
    guest->launches = query_number(query);
    return query->result == 0;
}

static int find_one(Ledger *ledger, const char *sql, const char *key, Guest *ret, Error *error) {
    _cleanup_query_ Query query = database_query(&ledger->database, error, sql, "s", key);

    if (next_guest(&query, ret))
        return 0;
    return query.result != 0 ? query.result : REFUSAL_NOT_FOUND;
}

int ledger_find_claim(Ledger *ledger, const Uuid *uuid, Guest *ret, Error *error) {
    return find_one(ledger, SELECT_CLAIMS " WHERE uuid = ?1", uuid->text, ret, error);
}

int ledger_find_guest(Ledger *ledger, const char *uuid_or_name, Guest *ret, Error *error) {
    int r = REFUSAL_NOT_FOUND;
    Uuid uuid;

    if (uuid_parse(uuid_or_name, &uuid))
        r = find_one(ledger, SELECT_GUESTS " WHERE uuid = ?1", uuid.text, ret, error);
    if (r == REFUSAL_NOT_FOUND)
        r = find_one(ledger, SELECT_GUESTS " WHERE name = ?1", uuid_or_name, ret, error);
    return r;
}

int ledger_list_guests(Ledger *ledger, GuestVisitor visit, void *userdata, Error *error) {
    _cleanup_query_ Query query =
        database_query(&ledger->database, error, SELECT_GUESTS " ORDER BY name, uuid", "");
    Guest guest;

    while (next_guest(&query, &guest))
        query.result = visit(&guest, userdata, error);
    return query.result;
}

int ledger_list_uuids(Ledger *ledger, StringList *ret, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT uuid FROM claim WHERE expires_usec IS NULL UNION SELECT uuid FROM definition", "");

    while (query_next(&query))
        string_list_add(ret, query_text(&query));
    return ret->failed ? -ENOMEM : query.result;
}
