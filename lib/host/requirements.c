/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/requirements.h"

#include "lib/host/pools.h"

#define QEMU_VERSION_WITH_SNP VERSION_OF(9, 1)

static const Obstacle none;
static const Obstacle unpatched_qemu = {"the QEMU in the settings' nested_emulator lacks nsev's patches",
                                        "install nsev-qemu, and leave that setting out"};
static const Obstacle unreadable_interface = {
    NESTED_SYSFS " does not give a version and a variant that nsev knows",
    "boot a kernel with this release's patches, and let nsev read /sys"};

static const Backend *backend_of(const Probe *probe) {
    return probe->facts.backend;
}

static Obstacle stack_obstacle(const Probe *probe, Variant variant) {
    if (backend_of(probe)->nested_interface && !nested_is_understood(&probe->readings.nested))
        return unreadable_interface;
    return backend_of(probe)->variant_obstacle(variant, probe->facts.l1_variant);
}

static Obstacle cpu_obstacle(const Probe *probe, Variant variant) {
    const CpuReading *cpu = &probe->readings.cpu;

    /* L0 makes up an L1's CPUID, and L1's kernel has already checked it. */
    if (!cpu->known || cpu->variants[variant] || backend_of(probe)->nested_interface)
        return none;
    if (!cpu->variants[VARIANT_SEV])
        return (Obstacle){"the CPU does not offer SEV",
                          probe->facts.nested ? "use a machine whose hypervisor passes SEV on, or bare metal"
                                              : "use an AMD EPYC host, with SMEE and SEV on in its BIOS"};
    if (variant == VARIANT_ES)
        return (Obstacle){"the CPU does not offer SEV-ES", "use an EPYC 7002 or later"};
    return (Obstacle){"the CPU does not offer SEV-SNP", "use an EPYC 7003 or later, with SNP on in its BIOS"};
}

static Obstacle asid_obstacle(const Probe *probe, Variant variant) {
    const KvmReading *kvm = &probe->readings.kvm;

    if (probe->readings.nested.asids == 0)
        return (Obstacle){
            "L0 gave this L1 no ASIDs",
            variant == VARIANT_SNP
                ? "have L0's operator give it some, with <nsev:nested asids=\"N\"/>"
                : "have L0's operator give it some, with <nsev:nested asids=\"N\"/>, which a host with SNP on "
                  "allows only to an SEV-SNP L1"};
    if (variant == VARIANT_SEV && probe->asids.sev == 0)
        return (Obstacle){"no ASIDs are left for plain SEV", pool_remedy(&probe->facts, POOL_ASID_SEV)};
    if (variant != VARIANT_SEV && probe->asids.es_snp == 0)
        return (Obstacle){"no ASIDs are set aside for SEV-ES and SEV-SNP",
                          pool_remedy(&probe->facts, POOL_ASID_ES_SNP)};
    if (variant == VARIANT_ES && kvm->variants[VARIANT_SNP] &&
        kvm->ciphertext_hiding_asids >= probe->asids.es_snp)
        return (Obstacle){"no ASIDs are left for SEV-ES, as ciphertext hiding gives them all to SEV-SNP",
                          pool_remedy(&probe->facts, POOL_ASID_ES)};
    return none;
}

static Obstacle module_obstacle(const Probe *probe) {
    const KvmReading *kvm = &probe->readings.kvm;

    if (!kvm->loaded)
        return (Obstacle){"kvm_amd is not loaded",
                          backend_of(probe)->nested_interface
                              ? "run 'modprobe kvm_amd', and see what 'dmesg' says of it"
                              : "turn SVM on in the BIOS, and run 'modprobe kvm_amd'"};
    if (!kvm->has_device)
        return (Obstacle){"there is no /dev/kvm", "see what 'dmesg' says of kvm"};
    return none;
}

static Obstacle kvm_obstacle(const Probe *probe, Variant variant) {
    const KvmReading *kvm = &probe->readings.kvm;
    Obstacle module = module_obstacle(probe);

    if (module.problem || kvm->variants[variant])
        return module;
    if (backend_of(probe)->nested_interface)
        return (Obstacle){
            "kvm_amd has L1's variant off",
            "load kvm_amd without turning sev, sev_es or sev_snp off, and see what 'dmesg' says of it"};
    if (!kvm->variants[VARIANT_SEV])
        return (Obstacle){"kvm_amd has sev off", "turn SMEE on in the BIOS, and load kvm_amd with sev=1"};
    if (variant == VARIANT_ES)
        return (Obstacle){"kvm_amd has sev_es off", "load kvm_amd with sev_es=1"};
    return (Obstacle){"kvm_amd has sev_snp off",
                      "use Linux 6.11 or later with the IOMMU on and not in passthrough mode, have the BIOS "
                      "reserve the RMP, and load kvm_amd with sev_snp=1"};
}

/* From these patch levels on, the firmware refuses SEV-ES once SNP is initialised (AMD-SB-3023). */
static bool snp_excludes_es(const HostReadings *readings) {
    static const int first_level[_PRODUCT_MAX] = {
        [PRODUCT_MILAN] = 27, [PRODUCT_GENOA] = 27, [PRODUCT_TURIN] = 4};
    int first = first_level[readings->product];

    return readings->tcb.known && first > 0 && readings->tcb.current.levels[TCB_SNP] >= first;
}

