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

const char *pool_remedy(const HostFacts *host, Pool pool) {
    if (pool_holds_asids(pool) && host->nested)
        return "ask L0's operator for a larger ASID quota";

    if (host_divides_memory(host) && pool == POOL_MEMORY_PASSTHROUGH)
        return "raise passthrough_memory_percent in the settings, or give the host more memory";
    if (host_divides_memory(host) && pool == POOL_MEMORY_VIRTUALIZATION)
        return "lower passthrough_memory_percent in the settings, or give the host more memory";
    if (pool == POOL_MEMORY_PASSTHROUGH && host->l1_variant == VARIANT_SNP)
        pool = POOL_GPA;

    switch (pool) {
    case POOL_ASID_SEV:
        return "lower the BIOS setting \"Minimum SEV ASID\" (also called \"SEV-ES ASID Space Limit\")";
    case POOL_ASID_ES_SNP:
        return "raise the BIOS setting \"Minimum SEV ASID\" (also called \"SEV-ES ASID Space Limit\")";
    case POOL_ASID_SNP:
        return "raise kvm_amd's ciphertext_hiding_asids";
    case POOL_ASID_ES:
        return "lower kvm_amd's ciphertext_hiding_asids";
    case POOL_RMP:
        return host_backend(host)->nested_interface ? "give the host more memory"
                                                    : "have the RMP cover more memory";
    case POOL_GPA:
        return "give this L1 larger address windows";
    case POOL_VMSA:
        return "raise vmsa_overcommit in the settings, or have L0 give this L1 a larger VMSA pool";
    case POOL_HUGE_PAGES:
        return "raise vm.nr_hugepages, and run 'nsevctl reconcile'";
    default:
        return "give the host more memory";
    }
}

static bool ciphertext_hiding(const HostFacts *host) {
    return host->virtualization.ciphertext_hiding_asids > 0;
}

bool host_has_pool(const HostFacts *host, Pool pool) {
    bool snp_passthrough = host_offers(host, (Choice){MECHANISM_PASSTHROUGH, VARIANT_SNP});

    switch (pool) {
    case POOL_ASID_ES_SNP:
        return host->virtualization.present && !ciphertext_hiding(host);
    case POOL_ASID_SNP:
    case POOL_ASID_ES:
        return ciphertext_hiding(host);
    case POOL_MEMORY_PASSTHROUGH:
        return host->passthrough.present;
    case POOL_RMP:
        return snp_passthrough || host->virtualization.variants[VARIANT_SNP];
    case POOL_GPA:
        return snp_passthrough;
    case POOL_VMSA:
        return host_offers(host, (Choice){MECHANISM_PASSTHROUGH, VARIANT_ES});
    case POOL_HUGE_PAGES:
        return host->l0.present;
    default:
        return host->virtualization.present;
    }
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

static uint64_t pool_total(const HostFacts *host, const Settings *settings, Pool pool) {
    switch (pool) {
    case POOL_MEMORY_VIRTUALIZATION:
        return host->virtualization.memory_mib;
    case POOL_MEMORY_PASSTHROUGH:
        return host->passthrough.memory_mib;
    case POOL_RMP:
        return host->rmp_mib;
    case POOL_GPA:
        return host->passthrough.windows.count > 0 ? range_set_size(&host->passthrough.windows)
                                                   : AMOUNT_UNKNOWN;
    case POOL_VMSA:
        if (host->passthrough.vmsa_pool == AMOUNT_UNKNOWN)
            return AMOUNT_UNKNOWN;
        return host->passthrough.vmsa_pool * settings->vmsa_overcommit;
    case POOL_HUGE_PAGES:
        return host->l0.huge_pages_mib;
    default:
        return asid_total(host, pool);
    }
}

Amounts host_pool_totals(const HostFacts *host, const Settings *settings) {
    Amounts totals = {0};

    for (Pool pool = 0; pool < _POOL_MAX; pool++)
        if (host_has_pool(host, pool))
            totals.of[pool] = pool_total(host, settings, pool);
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
    /* Under SNP an address can have two pages at once: a shared one, and a private one of its own or an L2's.
     */
    if (variant == VARIANT_SNP &&
        (grant->asids > 0 || grant->huge_pages || (populated && !host_backend(host)->memory_device)))
        cost->of[POOL_MEMORY_VIRTUALIZATION] += memory_mib;
}
