/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Derives what a host with KVM offers from its readings, and warns where the sources disagree. */

#include "lib/backend/qemu/probe.h"

#include "lib/host/pools.h"
#include "lib/host/target.h"
#include "lib/sev/guest-policy.h"

#define SOURCE_MEMORY "/proc/meminfo, less host_reserve_mib"

/* L0 gives an L1 ASIDs (slots for encryption keys) only for L1's own variant. */
static AsidCounts quota_counts(const NestedReading *nested) {
    if (nested->variant == VARIANT_NONE)
        return ASID_COUNTS_UNKNOWN;
    return nested->variant == VARIANT_SEV ? (AsidCounts){nested->asids, 0} : (AsidCounts){0, nested->asids};
}

static uint64_t settle_asid_count(Probe *probe, Variant variant) {
    const HostReadings *readings = &probe->readings;
    const KvmReading *kvm = &readings->kvm;
    bool plain = variant == VARIANT_SEV;
    /* The cgroup counts none for a variant that is switched off, which says nothing of the hardware. */
    bool counted =
        plain ? kvm->variants[VARIANT_SEV] : kvm->variants[VARIANT_ES] || kvm->variants[VARIANT_SNP];
    /* CPUID shows an encrypted L1 no ASIDs, and libvirt repeats it. */
    bool by_cpu = !readings->nested.present;
    const struct {
        AsidCounts counts;
        const char *name;
    } sources[] = {
        {quota_counts(&readings->nested), NESTED_SYSFS "/asids"},
        {by_cpu ? readings->cpu.asids : ASID_COUNTS_UNKNOWN, SOURCE_CPUID},
        {counted ? kvm->cgroup_capacity : ASID_COUNTS_UNKNOWN, "the misc cgroup's capacity"},
        {counted ? kvm->cgroup_limit : ASID_COUNTS_UNKNOWN, "machine.slice's misc.max"},
        {by_cpu ? readings->libvirt.asids : ASID_COUNTS_UNKNOWN, SOURCE_LIBVIRT},
    };
    _cleanup_(string_list_done) StringList answers = {0};
    Figure smallest = {AMOUNT_UNKNOWN, NULL};
    bool differ = false;

    for (size_t i = 0; i < ELEMENTSOF(sources); i++) {
        uint64_t count = plain ? sources[i].counts.sev : sources[i].counts.es_snp;

        if (count > INT32_MAX)
            continue;
        string_list_addf(&answers, "%" PRIu64 " by %s", count, sources[i].name);
        differ |= smallest.source && count != smallest.value;
        if (count < smallest.value)
            smallest = (Figure){count, sources[i].name};
    }

    _cleanup_free_ char *list = string_list_join(&answers, ", ");
    const char *what = plain ? "plain SEV" : "SEV-ES and SEV-SNP";
    if (differ)
        string_list_say(&probe->disagreements, "the ASIDs for %s number %s; taking the smallest", what,
                        list ? list : "differently by each source");
    else if (!smallest.source && counted)
        string_list_say(&probe->warnings,
                        "no source gives the number of ASIDs for %s, so no guest is admitted", what);
    note_source(probe, plain ? "asids_sev" : "asids_es_snp", smallest.source);
    return smallest.value;
}

static void settle_variants(Probe *probe) {
    HostFacts *host = &probe->facts;
    Variant nearest = VARIANT_SEV;
    Requirement furthest = 0;

    for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++) {
        Obstacle obstacle = {0}, disagreement = requirement_obstacle(probe, REQUIREMENT_LIBVIRT, variant);
        Requirement reached = 0;

        for (; reached < _REQUIREMENT_MAX && !obstacle.problem; reached++)
            obstacle = requirement_obstacle(probe, reached, variant);
        nearest = reached > furthest ? variant : nearest;
        furthest = MAX_OF(furthest, reached);

        host->virtualization.variants[variant] = !obstacle.problem;
        host->virtualization.present |= !obstacle.problem;
        if (obstacle.problem)
            snprintf(host->why_no_variant[variant], FACTS_REASON_SIZE, "%s; %s", obstacle.problem,
                     obstacle.remedy);
        if (disagreement.problem)
            string_list_say(&probe->warnings, "%s; %s", disagreement.problem, disagreement.remedy);
    }
    /* The variant that came nearest to working says best what to fix. */
    if (!host->virtualization.present)
        TEXT_COPY(host->why_no_mechanism[MECHANISM_VIRTUALIZATION], host->why_no_variant[nearest]);
}

