/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/pools.h"

const char *const pool_names[] = {
    [POOL_ASID_SEV] = "asid-sev",
    [POOL_ASID_ES_SNP] = "asid-es-snp",
    [POOL_ASID_SNP] = "asid-snp",
    [POOL_ASID_ES] = "asid-es",
    [POOL_MEMORY_VIRTUALIZATION] = "memory-virtualization",
    [POOL_MEMORY_PASSTHROUGH] = "memory-passthrough",
    [POOL_RMP] = "rmp",
    [POOL_GPA] = "gpa",
    [POOL_VMSA] = "vmsa",
    [POOL_HUGE_PAGES] = "huge-pages",
    [_POOL_MAX] = NULL,
};

static bool pool_holds_asids(Pool pool) {
    return pool <= POOL_ASID_ES;
}

const char *pool_unit(Pool pool) {
    return pool_holds_asids(pool) ? "slots" : pool == POOL_VMSA ? "vCPUs" : "MiB";
}

static bool host_divides_memory(const HostFacts *host) {
    return host->virtualization.present && host->passthrough.present && host->l1_variant != VARIANT_SNP;
}

static const char *const remedies[_POOL_MAX] = {
    [POOL_ASID_SEV] = "lower the BIOS setting \"Minimum SEV ASID\" (also called \"SEV-ES ASID Space Limit\")",
    [POOL_ASID_ES_SNP] =
        "raise the BIOS setting \"Minimum SEV ASID\" (also called \"SEV-ES ASID Space Limit\")",
    [POOL_ASID_SNP] = "raise kvm_amd's ciphertext_hiding_asids",
    [POOL_ASID_ES] = "lower kvm_amd's ciphertext_hiding_asids",
    [POOL_GPA] = "give this L1 larger address windows",
    [POOL_VMSA] = "raise vmsa_overcommit in the settings, or have L0 give this L1 a larger VMSA pool",
    [POOL_HUGE_PAGES] = "raise vm.nr_hugepages, and run 'nsevctl reconcile'",
};

const char *pool_remedy(const HostFacts *host, Pool pool) {
    if (pool_holds_asids(pool) && host->nested)
        return "ask L0's operator for a larger ASID quota";

    if (host->backend->paravirtual)
        return "give this L1 more memory, or lower dom0_mem in Xen's options";
    if (host_divides_memory(host) && pool == POOL_MEMORY_PASSTHROUGH)
        return "raise passthrough_memory_percent in the settings, or give the host more memory";
    if (host_divides_memory(host) && pool == POOL_MEMORY_VIRTUALIZATION)
        return "lower passthrough_memory_percent in the settings, or give the host more memory";
    if (pool == POOL_MEMORY_PASSTHROUGH && host->l1_variant == VARIANT_SNP)
        return remedies[POOL_GPA];
    if (pool == POOL_RMP && !host->backend->nested_interface)
        return "have the RMP cover more memory";
    return remedies[pool] ? remedies[pool] : "give the host more memory";
}

static bool ciphertext_hiding(const HostFacts *host) {
    return host->virtualization.ciphertext_hiding_asids > 0;
}

/* ASIDs below the SEV minimum serve ES and SNP. Ciphertext hiding gives the first of those to SNP alone. */
static uint64_t asid_total(const HostFacts *host, Pool pool) {
    uint64_t max = host->virtualization.asid_max, min_sev = host->virtualization.asid_min_sev;

    if (max == AMOUNT_UNKNOWN || min_sev == AMOUNT_UNKNOWN)
        return AMOUNT_UNKNOWN;

    uint64_t es_snp = min_sev > 0 ? MIN_OF(min_sev - 1, max) : 0;
    uint64_t snp = MIN_OF(host->virtualization.ciphertext_hiding_asids, es_snp);

    return pool == POOL_ASID_SEV ? max - es_snp : pool == POOL_ASID_SNP ? snp : es_snp - snp;
}

/* Under ES such a guest borrows VMSAs, and under SNP it needs addresses of its own. */
static bool offers_passthrough_by_svm(const HostFacts *host, Variant variant) {
    return !host->backend->paravirtual && host_offers(host, (Choice){MECHANISM_PASSTHROUGH, variant});
}

