/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/ledger/usage.h"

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

int ledger_read_tenant_usage(Ledger *ledger, const Uuid *uuid, const char *tenant, Usage *usage,
                             Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT t.guests - (own.uuid IS NOT NULL), "
        "  t.asids - (own.mechanism IS 'virtualization') - coalesce(own.nested_asids, 0),"
        "  t.memory_mib - coalesce(own.memory_mib, 0), t.vcpus - coalesce(own.vcpus, 0) "
        "FROM tenant t LEFT JOIN claim own ON own.uuid = ? AND t.name = own.tenant_key WHERE t.name = fold(?)",
        "ss", uuid->text, tenant);

    if (query_next(&query))
        for (Quota quota = 0; quota < QUOTA_STORAGE_MIB; quota++)
            usage->by_tenant[quota] = query_number(&query);
    return query.result;
}

static int read_flags(Ledger *ledger, const Uuid *uuid, const char *tenant, Usage *usage, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT EXISTS (SELECT 1 FROM claim WHERE uuid = ?1),"
        "  EXISTS (SELECT 1 FROM tenant t WHERE passthrough > 0 AND name <> fold(?2) AND passthrough >"
        "          EXISTS (SELECT 1 FROM claim WHERE uuid = ?1 AND t.name = tenant_key AND mechanism = 'passthrough'))",
        "ss", uuid->text, tenant);

    if (query_next(&query)) {
        usage->holds_claim = query_number(&query);
        usage->passthrough_by_other_tenant = query_number(&query);
    }
    return query.result;
}

static int read_used(Ledger *ledger, const Uuid *uuid, Usage *usage, Error *error) {
    Database *db = &ledger->database;
    Amounts own = {0};

    int r = read_amounts(database_query(db, error, "SELECT name, used FROM pool WHERE used > 0", ""),
                         &usage->used);
    if (r == 0 && usage->holds_claim)
        r = read_amounts(
            database_query(db, error,
                           "SELECT pool, amount FROM claim JOIN charge ON claim = id WHERE uuid = ?", "s",
                           uuid->text),
            &own);
    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        usage->used.of[pool] -= own.of[pool];
    return r;
}

static Range query_range(Query *query) {
    uint64_t base_mib = query_number(query);

    return (Range){base_mib, query_number(query)};
}

static int add_range(Usage *usage, size_t *capacity, uint64_t base_mib, uint64_t end_mib) {
    if (base_mib >= end_mib)
        return 0;
    if (usage->n_ranges == *capacity) {
        *capacity = MAX_OF(*capacity * 2, 64);

        Range *grown = reallocarray(usage->ranges, *capacity, sizeof(Range));
        if (!grown)
            return -ENOMEM;
        usage->ranges = grown;
    }
    usage->ranges[usage->n_ranges++] = (Range){base_mib, end_mib - base_mib};
    return 0;
}

/* The runs of addresses in use, with the guest's `own` cut out. Each of those lies within one run. */
static int read_other_ranges(Ledger *ledger, const RangeSet *own, Usage *usage, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error, "SELECT base_mib, end_mib FROM address_run ORDER BY base_mib", "");
    size_t capacity = 0, next = 0;
    int r = 0;

    while (r == 0 && query_next(&query)) {
        uint64_t base_mib = query_number(&query), end_mib = query_number(&query);

        for (; r == 0 && next < own->count && own->items[next].base_mib < end_mib; next++) {
            r = add_range(usage, &capacity, base_mib, own->items[next].base_mib);
            base_mib = range_end(own->items[next]);
        }
        if (r == 0)
            r = add_range(usage, &capacity, base_mib, end_mib);
    }
    return r != 0 ? r : query.result;
}

int ledger_read_usage(Ledger *ledger, const Uuid *uuid, const char *tenant, Usage *ret, Error *error) {
    RangeSet own = {0};

    int r = read_flags(ledger, uuid, tenant, ret, error);
    if (r == 0)
        r = ledger_read_tenant_usage(ledger, uuid, tenant, ret, error);
    if (r == 0)
        r = read_used(ledger, uuid, ret, error);
    if (r == 0 && ret->holds_claim)
        r = ledger_read_ranges(ledger, uuid, &own, error);
    return r != 0 ? r : read_other_ranges(ledger, &own, ret, error);
}

int ledger_read_rule_usage(Ledger *ledger, const Uuid *uuid, const Policy *policy, Usage *usage,
                           Error *error) {
    if (!policy->has_guarantees)
        return 0;
    if (!(usage->by_rule = calloc(policy->n_rules, sizeof(Amounts))))
        return -ENOMEM;

    char matched[TENANT_SIZE] = "";
    const Rule *rule = NULL;
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT t.tenant, t.pool, t.amount - coalesce(charge.amount, 0) FROM tenant_charge t"
        " LEFT JOIN claim own ON own.uuid = ? AND own.managed AND own.tenant_key = t.tenant"
        " LEFT JOIN charge ON charge.claim = own.id AND charge.pool = t.pool ORDER BY t.tenant",
        "s", uuid->text);
    while (query_next(&query)) {
        const char *tenant = query_text(&query);
        int pool = query_word(&query, pool_names);

        if (!streq(tenant, matched)) {
            rule = policy_match(policy, tenant);
            TEXT_COPY(matched, tenant);
        }
        if (rule)
            usage->by_rule[rule - policy->rules].of[pool] += query_number(&query);
    }
    return query.result;
}

int ledger_list_tenants(Ledger *ledger, uint64_t limit, StringList *ret, Error *error) {
    _cleanup_query_ Query query =
        database_query(&ledger->database, error,
                       "SELECT name FROM tenant WHERE name <> '' ORDER BY name LIMIT ?", "i", limit);

    while (query_next(&query))
        string_list_add(ret, query_text(&query));
    return ret->failed ? -ENOMEM : query.result;
}

int ledger_read_unmanaged(Ledger *ledger, Amounts *ret, Error *error) {
    return read_amounts(database_query(&ledger->database, error,
                                       "SELECT pool, sum(amount) FROM claim JOIN charge ON claim = id"
                                       " WHERE NOT managed GROUP BY pool",
                                       ""),
                        ret);
}

int ledger_read_ranges(Ledger *ledger, const Uuid *uuid, RangeSet *ret, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT base_mib, size_mib FROM claim JOIN address_range ON claim = id WHERE uuid = ? ORDER BY base_mib",
        "s", uuid->text);

    for (ret->count = 0; ret->count < RANGES_MAX && query_next(&query);)
        ret->items[ret->count++] = query_range(&query);
    return query.result;
}

int ledger_list_ranges(Ledger *ledger, RangeVisitor visit, void *userdata, Error *error) {
    _cleanup_query_ Query query = database_query(
        &ledger->database, error,
        "SELECT base_mib, size_mib, name FROM address_range JOIN claim ON claim = id ORDER BY base_mib", "");

    while (query_next(&query)) {
        Range range = query_range(&query);

        query.result = visit(range, query_text(&query), userdata);
    }
    return query.result;
}