static void settle_windows(Probe *probe, const Settings *settings) {
    const NestedReading *nested = &probe->readings.nested;
    RangeSet trimmed = range_set_trim(&nested->windows, settings->gpa_granule_mib);
    uint64_t lost = range_set_size(&nested->windows) - range_set_size(&trimmed);

    probe->facts.passthrough.windows = trimmed;
    note_source(probe, "gpa_windows", NESTED_SYSFS "/windows, in whole granules");
    if (lost > 0)
        string_list_say(&probe->warnings,
                        "%" PRIu64 " MiB of the address windows lie outside whole granules of %" PRIu64
                        " MiB, and go unused; align sev_l1_window, or lower gpa_granule_mib in the settings",
                        lost, settings->gpa_granule_mib);
    if (nested->ignored_windows > 0)
        string_list_say(&probe->warnings,
                        "%zu of the lines of " NESTED_SYSFS
                        "/windows go unused; nsev takes up to %d disjoint "
                        "windows above 4 GiB",
                        nested->ignored_windows, RANGES_MAX);
}

static void settle_passthrough(Probe *probe, const Settings *settings) {
    HostFacts *host = &probe->facts;

    if (host->backend->passthrough && host->l1_variant == VARIANT_SNP)
        settle_windows(probe, settings);

    Obstacle obstacle = passthrough_obstacle(probe);
    if (obstacle.problem) {
        host->passthrough.windows.count = 0;
        snprintf(host->why_no_mechanism[MECHANISM_PASSTHROUGH], FACTS_REASON_SIZE, "%s%s%s", obstacle.problem,
                 obstacle.remedy ? "; " : "", obstacle.remedy ? obstacle.remedy : "");
        return;
    }

    host->passthrough.present = true;
    host->passthrough.granule_mib = settings->gpa_granule_mib;
    host->passthrough.vmsa_pool = probe->readings.nested.vmsa_pool;
    note_source(probe, "passthrough", "kvm_amd's sev_passthrough");
    if (host->l1_variant == VARIANT_ES)
        note_source(probe, "vmsa_pool", NESTED_SYSFS "/vmsa_pool/size, times vmsa_overcommit");
}

/* The facts give ASIDs as a range, as CPUID does, so build one that gives each pool its count. */
static void settle_asid_range(Probe *probe) {
    const KvmReading *kvm = &probe->readings.kvm;
    AsidCounts asids = probe->asids;
    HostFacts *host = &probe->facts;

    if (asids.es_snp == AMOUNT_UNKNOWN && !kvm->variants[VARIANT_ES] && !kvm->variants[VARIANT_SNP])
        asids.es_snp = 0;

    bool known = asids.sev != AMOUNT_UNKNOWN && asids.es_snp != AMOUNT_UNKNOWN;
    host->virtualization.asid_max = known ? asids.sev + asids.es_snp : AMOUNT_UNKNOWN;
    host->virtualization.asid_min_sev = known ? asids.es_snp + 1 : AMOUNT_UNKNOWN;
    if (kvm->variants[VARIANT_SNP])
        host->virtualization.ciphertext_hiding_asids = kvm->ciphertext_hiding_asids;
}

static uint64_t less_reserve(uint64_t mib, const Settings *settings) {
    return mib == AMOUNT_UNKNOWN ? mib : mib - MIN_OF(mib, settings->host_reserve_mib);
}

static void settle_memory(Probe *probe, const Settings *settings) {
    uint64_t total = probe->readings.memory_mib, left = less_reserve(total, settings);

    probe->facts.virtualization.memory_mib = left;
    note_source(probe, "memory_mib", total == AMOUNT_UNKNOWN ? NULL : SOURCE_MEMORY);
    if (total == AMOUNT_UNKNOWN)
        string_list_say(&probe->warnings, "/proc/meminfo gives no MemTotal, so no guest is admitted");
    else if (left == 0)
        string_list_say(
            &probe->warnings,
            "host_reserve_mib leaves guests none of the %" PRIu64 " MiB; lower it in the settings", total);
}

/*
 * Under SNP, passthrough uses the address windows, which are outside MemTotal. Otherwise it shares RAM with
 * virtualization whenever L1 has ASIDs, since a missing module or QEMU may be installed later.
 */
