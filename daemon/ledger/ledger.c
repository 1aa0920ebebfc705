/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/ledger.h"

#include "daemon/ledger/schema.h"
#include "lib/base/text.h"

struct Ledger {
    Database database;
};

/* The columns that definitions and claims share, and their values. */
#define GUEST_COLUMNS \
    "uuid, name, tenant, rule, mechanism, variant, debug, attested, memory_kib, memory_mib, vcpus, problem"
#define GUEST_TYPES "ssssssbbiiis"
#define GUEST_VALUES(g)                                                                                   \
    (g)->uuid.text, (g)->name, (g)->tenant, (g)->rule, mechanism_names[(g)->protection.choice.mechanism], \
        variant_names[(g)->protection.choice.variant], (g)->protection.debug, (g)->protection.attested,   \
        (g)->memory_kib, (g)->memory_mib, (g)->vcpus, (g)->problem

#define SELECT_CLAIMS "SELECT " GUEST_COLUMNS ", managed, state, confirmation FROM claim"
#define SELECT_GUESTS                                                    \
    "SELECT * FROM (" SELECT_CLAIMS " WHERE managed UNION ALL"           \
    " SELECT " GUEST_COLUMNS ", 1, 'defined', 'pending' FROM definition" \
    " WHERE NOT EXISTS (SELECT 1 FROM claim WHERE claim.uuid = definition.uuid AND managed))"

void ledger_free(Ledger *ledger) {
    if (ledger) {
        database_close(&ledger->database);
        free(ledger);
    }
}

static int store_host(Database *db, const LedgerHost *host, Error *error) {
    int r = database_begin(db, error);

    if (r == 0)
        r = database_run(db, error,
                         "DELETE FROM claim WHERE ?1 <> (SELECT value FROM host WHERE key = 'boot_id')", "s",
                         host->boot_id);
    if (r == 0)
        r = database_run(db, error, "INSERT OR REPLACE INTO host VALUES ('boot_id', ?1)", "s", host->boot_id);
    for (Pool pool = 0; r == 0 && pool < _POOL_MAX; pool++)
        r = database_run(
            db, error, "INSERT INTO pool (name, total) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET total = ?2",
            "si", pool_names[pool], host->totals.of[pool]);
    return database_end(db, r, error);
}

int ledger_open(const char *path, const LedgerHost *host, Ledger **ret, Error *error) {
    _cleanup_(ledger_freep) Ledger *ledger = calloc(1, sizeof(Ledger));

    int r = ledger ? database_open(&ledger->database, path, error) : -ENOMEM;
    if (r == 0)
        r = schema_prepare(&ledger->database, path, host->rehearse, error);
    if (r == 0)
        r = store_host(&ledger->database, host, error);
    if (r == 0)
        *ret = TAKE_PTR(ledger);
    return r;
}

int ledger_claim(Ledger *ledger, const Guest *guest, const Amounts *cost, const RangeSet *ranges,
                 ClaimMode mode, Error *error) {
    Database *db = &ledger->database;

    int r = database_begin(db, error);
    if (r == 0)
        r = ledger_release(ledger, &guest->uuid, error);
    if (r == 0)
        r = database_run(db, error,
                         "INSERT INTO claim (" GUEST_COLUMNS ", managed, state, confirmation)"
                         " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                         GUEST_TYPES "bss", GUEST_VALUES(guest), guest->managed,
                         guest_state_names[guest->state], confirmation_names[guest->confirmation]);
    for (Pool pool = 0; r == 0 && pool < _POOL_MAX; pool++)
        if (cost->of[pool] > 0)
            r = database_run(db, error, "INSERT INTO charge VALUES (?, ?, ?, ?)", "ssib", guest->uuid.text,
                             pool_names[pool], cost->of[pool], mode == CLAIM_REGARDLESS);
    for (size_t i = 0; r == 0 && i < ranges->count; i++)
        r = database_run(db, error, "INSERT INTO address_range VALUES (?, ?, ?)", "iis",
                         ranges->items[i].base_mib, ranges->items[i].size_mib, guest->uuid.text);
    return database_end(db, r, error);
}

/* Here and below, a statement that would change nothing writes nothing, and so waits for no disk. */
int ledger_update_claim(Ledger *ledger, const Guest *guest, Error *error) {
    return database_run(&ledger->database, error,
                        "UPDATE claim SET state = ?2, confirmation = ?3"
                        " WHERE uuid = ?1 AND (state, confirmation) <> (?2, ?3)",
                        "sss", guest->uuid.text, guest_state_names[guest->state],
                        confirmation_names[guest->confirmation]);
}

int ledger_release(Ledger *ledger, const Uuid *uuid, Error *error) {
    return database_run(&ledger->database, error, "DELETE FROM claim WHERE uuid = ?", "s", uuid->text);
}

