/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <sys/stat.h>

#include "cli/host/doctor-report.h"
#include "lib/host/sysroot.h"

/* Mainline Linux runs SNP on nothing older. */
#define SNP_API_MAJOR 1
#define SNP_API_MINOR 51

/* Skips a variant that the machine can never run. */
static bool is_worth_checking(const Probe *probe, Requirement requirement, Variant variant) {
    /* An L1 runs only its own variant, which is not a defect. */
    if (probe->facts.backend->nested_interface && nested_is_understood(&probe->readings.nested))
        return variant == probe->facts.l1_variant;
    return (requirement == REQUIREMENT_CPU ||
            !requirement_obstacle(probe, REQUIREMENT_CPU, variant).problem) &&
           (requirement <= REQUIREMENT_CPU ||
            !requirement_obstacle(probe, REQUIREMENT_STACK, variant).problem);
}

/* Reports unmet requirements, as a failure if they stop every guest. Returns false if all are met. */
static bool report_obstacles(Doctor *doctor, const char *check, Requirement requirement) {
    _cleanup_(string_list_done) StringList problems = {0}, remedies = {0};
    size_t n_checked = 0, n_stopped = 0;

    for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++) {
        Obstacle obstacle = requirement_obstacle(&doctor->probe, requirement, variant);

        if (!is_worth_checking(&doctor->probe, requirement, variant))
            continue;
        n_checked++;
        if (obstacle.problem) {
            n_stopped++;
            string_list_say(&problems, "%s", obstacle.problem);
            string_list_say(&remedies, "%s", obstacle.remedy);
        }
    }

    _cleanup_free_ char *problem = string_list_join(&problems, "; "),
                        *remedy = string_list_join(&remedies, "; ");
    if (n_checked == 0)
        doctor_skip(doctor, check, "this machine cannot host SEV guests");
    else if (n_stopped > 0)
        doctor_report(doctor, check,
                      n_stopped == n_checked && !doctor->probe.facts.passthrough.present ? OUTCOME_FAIL
                                                                                         : OUTCOME_WARN,
                      remedy, "%s", problem ? problem : "out of memory");
    return n_checked == 0 || n_stopped > 0;
}

static void pass_with_variants(Doctor *doctor, const char *check, const char *prefix, const bool *variants) {
    ShortText list = {0};

    for (Variant variant = VARIANT_SEV; variant < _VARIANT_MAX; variant++)
        if (variants[variant])
            TEXT_APPEND(list.text, "%s%s", *list.text ? ", " : "", variant_names[variant]);
    doctor_pass(doctor, check, "%s %s", prefix, list.text);
}

static void check_cpu(Doctor *doctor) {
    const CpuReading *cpu = &doctor->probe.readings.cpu;

    if (!cpu->known)
        doctor_skip(doctor, "cpu", "--sysroot was given without --cpuid");
    else if (!report_obstacles(doctor, "cpu", REQUIREMENT_CPU))
        pass_with_variants(doctor, "cpu", "the CPU offers", cpu->variants);
}

static void check_stack(Doctor *doctor) {
    const HostFacts *host = &doctor->probe.facts;

    if (!report_obstacles(doctor, "stack", REQUIREMENT_STACK))
        doctor_pass(doctor, "stack", "%s, %s", host->backend->name,
                    !host->nested                      ? "on bare metal"
                    : host->l1_variant == VARIANT_NONE ? "in an unprotected L1"
                                                       : "in an encrypted L1");
}

static void check_asids(Doctor *doctor) {
    const Probe *probe = &doctor->probe;
    uint64_t max = probe->facts.virtualization.asid_max;

    if (report_obstacles(doctor, "asids", REQUIREMENT_ASIDS))
        return;
    if (probe->asids.sev != AMOUNT_UNKNOWN && probe->asids.es_snp != AMOUNT_UNKNOWN)
        doctor_pass(doctor, "asids", "%" PRIu64 " for plain SEV, and %" PRIu64 " for SEV-ES and SEV-SNP",
                    probe->asids.sev, probe->asids.es_snp);
    else if (probe->facts.virtualization.present && max != AMOUNT_UNKNOWN)
        doctor_pass(doctor, "asids", "%" PRIu64 " for plain SEV", max);
    else
        doctor_fail(doctor, "asids", "start libvirt, or make /sys/fs/cgroup/misc.capacity visible",
                    "their number cannot be read from any source");
}