static void settle_passthrough_memory(Probe *probe, const Settings *settings) {
    HostFacts *host = &probe->facts;
    uint64_t left = host->virtualization.memory_mib;

    if (host->l1_variant == VARIANT_SNP) {
        host->passthrough.memory_mib = range_set_size(&host->passthrough.windows);
        note_source(probe, "passthrough_memory_mib", "the address windows");
    } else if (left == AMOUNT_UNKNOWN || probe->readings.nested.asids == 0) {
        host->passthrough.memory_mib = left;
        note_source(probe, "passthrough_memory_mib", left == AMOUNT_UNKNOWN ? NULL : SOURCE_MEMORY);
    } else {
        host->passthrough.memory_mib = left * settings->passthrough_memory_percent / 100;
        host->virtualization.memory_mib = left - host->passthrough.memory_mib;
        note_source(probe, "passthrough_memory_mib", SOURCE_MEMORY ", times passthrough_memory_percent");
        note_source(probe, "memory_mib", SOURCE_MEMORY " and passthrough's share");
    }
}

/* The RMP, SNP's table of who owns each page, is L0's here, and covers all of L1's memory. */
static void settle_nested_rmp(Probe *probe) {
    HostFacts *host = &probe->facts;
    uint64_t own_key = host->virtualization.present ? host->virtualization.memory_mib : 0;

    if (own_key != AMOUNT_UNKNOWN)
        host->rmp_mib = MIN_OF(own_key + host->passthrough.memory_mib, AMOUNT_MAX);
    note_source(probe, "rmp_mib",
                own_key == AMOUNT_UNKNOWN ? NULL : "the memory pools, as L0's RMP covers all of L1");
}

static void settle_rmp(Probe *probe, const Settings *settings) {
    uint64_t total = probe->readings.memory_mib, covered = probe->readings.rmp_covers_mib;

    probe->facts.rmp_mib = less_reserve(MIN_OF(total, covered), settings);
    note_source(probe, "rmp_mib",
                covered < total ? "the RMP_BASE and RMP_END registers, less host_reserve_mib"
                : total == AMOUNT_UNKNOWN
                    ? NULL
                    : "the memory figure, as Linux runs SNP only if the RMP covers all RAM");
    if (covered < total && total != AMOUNT_UNKNOWN)
        string_list_say(&probe->disagreements,
                        "the RMP covers %" PRIu64 " MiB of %" PRIu64 " MiB of memory; taking the smallest",
                        covered, total);
}

static void settle_tcb(Probe *probe) {
    const HostTcb *tcb = &probe->readings.tcb;

    probe->facts.tcb = *tcb;
    if (tcb->known && !tcb_equal(&tcb->current, &tcb->reported))
        string_list_say(
            &probe->warnings,
            "the current TCB is %s, but reports are signed for %s; tenants see the second until the firmware update is committed",
            tcb_format(&tcb->current).text, tcb_format(&tcb->reported).text);
}

static void settle_l0(Probe *probe) {
    HostFacts *host = &probe->facts;

    if (!probe->readings.kvm.nested_sev || !host->backend->can_be_l0 || !host->virtualization.present)
        return;
    host->l0.present = true;
    host->l0.huge_pages_mib = probe->readings.huge_pages_mib;
    note_source(probe, "l0", "kvm_amd's nested_sev");
    note_source(probe, "huge_pages_mib", "Hugetlb in /proc/meminfo");
}

static void warn_of_silent_sources(Probe *probe) {
    const HostReadings *readings = &probe->readings;

    if (readings->firmware.open_result < 0)
        string_list_say(&probe->warnings, "cannot open /dev/sev (%s), so the firmware's state is not known",
                        strerror(-readings->firmware.open_result));
    if (!readings->libvirt.known)
        string_list_say(&probe->warnings,
                        "libvirt's capabilities are not known, so only the kernel was asked");
}

/* The releases that changed KVM's snp_launch_start(). nsevd's unit keeps it from asking /dev/kvm. */
#define LINUX_WITH_SMT_AND_SOCKET_POLICY VERSION_OF(6, 17)
#define LINUX_WITH_FIRMWARES_POLICY VERSION_OF(6, 19)
#define LINUX_WITH_IO_URING_SWITCH VERSION_OF(6, 6)

