/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Finds what kind of machine a host is. Its back end then says what it offers. */

#include "lib/host/probe.h"

#include "lib/host/sysroot.h"
#include "lib/sev/guest-policy.h"

#define SEV_STATUS_SEV 1U
#define SEV_STATUS_ES 2U
#define SEV_STATUS_SNP 4U

static Figure find_l1_variant(Probe *probe) {
    const HostReadings *readings = &probe->readings;
    uint64_t status = readings->sev_status;

    if (readings->nested.variant != VARIANT_NONE)
        return (Figure){readings->nested.variant, NESTED_SYSFS "/variant"};
    if (status != AMOUNT_UNKNOWN)
        return (Figure){!(status & SEV_STATUS_SEV) ? VARIANT_NONE
                        : status & SEV_STATUS_SNP  ? VARIANT_SNP
                        : status & SEV_STATUS_ES   ? VARIANT_ES
                                                   : VARIANT_SEV,
                        "the SEV_STATUS register"};
    if (readings->snp_guest_driver)
        return (Figure){VARIANT_SNP, "the kernel's SNP guest support"};
    if (!readings->hypervisor)
        return (Figure){VARIANT_NONE, "/proc/cpuinfo"};
    if (readings->cpu.known && !readings->cpu.variants[VARIANT_SEV])
        return (Figure){VARIANT_NONE, SOURCE_CPUID};

    /* A hypervisor shows SEV without any ASID only to a guest that it encrypts. */
    if (readings->cpu.known && readings->cpu.leaf.ecx == 0) {
        string_list_say(&probe->warnings,
                        "only the hypervisor's word says that this machine is encrypted; run "
                        "as root with the msr module loaded to ask the CPU");
        return (Figure){readings->cpu.variants[VARIANT_ES] ? VARIANT_ES : VARIANT_SEV, SOURCE_CPUID};
    }
    string_list_say(&probe->warnings, "nothing shows that this virtual machine is encrypted, so it counts as "
                                      "unprotected; run as root with the msr module loaded to ask the CPU");
    return (Figure){VARIANT_NONE, NULL};
}

static void settle_machine(Probe *probe) {
    const HostReadings *readings = &probe->readings;
    Figure l1 = find_l1_variant(probe);
    HostFacts *host = &probe->facts;

    host->l1_variant = (Variant)l1.value;
    note_source(probe, "l1", l1.source);
    host->nested = readings->hypervisor || host->l1_variant != VARIANT_NONE;
    note_source(probe, "nested", host->nested && !readings->hypervisor ? l1.source : "/proc/cpuinfo");
}

const Backend *host_find_stack(const Backend *const *table, const char *sysroot, const char **ret_source) {
    for (const Backend *const *row = table; *row; row++)
        for (const BackendMarker *marker = (*row)->markers; marker->path; marker++)
            if (sysroot_has(sysroot, marker->path)) {
                *ret_source = marker->description;
                return *row;
            }
    *ret_source = "the absence of a nested SEV module";
    return table[0];
}

/* The C-bit is the address bit that marks a page as encrypted. QEMU insists on the CPU's value. */
static void settle_cbitpos(Probe *probe) {
    uint64_t cpu = probe->readings.cpu.cbitpos, libvirt = probe->readings.libvirt.cbitpos;

    probe->facts.cbitpos = cpu != AMOUNT_UNKNOWN ? cpu : libvirt;
    note_source(probe, "cbitpos",
                cpu != AMOUNT_UNKNOWN       ? SOURCE_CPUID
                : libvirt != AMOUNT_UNKNOWN ? SOURCE_LIBVIRT
                                            : NULL);
    if (cpu != AMOUNT_UNKNOWN && libvirt != AMOUNT_UNKNOWN && cpu != libvirt)
        string_list_say(&probe->disagreements,
                        "the C-bit is %" PRIu64 " by " SOURCE_CPUID " but %" PRIu64 " by " SOURCE_LIBVIRT
                        ", which may be cached from another machine; taking the CPU's",
                        cpu, libvirt);
}

/* Only SNP tells a guest its policy, which cannot change while it runs. */
void probe_l1_debug(Probe *probe, const ProbeInputs *inputs) {
    HostFacts *host = &probe->facts;
    uint64_t policy = AMOUNT_UNKNOWN;

    if (inputs->earlier)
        host->l1_debug = inputs->earlier->l1_debug;
    if (host->l1_debug == SUPPORT_UNKNOWN && own_policy_read(inputs->sysroot, &policy, NO_REASONS) == 0 &&
        policy != AMOUNT_UNKNOWN)
        host->l1_debug = support_if(sev_policy_allows_debug(VARIANT_SNP, policy));
    if (host->l1_debug == SUPPORT_YES)
        string_list_say(&probe->warnings,
                        "L0 may debug this L1, so only a rule with allow_debug gets passthrough; "
                        "launch L1 with bit 19 of its policy clear");
}

int host_probe(const ProbeInputs *inputs, const Settings *settings, Probe *ret, Error *error) {
    const char *source;
    const Backend *stack = host_find_stack(inputs->table, inputs->sysroot, &source);

    *ret = (Probe){
        .facts = {stack, .libvirt_version = inputs->libvirt_version, .rmp_mib = AMOUNT_UNKNOWN},
        .sources = json_object(),
    };

    readings_take(inputs->sysroot, inputs->cpuid, &ret->readings);
    int r = readings_parse_domcaps(inputs->domcaps, &ret->readings.libvirt, error);
    if (r != 0)
        return r;

    if (stack->hypervisor->find_own_variant)
        stack->hypervisor->find_own_variant(ret, inputs);
    else
        settle_machine(ret);
    ret->facts.emulated = ret->readings.emulated;
    note_source(ret, "emulated", "/proc/cpuinfo");
    note_source(ret, "stack", source);
    settle_cbitpos(ret);
    stack->hypervisor->probe(ret, inputs, settings);
    string_list_extend(&ret->warnings, &ret->disagreements);
    return ret->sources && !ret->warnings.failed ? 0 : -ENOMEM;
}

void probe_done(Probe *probe) {
    string_list_done(&probe->warnings);
    string_list_done(&probe->disagreements);
    json_decref(probe->sources);
    *probe = (Probe){0};
}

json_t *probe_to_json(const Probe *probe) {
    json_t *object = host_facts_to_json(&probe->facts);

    json_build_member(&object, "sources", json_incref(probe->sources));
    json_build_member(&object, "readings", readings_to_json(&probe->readings));
    json_build_member(&object, "warnings", json_from_string_list(&probe->warnings));
    return object;
}
