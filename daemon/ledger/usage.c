/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What the claims add up to. */

#include "daemon/ledger/ledger-private.h"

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
        "          AND o.passthrough > coalesce((SELECT passthrough FROM own WHERE o.name = own.tenant), 0)),"
        "  EXISTS (SELECT 1 FROM own) "
        "FROM (SELECT 1) LEFT JOIN tenant t ON t.name = ?2 LEFT JOIN own ON t.name = own.tenant",
        "ss", uuid->text, tenant);

    if (query_next(&query)) {
        for (Quota quota = 0; quota < _QUOTA_MAX; quota++)
            usage->by_tenant[quota] = query_number(&query);
        usage->passthrough_by_other_tenant = query_number(&query);
        usage->holds_claim = query_number(&query);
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