static void settle_snp_policy(const char *sysroot, const HostReadings *readings, uint64_t version,
                              KernelFacts *kernel) {
    const FirmwareReading *firmware = &readings->firmware;

    kernel->snp_policy_required = SNP_POLICY_SMT | SNP_POLICY_RESERVED_ONE;
    kernel->snp_policy_allowed = SNP_POLICY_ABI | kernel->snp_policy_required | SNP_POLICY_DEBUG;

    if (version >= LINUX_WITH_SMT_AND_SOCKET_POLICY) {
        kernel->snp_policy_allowed |= SNP_POLICY_SINGLE_SOCKET;
        /* Where SMT is on, it is the firmware that refuses a guest which forbids it. */
        if (sysroot_read_number(sysroot, "/sys/devices/system/cpu/smt/active", 10) != 1)
            kernel->snp_policy_required &= ~SNP_POLICY_SMT;
    }
    /* The firmware may lack one of these four, but tells only the kernel. */
    if (version >= LINUX_WITH_FIRMWARES_POLICY)
        kernel->snp_policy_allowed |=
            SNP_POLICY_CXL | SNP_POLICY_AES_256_XTS | SNP_POLICY_NO_RAPL | SNP_POLICY_CIPHERTEXT_HIDING;
    if (version >= LINUX_WITH_FIRMWARES_POLICY &&
        (!firmware->known || VERSION_OF(firmware->api_major, firmware->api_minor) >= VERSION_OF(1, 58)))
        kernel->snp_policy_allowed |= SNP_POLICY_NO_PAGE_SWAP;
}

static KernelFacts kernel_probe(const char *sysroot, const HostReadings *readings) {
    _cleanup_free_ char *release = sysroot_read(sysroot, "/proc/sys/kernel/osrelease");
    KernelFacts kernel = {0};
    uint64_t version;

    if (!release || !version_parse(release, &version))
        return kernel;

    /* systemd makes these nodes for a module that is not loaded yet, too. */
    kernel.features[KERNEL_VHOST_NET] = support_if(sysroot_has(sysroot, "/dev/vhost-net"));
    kernel.features[KERNEL_VSOCK] = support_if(sysroot_has(sysroot, "/dev/vhost-vsock"));
    /* At 1, it is left to a group that QEMU's user may be in. */
    if (version >= LINUX_WITH_IO_URING_SWITCH)
        kernel.features[KERNEL_IO_URING] =
            support_if(sysroot_read_number(sysroot, "/proc/sys/kernel/io_uring_disabled", 10) < 2);
    if (readings->kvm.variants[VARIANT_SNP])
        settle_snp_policy(sysroot, readings, version, &kernel);
    return kernel;
}

static void ask_programs(Probe *probe, const ProbeInputs *inputs, const Settings *settings) {
    const HostFacts *earlier = inputs->earlier;
    HostFacts *host = &probe->facts;
    const char *emulator = host_emulator(host, settings, inputs->sysroot);

    host->cpu_features =
        cpu_features_probe(inputs->sysroot, emulator, earlier ? &earlier->cpu_features : NULL);
    host->qemu = qemu_probe(inputs->sysroot, emulator, earlier ? &earlier->qemu : NULL);
    note_source(probe, "qemu", host->qemu.version != 0 ? emulator : NULL);
    host->kernel = kernel_probe(inputs->sysroot, &probe->readings);
}

void kvm_probe(Probe *ret, const ProbeInputs *inputs, const Settings *settings) {
    ask_programs(ret, inputs, settings);
    ret->asids.sev = settle_asid_count(ret, VARIANT_SEV);
    ret->asids.es_snp = settle_asid_count(ret, VARIANT_ES);
    settle_variants(ret);

    settle_passthrough(ret, settings);
    if (ret->facts.passthrough.present && ret->facts.l1_variant == VARIANT_SNP)
        probe_l1_debug(ret, inputs);

    if (ret->facts.virtualization.present) {
        settle_asid_range(ret);
        settle_memory(ret, settings);
        warn_of_silent_sources(ret);
    } else if (ret->facts.passthrough.present && ret->facts.l1_variant != VARIANT_SNP) {
        settle_memory(ret, settings);
    }
    if (ret->facts.passthrough.present)
        settle_passthrough_memory(ret, settings);
    if (ret->facts.backend->nested_interface && host_has_pool(&ret->facts, POOL_RMP))
        settle_nested_rmp(ret);
    else if (ret->facts.virtualization.variants[VARIANT_SNP])
        settle_rmp(ret, settings);
    settle_l0(ret);
    if (ret->facts.l0.present)
        ret->facts.l0.qemu = qemu_probe(inputs->sysroot, settings->nested_emulator,
                                        inputs->earlier ? &inputs->earlier->l0.qemu : NULL);
    settle_tcb(ret);
}
