/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/nested.h"

/* The raw answers of each source about a host, which may disagree. Numbers may be AMOUNT_UNKNOWN. */

/* Leaf 0x8000001F. */
typedef struct CpuidLeaf {
    uint32_t eax, ebx, ecx, edx;
} CpuidLeaf;

typedef struct AsidCounts {
    uint64_t sev;
    uint64_t es_snp;
} AsidCounts;

#define ASID_COUNTS_UNKNOWN ((AsidCounts){AMOUNT_UNKNOWN, AMOUNT_UNKNOWN})

typedef struct CpuReading {
    bool known;
    CpuidLeaf leaf;
    bool variants[_VARIANT_MAX];
    uint64_t cbitpos;
    uint64_t address_reduction;
    AsidCounts asids;
} CpuReading;

typedef struct KvmReading {
    bool has_device;
    bool loaded;
    bool variants[_VARIANT_MAX];
    bool passthrough;
    bool has_nested_sev; /* the kernel has nsev's patches */
    bool nested_sev;     /* and kvm_amd has nested and nested_sev on */
    uint64_t ciphertext_hiding_asids;
    AsidCounts cgroup_capacity;
    AsidCounts cgroup_limit;
} KvmReading;

typedef struct FirmwareReading {
    bool has_device;
    int open_result;   /* 0 or a negative errno */
    int status_result; /* likewise, once the device is open */
    bool known;        /* whether the rest is */
    unsigned api_major, api_minor, build;
    bool es_configured;
} FirmwareReading;

typedef struct LibvirtReading {
    bool known;
    bool sev;
    bool lists_types; /* libvirt does from 10.5 */
    bool snp;
    uint64_t machine_version; /* of QEMU's latest machine type; 0 if it has no plain one */
    uint64_t cbitpos;
    AsidCounts asids;
} LibvirtReading;

/* Only Xen's back end takes these. */
typedef struct XenReading {
    bool reports_encryption; /* it has nsev's patches, and the caller may ask */
    Support has_console;
} XenReading;

typedef struct HostReadings {
    CpuReading cpu;
    KvmReading kvm;
    FirmwareReading firmware;
    LibvirtReading libvirt;
    NestedReading nested;
    XenReading xen;

    bool hypervisor;
    bool emulated;
    uint64_t sev_status; /* the MSR in which a guest finds its own variant */
    bool snp_guest_driver;

    uint64_t memory_mib;
    uint64_t huge_pages_mib;
    uint64_t rmp_covers_mib;
    Product product;
    HostTcb tcb;
    bool snp_status_failed;
    bool cpus_offline;
} HostReadings;

/* Fills all but `libvirt`. A source that cannot be read is unknown, which is no failure. */
void readings_take(const char *sysroot, const CpuidLeaf *cpuid, HostReadings *ret);
bool cpu_is_emulated(const char *sysroot);

/* Takes the XML of virConnectGetDomainCapabilities(), or NULL. */
int readings_parse_domcaps(const char *xml, LibvirtReading *ret, Error *error);

json_t *readings_to_json(const HostReadings *readings);