/* For a device that QEMU opens with the owner and mode that it has on the host. */
static void check_device(Doctor *doctor, const char *check, const char *path, const char *if_absent) {
    const mode_t for_group = S_IRGRP | S_IWGRP;
    struct stat status;

    if (stat(sysroot_path(doctor->sysroot, path).text, &status) < 0)
        doctor_fail(doctor, check, if_absent, "%s: %s", path, strerror(errno));
    else if ((status.st_mode & for_group) != for_group)
        doctor_warn(doctor, check, "give it group kvm and mode 0660 with a udev rule",
                    "%s has mode %04o, so a QEMU that is not root cannot open it", path,
                    status.st_mode & 0777);
    else
        doctor_pass(doctor, check, "%s is open to its group", path);
}

/* libvirt gives each guest its own /dev/sev node, so the mode matters only for probing. */
static void check_sev_device(Doctor *doctor) {
    int result = doctor->probe.readings.firmware.open_result;

    if (doctor->probe.readings.nested.asids == 0)
        doctor_skip(doctor, "sev-device", "an L1 without ASIDs has no /dev/sev");
    else if (report_obstacles(doctor, "sev-device", REQUIREMENT_FIRMWARE))
        return;
    else if (result == 0)
        doctor_pass(doctor, "sev-device", "the firmware answers through /dev/sev");
    else
        doctor_report(doctor, "sev-device", result == -EACCES ? OUTCOME_WARN : OUTCOME_FAIL,
                      result == -EACCES ? "run this as root" : "run this outside any container",
                      "cannot open /dev/sev: %s", strerror(-result));
}

static void check_firmware_version(Doctor *doctor) {
    const HostReadings *readings = &doctor->probe.readings;
    const FirmwareReading *firmware = &readings->firmware;
    bool snp = readings->cpu.variants[VARIANT_SNP] || readings->kvm.variants[VARIANT_SNP];

    if (!firmware->known)
        doctor_skip(doctor, "sev-firmware", "the firmware reported no version");
    else if (snp && firmware->api_major * 256 + firmware->api_minor < SNP_API_MAJOR * 256 + SNP_API_MINOR)
        doctor_warn(doctor, "sev-firmware",
                    doctor->probe.facts.nested ? "ask L0's operator for newer firmware"
                                               : "update the BIOS, or the files in /lib/firmware/amd",
                    "version %u.%u is older than %d.%d, which mainline Linux needs for SEV-SNP",
                    firmware->api_major, firmware->api_minor, SNP_API_MAJOR, SNP_API_MINOR);
    else
        doctor_pass(doctor, "sev-firmware", "version %u.%u, build %u", firmware->api_major,
                    firmware->api_minor, firmware->build);
}

static void check_libvirt(Doctor *doctor) {
    const HostReadings *readings = &doctor->probe.readings;
    const StringList *failure = &doctor->libvirt_error.reasons;

    if (failure->count > 0)
        doctor_warn(
            doctor, "libvirt",
            "start libvirtd or virtqemud, check it with 'virsh domcapabilities', and run this as root",
            "libvirt could not be asked: %s", failure->items[0]);
    else if (!readings->libvirt.known)
        doctor_skip(doctor, "libvirt", "--sysroot was given without --domcaps");
    else if (doctor->probe.facts.backend->own_emulator)
        doctor_pass(doctor, "libvirt", "libvirt answers; this stack needs no SEV in it");
    else if (readings->libvirt.sev && !readings->kvm.variants[VARIANT_SEV])
        doctor_warn(doctor, "libvirt",
                    "remove /var/cache/libvirt/qemu/capabilities/*.xml and restart libvirt",
                    "libvirt says that SEV is supported, but the kernel has it off");
    else if (!readings->kvm.variants[VARIANT_SEV] ||
             !report_obstacles(doctor, "libvirt", REQUIREMENT_LIBVIRT))
        doctor_pass(doctor, "libvirt", "libvirt agrees with the kernel that SEV is %s",
                    readings->libvirt.sev ? "on" : "off");
}

static void check_qemu(Doctor *doctor) {
    uint64_t version = doctor->probe.facts.qemu.version;

    if (report_obstacles(doctor, "qemu", REQUIREMENT_QEMU))
        return;
    if (version == 0)
        doctor_skip(doctor, "qemu", "QEMU did not report its capabilities");
    else
        doctor_pass(doctor, "qemu", "version %s", version_format(version).text);
}