/* Returns whether the host has the pool at all. */
static bool find_pool(const HostFacts *host, const Settings *settings, Pool pool, uint64_t *ret_total) {
    bool snp_passthrough = offers_passthrough_by_svm(host, VARIANT_SNP);
    bool own_keys = host->virtualization.present;
    uint64_t vmsas = host->passthrough.vmsa_pool, windows = range_set_size(&host->passthrough.windows);
    const struct {
        bool present;
        uint64_t total;
    } pools[_POOL_MAX] = {
        [POOL_ASID_SEV] = {own_keys, asid_total(host, pool)},
        [POOL_ASID_ES_SNP] = {own_keys && !ciphertext_hiding(host), asid_total(host, pool)},
        [POOL_ASID_SNP] = {ciphertext_hiding(host), asid_total(host, pool)},
        [POOL_ASID_ES] = {ciphertext_hiding(host), asid_total(host, pool)},
        [POOL_MEMORY_VIRTUALIZATION] = {own_keys, host->virtualization.memory_mib},
        [POOL_MEMORY_PASSTHROUGH] = {host->passthrough.present, host->passthrough.memory_mib},
        [POOL_RMP] = {snp_passthrough || host->virtualization.variants[VARIANT_SNP], host->rmp_mib},
        [POOL_GPA] = {snp_passthrough, windows > 0 ? windows : AMOUNT_UNKNOWN},
        [POOL_VMSA] = {offers_passthrough_by_svm(host, VARIANT_ES),
                       vmsas == AMOUNT_UNKNOWN ? vmsas : vmsas * settings->vmsa_overcommit},
        [POOL_HUGE_PAGES] = {host->l0.present, host->l0.huge_pages_mib},
    };

    *ret_total = pools[pool].present ? pools[pool].total : 0;
    return pools[pool].present;
}

bool host_has_pool(const HostFacts *host, Pool pool) {
    return find_pool(host, &default_settings, pool, &(uint64_t){0});
}

Amounts host_pool_totals(const HostFacts *host, const Settings *settings) {
    Amounts totals = {0};

    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        find_pool(host, settings, pool, &totals.of[pool]);
    return totals;
}

static Pool asid_pool(const HostFacts *host, Variant variant) {
    if (variant == VARIANT_SEV)
        return POOL_ASID_SEV;
    if (!ciphertext_hiding(host))
        return POOL_ASID_ES_SNP;
    return variant == VARIANT_SNP ? POOL_ASID_SNP : POOL_ASID_ES;
}

Amounts host_guest_cost(const HostFacts *host, const Settings *settings, Choice choice, uint64_t memory_mib,
                        uint64_t vcpus) {
    Amounts cost = {0};

    if (host->backend->paravirtual) {
        cost.of[POOL_MEMORY_PASSTHROUGH] = choice.mechanism == MECHANISM_PASSTHROUGH ? memory_mib : 0;
        return cost;
    }
    if (choice.variant == VARIANT_SNP)
        cost.of[POOL_RMP] = memory_mib;

    if (choice.mechanism == MECHANISM_VIRTUALIZATION) {
        cost.of[asid_pool(host, choice.variant)] = 1;
        cost.of[POOL_MEMORY_VIRTUALIZATION] = memory_mib + settings->memory_overhead_mib[choice.variant];
    } else if (choice.mechanism == MECHANISM_PASSTHROUGH) {
        uint64_t granule = MAX_OF(host->passthrough.granule_mib, 1);

        cost.of[POOL_MEMORY_PASSTHROUGH] = memory_mib;
        if (choice.variant == VARIANT_SNP)
            cost.of[POOL_GPA] = DIV_ROUND_UP(memory_mib, granule) * granule;
        if (choice.variant == VARIANT_ES)
            cost.of[POOL_VMSA] = vcpus;
    }
    return cost;
}

void host_add_extra_cost(const HostFacts *host, Variant variant, const L1Grant *grant, uint64_t memory_mib,
                         bool populated, Amounts *cost) {
    cost->of[asid_pool(host, variant)] += grant->asids;
    cost->of[POOL_HUGE_PAGES] += grant->huge_pages ? memory_mib : 0;
    /* Under SNP these fill the shared side of each address, which is otherwise freed while the page is
     * private. */
    if (variant == VARIANT_SNP && (grant->huge_pages || (populated && !host->backend->memory_device)))
        cost->of[POOL_MEMORY_VIRTUALIZATION] += memory_mib;
}