int ledger_define(Ledger *ledger, const Guest *guest, Error *error) {
    return database_run(&ledger->database, error,
                        "INSERT OR REPLACE INTO definition (" GUEST_COLUMNS ")"
                        " SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12"
                        " EXCEPT SELECT " GUEST_COLUMNS " FROM definition WHERE uuid = ?1",
                        GUEST_TYPES, GUEST_VALUES(guest));
}

int ledger_undefine(Ledger *ledger, const Uuid *uuid, Error *error) {
    return database_run(&ledger->database, error, "DELETE FROM definition WHERE uuid = ?", "s", uuid->text);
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
        &ledger->database, error, "SELECT uuid FROM claim UNION SELECT uuid FROM definition", "");

    while (query_next(&query))
        string_list_add(ret, query_text(&query));
    return ret->failed ? -ENOMEM : query.result;
}

static int read_amounts(Query query, Amounts *ret) {
    *ret = (Amounts){0};
    while (query_next(&query)) {
        int pool = query_word(&query, pool_names);

        ret->of[pool] = query_number(&query);
    }
    query_done(&query);
    return query.result;
}

static int read_tenants(Ledger *ledger, const Uuid *uuid, const char *tenant, Usage *usage, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "WITH own (tenant, asids, passthrough, memory_mib) AS ("
        "  SELECT tenant, mechanism = 'virtualization', mechanism = 'passthrough', memory_mib"
        "  FROM claim WHERE uuid = ?1)"
        "SELECT t.guests - (own.tenant IS NOT NULL), t.asids - coalesce(own.asids, 0),"
        "  t.memory_mib - coalesce(own.memory_mib, 0),"
        "  EXISTS (SELECT 1 FROM tenant o WHERE o.passthrough > 0 AND o.name <> ?2"
        "          AND o.passthrough > coalesce((SELECT passthrough FROM own WHERE o.name = own.tenant), 0))"
        "FROM (SELECT 1) LEFT JOIN tenant t ON t.name = ?2 LEFT JOIN own ON t.name = own.tenant",
        "ss", uuid->text, tenant);

    if (query_next(&query)) {
        for (Quota quota = 0; quota < _QUOTA_MAX; quota++)
            usage->by_tenant[quota] = query_number(&query);
        usage->passthrough_by_other_tenant = query_number(&query);
    }
    return query.result;
}

static Range query_range(Query *query) {
    uint64_t base_mib = query_number(query);

    return (Range){base_mib, query_number(query)};
}

static int read_other_ranges(Ledger *ledger, const Uuid *uuid, Usage *usage, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT base_mib, size_mib FROM address_range WHERE uuid <> ? ORDER BY base_mib", "s", uuid->text);

    for (size_t capacity = 0; query_next(&query);) {
        if (usage->n_ranges == capacity) {
            capacity = MAX_OF(capacity * 2, 64);

            Range *grown = reallocarray(usage->ranges, capacity, sizeof(Range));
            if (!grown)
                return -ENOMEM;
            usage->ranges = grown;
        }
        usage->ranges[usage->n_ranges++] = query_range(&query);
    }
    return query.result;
}

int ledger_read_usage(Ledger *ledger, const Uuid *uuid, const char *tenant, Usage *ret, Error *error) {
    int r = read_amounts(database_query(&ledger->database, error,
                                        "SELECT name, used - coalesce(amount, 0) FROM pool"
                                        " LEFT JOIN charge ON uuid = ? AND pool = name",
                                        "s", uuid->text),
                         &ret->used);
    if (r == 0)
        r = read_tenants(ledger, uuid, tenant, ret, error);
    return r != 0 ? r : read_other_ranges(ledger, uuid, ret, error);
}

int ledger_read_unmanaged(Ledger *ledger, Amounts *ret, Error *error) {
    return read_amounts(database_query(&ledger->database, error,
                                       "SELECT pool, sum(amount) FROM claim JOIN charge USING (uuid)"
                                       " WHERE NOT managed GROUP BY pool",
                                       ""),
                        ret);
}

int ledger_read_ranges(Ledger *ledger, const Uuid *uuid, RangeSet *ret, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT base_mib, size_mib FROM address_range WHERE uuid = ? ORDER BY base_mib", "s", uuid->text);

    for (ret->count = 0; ret->count < RANGES_MAX && query_next(&query);)
        ret->items[ret->count++] = query_range(&query);
    return query.result;
}

int ledger_list_ranges(Ledger *ledger, RangeVisitor visit, void *userdata, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT base_mib, size_mib, name FROM address_range JOIN claim USING (uuid) ORDER BY base_mib", "");

    while (query_next(&query)) {
        Range range = query_range(&query);

        query.result = visit(range, query_text(&query), userdata);
    }
    return query.result;
}
