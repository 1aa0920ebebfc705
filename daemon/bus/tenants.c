/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/handlers.h"

#include "daemon/core/tenant-files.h"
#include "daemon/ledger/usage.h"

/* What tenants use, beside what the policy gives them. */

/* Bounds the time for which Capacity holds up the loop. */
#define TENANTS_MAX 1024

/* `uploads` is the listing of the tenant's files, if there is one. */
static int put_tenant(BusRequest *request, const char *tenant, json_t *uploads) {
    const Rule *rule = policy_match(&request->core->policy, tenant);
    Writer *writer = request_result(request);
    Usage usage = {0};

    int r = ledger_read_tenant_usage(request->core->ledger, &(Uuid){0}, tenant, &usage, &request->error);
    put_escaped(writer, "tenant", tenant);
    put_string(writer, "rule", rule ? rule->name : NULL);
    IN_DICTIONARY (writer, "used") {
        for (Quota quota = 0; quota < QUOTA_STORAGE_MIB; quota++)
            put_number(writer, quota_names[quota], usage.by_tenant[quota]);
        if (uploads)
            put_number(writer, quota_names[QUOTA_STORAGE_MIB], member_number(uploads, "used_mib"));
    }
    IN_DICTIONARY (writer, "quota") {
        for (Quota quota = 0; rule && quota < QUOTA_STORAGE_MIB; quota++)
            if (rule->quota[quota] != QUOTA_UNLIMITED)
                put_number(writer, quota_names[quota], rule->quota[quota]);
        if (uploads)
            put_number(writer, quota_names[QUOTA_STORAGE_MIB],
                       tenant_storage_quota(request->core, tenant, false));
    }
    return r;
}

/* A tenant that the policy names is listed even while it holds nothing, so that its metrics do not vanish. */
static void add_named_tenants(const Policy *policy, StringList *tenants) {
    const char *name;
    json_t *rule;

    json_object_foreach (policy->named_tenants, name, rule)
        if (tenants->count <= TENANTS_MAX && !string_list_contains(tenants, name))
            string_list_add(tenants, name);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int put_tenants(BusRequest *request) {
    _cleanup_(string_list_done) StringList tenants = {0};
    Writer *writer = request_result(request);

    int r = ledger_list_tenants(request->core->ledger, TENANTS_MAX + 1, &tenants, &request->error);
    add_named_tenants(&request->core->policy, &tenants);

    size_t count = MIN_OF(tenants.count, TENANTS_MAX);
    if (count > 0)
        qsort((void *)tenants.items, count, sizeof(char *), compare_names);
    IN_LIST (writer, "tenants")
        for (size_t i = 0; r == 0 && i < count; i++)
            IN_DICTIONARY (writer, NULL)
                r = put_tenant(request, tenants.items[i], NULL);
    put_bool(writer, "more_tenants", tenants.count > count);
    return tenants.failed ? -ENOMEM : r;
}

static int put_guarantees(BusRequest *request, const Rule *first, size_t n_rules) {
    const Core *core = request->core;
    const Amounts totals = host_pool_totals(&core->target->host, &core->target->settings);
    _cleanup_(usage_done) Usage usage = {0};
    Writer *writer = request_result(request);

    int r = ledger_read_rule_usage(core->ledger, &(Uuid){0}, &core->policy, &usage, &request->error);
    IN_LIST (writer, "guarantees")
        for (size_t i = 0; r == 0 && usage.by_rule && i < n_rules; i++)
            for (Pool pool = 0; pool < _POOL_MAX; pool++)
                if (first[i].guarantees[pool].amount > 0)
                    IN_DICTIONARY (writer, NULL) {
                        put_string(writer, "rule", first[i].name);
                        put_string(writer, "pool", pool_names[pool]);
                        put_string(writer, "unit", pool_unit(pool));
                        put_number(writer, "size",
                                   guarantee_size(first[i].guarantees[pool], totals.of[pool]));
                        put_number(writer, "used", usage.by_rule[first + i - core->policy.rules].of[pool]);
                    }
    return r;
}

int put_shares(BusRequest *request) {
    const Policy *policy = &request->core->policy;

    int r = put_tenants(request);
    return r != 0 ? r : put_guarantees(request, policy->rules, policy->n_rules);
}

static int answer_usage(BusRequest *request, json_t *uploads) {
    const char *tenant = request->arguments.tenant;
    const Rule *rule = policy_match(&request->core->policy, tenant);

    int r = put_tenant(request, tenant, uploads);
    if (r == 0)
        r = put_guarantees(request, rule, rule != NULL);
    return r != 0 ? r : request_answer(request);
}

int method_get_usage(BusRequest *request) {
    const char *tenant = request->arguments.tenant;
    Request named;

    int r = request_set(&named, REQUEST_TENANT, tenant, "the call", &request->error);
    if (r == 0 && !streq(named.tenant, tenant))
        r = refuse(&request->error, REFUSAL_INVALID, "a tenant's name has no spaces around it; remove them");
    if (r != 0)
        return r;
    return caller_acts_for(&request->caller, tenant) && file_name_is_plain(tenant)
               ? request_use_files(request, uploads_list_in_any_case, answer_usage)
               : answer_usage(request, NULL);
}
