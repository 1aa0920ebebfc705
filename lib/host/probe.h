/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/requirements.h"
#include "lib/host/settings.h"

#define SOURCE_CPUID "CPUID 0x8000001F"
#define SOURCE_LIBVIRT "libvirt's domain capabilities"

typedef struct Figure {
    uint64_t value;
    const char *source;
} Figure;

static inline void note_source(Probe *probe, const char *name, const char *source) {
    json_build_member(&probe->sources, name, source ? json_string(source) : json_null());
}

/* With only a table, these ask this machine and leave libvirt out. */
typedef struct ProbeInputs {
    const Backend *const *table;
    const char *domcaps;      /* from virConnectGetDomainCapabilities(); NULL if libvirt was not reached */
    uint64_t libvirt_version; /* from virConnectGetLibVersion(); 0 likewise */

    const HostFacts *earlier; /* saves asking an unchanged QEMU again */

    /* To replay another host. With a sysroot, this machine's CPU and devices are not asked. */
    const char *sysroot;
    const CpuidLeaf *cpuid;
} ProbeInputs;

/* `ret_source` says for people how that is known. */
const Backend *host_find_stack(const Backend *const *table, const char *sysroot, const char **ret_source);
/* For a back end that offers passthrough in an SNP L1. */
void probe_l1_debug(Probe *probe, const ProbeInputs *inputs);

/*
 * Finds what a host offers. It never calls libvirt, and changes nothing. A host without SEV is no failure:
 * its facts offer nothing and say why. Only malformed `domcaps` is refused. Call probe_done() in either case.
 */
int host_probe(const ProbeInputs *inputs, const Settings *settings, Probe *ret, Error *error);
void probe_done(Probe *probe);

/* Host facts that host_facts_parse() takes, with the sources, readings and warnings beside them. */
json_t *probe_to_json(const Probe *probe);
