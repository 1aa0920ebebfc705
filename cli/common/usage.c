/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/usage.h"

#include "policy/limits.h"

static ShortText format_amount(uint64_t amount, bool is_mib) {
    return is_mib && amount > 0 ? format_kib(amount * 1024) : short_text("%" PRIu64, amount);
}

static void add_quota(Table *table, json_t *tenant, Quota quota) {
    json_t *limits = json_object_get(tenant, "quota");
    const char *name = quota_names[quota];
    bool is_mib = quota == QUOTA_MEMORY_MIB || quota == QUOTA_STORAGE_MIB;
    uint64_t used = member_number(json_object_get(tenant, "used"), name), limit = member_number(limits, name);

    if (json_object_get(limits, name))
        table_add(table, used >= limit ? STYLE_WARNING : STYLE_PLAIN, "%s of %s",
                  format_amount(used, is_mib).text, format_amount(limit, is_mib).text);
    else
        table_add_texts(table, format_amount(used, is_mib).text);
}

void print_tenants(json_t *tenants) {
    static const Quota columns[] = {QUOTA_GUESTS, QUOTA_VCPUS, QUOTA_MEMORY_MIB, QUOTA_ASIDS};
    bool with_storage =
        json_object_get(json_object_get(json_array_get(tenants, 0), "used"), quota_names[QUOTA_STORAGE_MIB]);
    _cleanup_table_ Table table = {.alignment = with_storage ? "llrrrrr" : "llrrrr"};

    if (json_array_size(tenants) == 0)
        return;
    table_add_headings(&table, "TENANT", "RULE", "GUESTS", "VCPUS", "MEMORY", "ASIDS",
                       with_storage ? "STORAGE" : NULL);
    FOREACH_ELEMENT (tenant, tenants) {
        table_add_texts(&table, member_text(tenant, "tenant"),
                        json_object_get(tenant, "rule") ? member_text(tenant, "rule") : "none: refused");
        for (size_t i = 0; i < ELEMENTSOF(columns); i++)
            add_quota(&table, tenant, columns[i]);
        if (with_storage)
            add_quota(&table, tenant, QUOTA_STORAGE_MIB);
    }
    putchar('\n');
    table_print(&table);
}

void print_guarantees(json_t *result) {
    _cleanup_table_ Table table = {.alignment = "llrrl"};

    if (member_count(result, "guarantees") == 0)
        return;
    table_add_headings(&table, "RULE", "POOL", "USED", "GUARANTEED", "UNIT");
    FOREACH_ITEM (guarantee, result, "guarantees") {
        table_add_texts(&table, member_text(guarantee, "rule"), member_text(guarantee, "pool"));
        table_add_plain(&table, "%" PRIu64, member_number(guarantee, "used"));
        table_add_plain(&table, "%" PRIu64, member_number(guarantee, "size"));
        table_add_texts(&table, member_text(guarantee, "unit"));
    }
    putchar('\n');
    table_print(&table);
}
