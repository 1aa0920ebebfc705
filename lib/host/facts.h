/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/backend.h"
#include "lib/host/capabilities.h"
#include "lib/host/range.h"
#include "lib/sev/tcb.h"

#define FACTS_REASON_SIZE 320

/* SNP's firmware versions: those running, and the possibly older ones whose key signs reports. */
typedef struct HostTcb {
    bool known;
    Tcb current;
    Tcb reported;
} HostTcb;

/* What a host can do. Zeroed, it offers nothing. */
typedef struct HostFacts {
    const Backend *backend; /* it describes the host, also in a rehearsal of it */
    bool nested;
    bool emulated;
    Variant l1_variant;
    Support l1_debug; /* whether its own launch policy lets L0 read it */
    uint64_t cbitpos;
    uint64_t rmp_mib;
    HostTcb tcb;
    CpuFeatures cpu_features;
    QemuFacts qemu; /* the one that a guest gets unless it names another */
    KernelFacts kernel;
    uint64_t libvirt_version; /* as virGetVersion() counts; 0 if not known, which is taken for a recent one */

    /* Why a mechanism, or a variant under virtualization, is not offered. Empty if not known. */
    char why_no_mechanism[_MECHANISM_MAX][FACTS_REASON_SIZE];
    char why_no_variant[_VARIANT_MAX][FACTS_REASON_SIZE];

    struct {
        bool present;
        bool variants[_VARIANT_MAX];
        uint64_t asid_max;
        uint64_t asid_min_sev;
        uint64_t ciphertext_hiding_asids;
        uint64_t memory_mib;
    } virtualization;

    struct {
        bool present;
        uint64_t memory_mib;
        uint64_t vmsa_pool;
        uint64_t granule_mib;
        RangeSet windows; /* sorted, disjoint and aligned to the granule */
        bool xpti;        /* Xen isolates its page tables from each new guest */
    } passthrough;

    struct {
        bool present; /* its guests can be L1s */
        uint64_t huge_pages_mib;
        QemuFacts qemu; /* the one that they get */
    } l0;
} HostFacts;

int host_facts_parse(const Backend *const *table, const char *source, const char *text, HostFacts *ret,
                     Error *error);
int host_facts_load(const Backend *const *table, const char *path, HostFacts *ret, Error *error);
/* What host_facts_parse() reads back as the same facts. */
json_t *host_facts_to_json(const HostFacts *host);

json_t *variants_to_json(const bool variants[_VARIANT_MAX]);

bool host_offers(const HostFacts *host, Choice choice);
/* VARIANT_NONE if the host lacks the mechanism. */
Variant host_strongest_variant(const HostFacts *host, Mechanism mechanism);