/* The firmware frees an ASID only after every core has flushed its caches. An offline core cannot. */
static void check_offline_cpus(Doctor *doctor) {
    if (!doctor->probe.readings.kvm.variants[VARIANT_SNP] || doctor->probe.facts.nested)
        return;
    if (doctor->probe.readings.cpus_offline)
        doctor_fail(
            doctor, "cpus-online",
            "bring them online; to do without SMT, turn it off in the BIOS, and not with nosmt",
            "some CPUs are offline, so with SNP on no ASID is ever used again, and launches will fail");
    else
        doctor_pass(doctor, "cpus-online", "all CPUs are online");
}

static void check_passthrough(Doctor *doctor) {
    const HostFacts *host = &doctor->probe.facts;
    Obstacle obstacle = passthrough_obstacle(&doctor->probe);

    if (obstacle.problem)
        doctor_report(doctor, "passthrough", host->virtualization.present ? OUTCOME_WARN : OUTCOME_FAIL,
                      obstacle.remedy, "%s", obstacle.problem);
    else if (host->l1_variant == VARIANT_ES)
        doctor_pass(doctor, "passthrough", "offered, with a pool of %" PRIu64 " VMSAs",
                    host->passthrough.vmsa_pool);
    else if (host->l1_variant == VARIANT_SNP)
        doctor_pass(doctor, "passthrough", "offered, with %" PRIu64 " MiB of address windows",
                    range_set_size(&host->passthrough.windows));
    else
        doctor_pass(doctor, "passthrough", "offered");
}

/* Several checks that only warn can together rule out every variant. */
static void check_offer(Doctor *doctor) {
    const HostFacts *host = &doctor->probe.facts;
    uint64_t memory = MAX_OF(host->virtualization.present ? host->virtualization.memory_mib : 0,
                             host->passthrough.memory_mib);

    if (!host->virtualization.present && !host->passthrough.present)
        doctor_fail(doctor, "guests", "fix what the checks above found",
                    "no variant is offered, so no guest can be encrypted here");
    else if (memory == AMOUNT_UNKNOWN)
        doctor_fail(doctor, "guests", "mount /proc", "the size of memory is not known");
    else if (memory == 0)
        doctor_fail(doctor, "guests", "lower host_reserve_mib in the settings",
                    "no memory is left for guests");
    else if (host->passthrough.present)
        doctor_pass(doctor, "guests", "%s offered with %s",
                    host->virtualization.present ? "virtualization and passthrough are" : "passthrough is",
                    variant_names[host->l1_variant]);
    else
        pass_with_variants(doctor, "guests", "virtualization is offered with", host->virtualization.variants);
}

/* Few guests need these, so a host without them is not unhealthy. */
static void check_cpu_features(Doctor *doctor) {
    for (CpuFeature feature = 0; feature < _CPU_FEATURE_MAX; feature++) {
        ShortText lack = cpu_feature_lack(&doctor->probe.facts.cpu_features, feature);

        doctor_report(doctor, cpu_feature_names[feature], *lack.text ? OUTCOME_SKIP : OUTCOME_PASS, NULL,
                      "%s%s", *lack.text ? "not offered: " : "the kernel, QEMU and libvirt offer it",
                      lack.text);
    }
}

void doctor_check_platform(Doctor *doctor) {
    const Backend *backend = doctor->probe.facts.backend;

    check_cpu(doctor);
    check_stack(doctor);
    check_asids(doctor);
    if (!report_obstacles(doctor, "kvm_amd", REQUIREMENT_KVM_AMD))
        pass_with_variants(doctor, "kvm_amd", "the module runs", doctor->probe.readings.kvm.variants);
    check_device(doctor, "kvm-device", "/dev/kvm", "turn SVM on in the BIOS, and run 'modprobe kvm_amd'");
    check_sev_device(doctor);
    if (backend->memory_device)
        check_device(doctor, "shared-device", backend->memory_device, backend->memory_device_remedy);
    check_firmware_version(doctor);
    check_offline_cpus(doctor);
    check_libvirt(doctor);
    check_qemu(doctor);
    if (backend->passthrough)
        check_passthrough(doctor);
    check_offer(doctor);
    check_cpu_features(doctor);
}