static Obstacle firmware_obstacle(const Probe *probe, Variant variant) {
    const FirmwareReading *firmware = &probe->readings.firmware;

    if (!firmware->has_device)
        return (Obstacle){"there is no /dev/sev", "run 'modprobe ccp', and see what 'dmesg' says of ccp"};
    /* QEMU asks for both of these before a launch. */
    if (firmware->status_result < 0)
        return (Obstacle){"the SEV firmware does not report its status",
                          "see what 'dmesg' says of ccp, and update the BIOS or the SEV firmware"};
    if (variant == VARIANT_ES && firmware->known && !firmware->es_configured)
        return (Obstacle){"the SEV firmware was initialised without SEV-ES",
                          "use sev-snp, or see what 'dmesg' says of ccp"};
    if (variant == VARIANT_ES && snp_excludes_es(&probe->readings))
        return (Obstacle){"this SEV firmware refuses SEV-ES while SNP is on (AMD-SB-3023)",
                          "use sev-snp, or turn SNP off in the BIOS"};

    if (variant == VARIANT_SNP && probe->readings.snp_status_failed && backend_of(probe)->real_firmware)
        return (Obstacle){
            "the SEV firmware does not report SNP's status, so SNP was probably not initialised",
            "see what 'dmesg' says of ccp, and update the BIOS or the SEV firmware"};
    return none;
}

static Obstacle libvirt_obstacle(const Probe *probe, Variant variant) {
    const LibvirtReading *libvirt = &probe->readings.libvirt;

    /* libvirt describes the distribution's QEMU, which a nested stack does not run. */
    if (!libvirt->known || backend_of(probe)->own_emulator || !probe->readings.kvm.variants[variant])
        return none;
    if (!libvirt->sev)
        return (Obstacle){
            "the kernel has SEV on, but libvirt says that it is not supported",
            "libvirt's cache may be stale: remove /var/cache/libvirt/qemu/capabilities/*.xml and "
            "restart libvirt"};
    if (variant == VARIANT_SNP && libvirt->lists_types && !libvirt->snp)
        return (Obstacle){"the kernel has SEV-SNP on, but libvirt finds none in QEMU",
                          "install QEMU 9.1 or later"};
    return none;
}

static Obstacle qemu_obstacle(const Probe *probe, Variant variant) {
    const LibvirtReading *libvirt = &probe->readings.libvirt;
    const HostFacts *host = &probe->facts;
    Support snp = host->qemu.features[QEMU_SNP];

    if (backend_of(probe)->passthrough)
        return host->qemu.features[QEMU_PASSTHROUGH] == SUPPORT_NO ? unpatched_qemu : none;
    if (snp == SUPPORT_UNKNOWN && !backend_of(probe)->own_emulator && !libvirt->lists_types &&
        libvirt->machine_version != 0)
        snp = support_if(libvirt->machine_version >= QEMU_VERSION_WITH_SNP);
    if (variant == VARIANT_SNP && snp == SUPPORT_NO)
        return (Obstacle){"QEMU has no SEV-SNP", "install QEMU 9.1 or later"};
    return none;
}

Obstacle requirement_obstacle(const Probe *probe, Requirement requirement, Variant variant) {
    static Obstacle (*const checks[_REQUIREMENT_MAX])(const Probe *, Variant) = {
        [REQUIREMENT_STACK] = stack_obstacle,       [REQUIREMENT_CPU] = cpu_obstacle,
        [REQUIREMENT_ASIDS] = asid_obstacle,        [REQUIREMENT_KVM_AMD] = kvm_obstacle,
        [REQUIREMENT_FIRMWARE] = firmware_obstacle, [REQUIREMENT_LIBVIRT] = libvirt_obstacle,
        [REQUIREMENT_QEMU] = qemu_obstacle,
    };

    return checks[requirement](probe, variant);
}

static const char *why_no_passthrough(const HostFacts *host) {
    if (!host->nested)
        return "passthrough shares an encrypted L1's key, and this machine is bare metal";
    if (host->l1_variant == VARIANT_NONE)
        return "passthrough shares an encrypted L1's key, and this L1 is unprotected";
    return host->backend->why_no_passthrough;
}

Obstacle passthrough_obstacle(const Probe *probe) {
    const NestedReading *nested = &probe->readings.nested;
    Obstacle module = module_obstacle(probe);

    if (!backend_of(probe)->passthrough)
        return (Obstacle){.problem = why_no_passthrough(&probe->facts)};
    if (!nested_is_understood(nested))
        return unreadable_interface;
    if (module.problem)
        return module;
    if (probe->facts.qemu.features[QEMU_PASSTHROUGH] == SUPPORT_NO)
        return unpatched_qemu;
    if (!probe->readings.kvm.passthrough)
        return (Obstacle){
            "kvm_amd has sev_passthrough off",
            nested->variant == VARIANT_ES
                ? "'dmesg' says why: L0's operator must start this L1 with <nsev:nested passthrough=\"yes\"/>, "
                  "on a CPU that accepts a repaired VMSA"
                : "have L0's operator start this L1 with <nsev:nested passthrough=\"yes\"/>"};
    if (nested->variant == VARIANT_ES && (nested->vmsa_pool == 0 || nested->vmsa_pool == AMOUNT_UNKNOWN))
        return (Obstacle){"the kernel shows no pool of VMSAs",
                          "have L0's operator start this L1 with <nsev:nested vmsas=\"N\"/>"};
    if (nested->variant == VARIANT_SNP && nested->windows.count == 0)
        return (Obstacle){"the kernel has reserved no address window",
                          "boot it with sev_l1_window=SIZE@BASE, for memory that it has above 4 GiB"};
    if (nested->variant == VARIANT_SNP && probe->facts.passthrough.windows.count == 0)
        return (Obstacle){"no address window holds a whole, aligned granule",
                          "lower gpa_granule_mib in the settings, or enlarge sev_l1_window"};
    return none;
}
