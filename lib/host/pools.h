/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/facts.h"
#include "lib/host/settings.h"

typedef enum Pool {
    POOL_ASID_SEV,
    POOL_ASID_ES_SNP,
    POOL_ASID_SNP,
    POOL_ASID_ES,
    POOL_MEMORY_VIRTUALIZATION,
    POOL_MEMORY_PASSTHROUGH,
    POOL_RMP,
    POOL_GPA,
    POOL_VMSA,
    POOL_HUGE_PAGES,
    _POOL_MAX,
} Pool;

extern const char *const pool_names[];

const char *pool_unit(Pool pool);
/* How an operator makes the pool larger. */
const char *pool_remedy(const HostFacts *host, Pool pool);

/* An amount of each pool. */
typedef struct Amounts {
    uint64_t of[_POOL_MAX];
} Amounts;

bool host_has_pool(const HostFacts *host, Pool pool);
/* 0 for a pool that the host lacks, and AMOUNT_UNKNOWN where the facts do not say. */
Amounts host_pool_totals(const HostFacts *host, const Settings *settings);
/* What one guest takes. */
Amounts host_guest_cost(const HostFacts *host, const Settings *settings, Choice choice, uint64_t memory_mib,
                        uint64_t vcpus);

/* What an L1 gets from its host for guests of its own. Zeroed, the guest is not an L1. */
typedef struct L1Grant {
    bool present;
    uint64_t asids;
    bool huge_pages;
} L1Grant;

/* Adds what a guest with its own key costs as an L1, or because its RAM is `populated` at launch. */
void host_add_extra_cost(const HostFacts *host, Variant variant, const L1Grant *grant, uint64_t memory_mib,
                         bool populated, Amounts *cost);
