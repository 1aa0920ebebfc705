/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/host/readings.h"

#include <fcntl.h>
#include <linux/psp-sev.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/base/bytes.h"
#include "lib/base/xml.h"
#include "lib/host/sysroot.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define CPUID_ENCRYPTION 0x8000001fU

#define MSR_SEV_STATUS 0xc0010131U
#define MSR_RMP_BASE 0xc0010132U
#define MSR_RMP_END 0xc0010133U
#define MSR_RMP_CONFIG 0xc0010136U
#define RMP_CONFIG_SEGMENTED 1U

/* After a header, the RMP has an entry of 16 bytes for each page of 4 KiB. */
#define RMP_HEADER_SIZE 16384
#define RMP_BYTES_PER_MIB 4096

#define KVM_PARAMETERS "/sys/module/kvm_amd/parameters/"

static CpuidLeaf ask_cpu(void) {
    CpuidLeaf leaf = {0};

#ifdef __x86_64__
    /* This leaves the registers alone on a CPU that lacks the leaf. */
    __get_cpuid(CPUID_ENCRYPTION, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
#endif
    return leaf;
}

static CpuReading decode_cpuid(CpuidLeaf leaf) {
    bool sev = leaf.eax & 1U << 1;
    /* A lowest SEV ASID above the highest is how a host gives them all to ES and SNP. */
    uint64_t es_snp = leaf.edx > 0 ? MIN_OF(leaf.edx - 1, leaf.ecx) : 0;

    return (CpuReading){
        .known = true,
        .leaf = leaf,
        .variants = {[VARIANT_SEV] = sev,
                     [VARIANT_ES] = sev && (leaf.eax & 1U << 3),
                     [VARIANT_SNP] = sev && (leaf.eax & 1U << 4)},
        .cbitpos = sev && (leaf.ebx & 0x3f) ? leaf.ebx & 0x3f : AMOUNT_UNKNOWN,
        .address_reduction = sev ? leaf.ebx >> 6 & 0x3f : AMOUNT_UNKNOWN,
        .asids = sev ? (AsidCounts){leaf.ecx - es_snp, es_snp} : (AsidCounts){0, 0},
    };
}

static CpuReading read_cpu(const char *root, const CpuidLeaf *cpuid) {
    if (cpuid || !root)
        return decode_cpuid(cpuid ? *cpuid : ask_cpu());
    return (CpuReading){
        .cbitpos = AMOUNT_UNKNOWN, .address_reduction = AMOUNT_UNKNOWN, .asids = ASID_COUNTS_UNKNOWN};
}

static AsidCounts read_cgroup_counts(const char *root, const char *path) {
    _cleanup_free_ char *text = sysroot_read(root, path);
    AsidCounts counts = {lines_number(text, "sev", 10), lines_number(text, "sev_es", 10)};

    /* The kernel leaves out a resource of which it has none. */
    if (lines_find(text, "sev_es") && !lines_find(text, "sev"))
        counts.sev = 0;
    if (lines_find(text, "sev") && !lines_find(text, "sev_es"))
        counts.es_snp = 0;
    return counts;
}

/* sysfs still shows a device to a service that has a /dev of its own. */
static bool has_device(const char *root, const char *node, const char *class) {
    return sysroot_has(root, node) || sysroot_has(root, class);
}

static KvmReading read_kvm(const char *root) {
    uint64_t hiding = sysroot_read_number(root, KVM_PARAMETERS "ciphertext_hiding_asids", 10);
    bool sev = sysroot_parameter_is_on(root, KVM_PARAMETERS "sev");

    return (KvmReading){
        .has_device = has_device(root, "/dev/kvm", "/sys/class/misc/kvm"),
        .loaded = sysroot_has(root, KVM_PARAMETERS),
        .variants = {[VARIANT_SEV] = sev,
                     [VARIANT_ES] = sev && sysroot_parameter_is_on(root, KVM_PARAMETERS "sev_es"),
                     [VARIANT_SNP] = sev && sysroot_parameter_is_on(root, KVM_PARAMETERS "sev_snp")},
        .passthrough = sysroot_parameter_is_on(root, KVM_PARAMETERS "sev_passthrough"),
        .has_nested_sev = sysroot_has(root, KVM_PARAMETERS "nested_sev"),
        .nested_sev = sysroot_parameter_is_on(root, KVM_PARAMETERS "nested_sev") &&
                      sysroot_parameter_is_on(root, KVM_PARAMETERS "nested"),
        .ciphertext_hiding_asids = hiding == AMOUNT_UNKNOWN ? 0 : MIN_OF(hiding, UINT32_MAX),
        .cgroup_capacity = read_cgroup_counts(root, "/sys/fs/cgroup/misc.capacity"),
        .cgroup_limit = read_cgroup_counts(root, "/sys/fs/cgroup/machine.slice/misc.max"),
    };
}

/* Under a sysroot, a text file stands in for a device and holds its answers. */
static char *read_recording(const char *root, const char *path) {
    struct stat status;

    if (stat(sysroot_path(root, path).text, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    return sysroot_read(root, path);
}

static void replay_status(const char *root, struct sev_user_data_status *ret, FirmwareReading *firmware) {
    _cleanup_free_ char *text = read_recording(root, "/dev/sev");
    uint64_t major = lines_number(text, "api_major", 10), minor = lines_number(text, "api_minor", 10);
    uint64_t build = lines_number(text, "build", 10), flags = lines_number(text, "flags", 16);

    if (!text)
        firmware->open_result = -ENOENT;
    else if (major > UINT8_MAX || minor > UINT8_MAX || build > UINT8_MAX || flags > UINT32_MAX)
        firmware->status_result = -EIO;
    else
        *ret = (struct sev_user_data_status){
            .api_major = major, .api_minor = minor, .build = build, .flags = flags};
}

/* The driver refuses every command that changes anything on a read-only descriptor. */
static bool ask_firmware(uint32_t command, void *ret, FirmwareReading *firmware) {
    _cleanup_close_ int fd = open("/dev/sev", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        firmware->open_result = -errno;
    else if (ioctl(fd, SEV_ISSUE_CMD, &(struct sev_issue_cmd){.cmd = command, .data = (uintptr_t)ret}) < 0)
        firmware->status_result = -errno;
    return firmware->open_result == 0 && firmware->status_result == 0;
}

static FirmwareReading read_firmware(const char *root) {
    FirmwareReading firmware = {.has_device = has_device(root, "/dev/sev", "/sys/class/misc/sev")};
    struct sev_user_data_status status = {0};

    if (root)
        replay_status(root, &status, &firmware);
    else
        ask_firmware(SEV_PLATFORM_STATUS, &status, &firmware);
    firmware.api_major = status.api_major;
    firmware.api_minor = status.api_minor;
    firmware.build = status.build;
    firmware.es_configured = status.flags & SEV_STATUS_FLAGS_CONFIG_ES;
    firmware.known = firmware.open_result == 0 && firmware.status_result == 0;
    return firmware;
}

/* Needs root and the msr module. */
static uint64_t read_msr(const char *root, uint32_t msr) {
    static const char path[] = "/dev/cpu/0/msr";
    uint64_t value;

    if (root) {
        _cleanup_free_ char *text = read_recording(root, path);
        return lines_number(text, short_text("0x%" PRIx32, msr).text, 16);
    }

    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && pread(fd, &value, sizeof(value), msr) == sizeof(value) ? value : AMOUNT_UNKNOWN;
}

static uint64_t read_rmp_coverage(const char *root) {
    uint64_t base = read_msr(root, MSR_RMP_BASE), end = read_msr(root, MSR_RMP_END);
    uint64_t config = read_msr(root, MSR_RMP_CONFIG);

    /* A segmented RMP lies elsewhere, and a hypervisor may leave the registers at zero. */
    if (config != AMOUNT_UNKNOWN && (config & RMP_CONFIG_SEGMENTED))
        return AMOUNT_UNKNOWN;
    if (end == AMOUNT_UNKNOWN || base == 0 || end <= base || end - base < RMP_HEADER_SIZE)
        return AMOUNT_UNKNOWN;
    return MIN_OF((end - base + 1 - RMP_HEADER_SIZE) / RMP_BYTES_PER_MIB, AMOUNT_MAX);
}

/* The lab's CPU, like QEMU's own models, has the emulator in its name. It sets no hypervisor flag. */
bool cpu_is_emulated(const char *sysroot) {
    _cleanup_free_ char *text = sysroot_read(sysroot, "/proc/cpuinfo");
    const char *name = lines_find(text, "model name");

    return name && memmem(name, strcspn(name, "\n"), "QEMU TCG", strlen("QEMU TCG"));
}

/* Linux's SNP_PLATFORM_STATUS, which its headers have only from 6.9. */
#define SNP_STATUS_COMMAND 9

typedef struct SnpStatus {
    uint8_t other_fields[16];
    uint8_t current_tcb[TCB_SIZE];
    uint8_t reported_tcb[TCB_SIZE];
} SnpStatus;

static bool replay_snp_status(const char *root, SnpStatus *ret) {
    _cleanup_free_ char *text = read_recording(root, "/dev/sev");
    uint64_t current = lines_number(text, "current_tcb", 16),
             reported = lines_number(text, "reported_tcb", 16);

    write_le(ret->current_tcb, TCB_SIZE, current);
    write_le(ret->reported_tcb, TCB_SIZE, reported);
    return current != AMOUNT_UNKNOWN && reported != AMOUNT_UNKNOWN;
}

/* The kernel also lists empty hot-plug slots as offline. Those come after the CPUs that are present. */
static bool has_offline_cpus(const char *root) {
    _cleanup_free_ char *offline = sysroot_read(root, "/sys/devices/system/cpu/offline"),
                        *present = sysroot_read(root, "/sys/devices/system/cpu/present");
    const char *last = present ? present + strlen(present) : NULL;

    while (last && last > present && !strchr(",-", last[-1]))
        last--;
    return offline && *offline >= '0' && *offline <= '9' &&
           (!last || strtoul(offline, NULL, 10) <= strtoul(last, NULL, 10));
}

/* Returns whether SNP gave its status. */
static bool read_tcb(const char *root, Product product, HostTcb *ret) {
    SnpStatus status = {0};

    if (!(root ? replay_snp_status(root, &status)
               : ask_firmware(SNP_STATUS_COMMAND, &status, &(FirmwareReading){0})))
        return false;
    *ret = (HostTcb){product_is_supported(product), tcb_decode(product, status.current_tcb),
                     tcb_decode(product, status.reported_tcb)};
    return true;
}

static uint64_t read_memory(const char *root, const char *key) {
    _cleanup_free_ char *text = sysroot_read(root, "/proc/meminfo");
    uint64_t kib = lines_number(text, key, 10);

    return kib == AMOUNT_UNKNOWN ? kib : MIN_OF(kib / 1024, AMOUNT_MAX);
}

void readings_take(const char *sysroot, const CpuidLeaf *cpuid, HostReadings *ret) {
    _cleanup_free_ char *cpuinfo = sysroot_read(sysroot, "/proc/cpuinfo");

    *ret = (HostReadings){
        .cpu = read_cpu(sysroot, cpuid),
        .kvm = read_kvm(sysroot),
        .firmware = read_firmware(sysroot),
        .nested = nested_read(sysroot),
        .hypervisor = lines_have_word(cpuinfo, "flags", "hypervisor"),
        .emulated = cpu_is_emulated(sysroot),
        .sev_status = AMOUNT_UNKNOWN,
        .snp_guest_driver = has_device(sysroot, "/dev/sev-guest", "/sys/class/misc/sev-guest") ||
                            sysroot_has(sysroot, "/sys/devices/system/cpu/sev/vmpl"),

        .memory_mib = read_memory(sysroot, "MemTotal"),
        .huge_pages_mib = read_memory(sysroot, "Hugetlb"),
        .rmp_covers_mib = AMOUNT_UNKNOWN,
    };

    /* No register is read on a CPU that does not have it. */
    if (ret->cpu.variants[VARIANT_SEV] || !ret->cpu.known) {
        ret->sev_status = sysroot_read_number(sysroot, "/sys/devices/system/cpu/sev/sev_status", 16);
        if (ret->sev_status == AMOUNT_UNKNOWN)
            ret->sev_status = read_msr(sysroot, MSR_SEV_STATUS);
    }
    if (ret->kvm.variants[VARIANT_SNP]) {
        if (!ret->nested.present)
            ret->rmp_covers_mib = read_rmp_coverage(sysroot);
        ret->product = product_from_cpuid((unsigned)lines_number(cpuinfo, "cpu family", 10),
                                          (unsigned)lines_number(cpuinfo, "model", 10));
        ret->snp_status_failed = !read_tcb(sysroot, ret->product, &ret->tcb) && ret->firmware.known;
        ret->cpus_offline = has_offline_cpus(sysroot);
    }
}

/* What libvirt's domain capabilities say of SEV. */

static uint64_t child_number(const xmlNode *parent, const char *name) {
    uint64_t number;

    return text_trimmed_to_uint64(xml_text(xml_find(parent, name)), 10, &number) ? number : AMOUNT_UNKNOWN;
}

/* libvirt subtracts without a sign, so an empty range can come out as some four billion. */
static uint64_t child_count(const xmlNode *parent, const char *name) {
    uint64_t count = child_number(parent, name);

    return count != AMOUNT_UNKNOWN && count > INT32_MAX ? 0 : count;
}

static void read_features(const xmlNode *features, LibvirtReading *libvirt) {
    xmlNode *sev = xml_find(features, "sev"), *types = xml_find(features, "launchSecurity");
    uint64_t cbitpos = child_number(sev, "cbitpos");

    libvirt->known = true;
    libvirt->sev = xml_attribute_is(sev, "supported", "yes");
    libvirt->cbitpos = cbitpos >= 1 && cbitpos <= 63 ? cbitpos : AMOUNT_UNKNOWN;
    libvirt->asids = (AsidCounts){child_count(sev, "maxGuests"), child_count(sev, "maxESGuests")};
    libvirt->lists_types = types != NULL;
    FOREACH_CHILD (value, xml_find(types, "enum"))
        libvirt->snp |= streq_ptr(xml_text(value), "sev-snp");
}

int readings_parse_domcaps(const char *xml, LibvirtReading *ret, Error *error) {
    _cleanup_(xmlFreeDocp) xmlDoc *doc = NULL;

    *ret = (LibvirtReading){.cbitpos = AMOUNT_UNKNOWN, .asids = ASID_COUNTS_UNKNOWN};
    int r = xml ? xml_parse("domain capabilities", xml, &doc, error) : 0;
    if (!doc)
        return r;

    xmlNode *root = xmlDocGetRootElement(doc);
    const char *machine = xml_text(xml_find(root, "machine"));
    if (machine && startswith(machine, "pc-"))
        version_parse(strrchr(machine, '-') + 1, &ret->machine_version);
    if (!xml_is(root, "domainCapabilities"))
        return xml_complain(root, error,
                            "expected <domainCapabilities>; give the output of 'virsh domcapabilities'");
    read_features(xml_find(root, "features"), ret);
    return 0;
}

static json_t *counts_to_json(AsidCounts counts) {
    return json_pack("{s:o, s:o}", "sev", amount_to_json(counts.sev), "es_snp",
                     amount_to_json(counts.es_snp));
}

/* clang-format off */
static json_t *cpu_to_json(const CpuReading *cpu) {
    return json_pack("{s:o, s:o, s:o, s:o, s:o}",
                     "registers", json_sprintf("%" PRIx32 ",%" PRIx32 ",%" PRIx32 ",%" PRIx32,
                                               cpu->leaf.eax, cpu->leaf.ebx, cpu->leaf.ecx, cpu->leaf.edx),
                     "variants", variants_to_json(cpu->variants),
                     "cbitpos", amount_to_json(cpu->cbitpos),
                     "address_reduction", amount_to_json(cpu->address_reduction),
                     "asids", counts_to_json(cpu->asids));
}

static json_t *kvm_to_json(const KvmReading *kvm) {
    return json_pack("{s:o, s:b, s:o, s:o, s:o}",
                     "variants", variants_to_json(kvm->variants),
                     "passthrough", kvm->passthrough,
                     "ciphertext_hiding_asids", amount_to_json(kvm->ciphertext_hiding_asids),
                     "cgroup_capacity", counts_to_json(kvm->cgroup_capacity),
                     "cgroup_limit", counts_to_json(kvm->cgroup_limit));
}

static json_t *firmware_to_json(const FirmwareReading *firmware) {
    return json_pack("{s:o, s:i, s:b}",
                     "api", json_sprintf("%u.%u", firmware->api_major, firmware->api_minor),
                     "build", (int)firmware->build,
                     "es_configured", firmware->es_configured);
}

static json_t *libvirt_to_json(const LibvirtReading *libvirt) {
    return json_pack("{s:b, s:o, s:o, s:o}",
                     "sev", libvirt->sev,
                     "snp", libvirt->lists_types ? json_boolean(libvirt->snp) : json_null(),
                     "cbitpos", amount_to_json(libvirt->cbitpos),
                     "asids", counts_to_json(libvirt->asids));
}

json_t *readings_to_json(const HostReadings *readings) {
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
                     "cpuid", readings->cpu.known ? cpu_to_json(&readings->cpu) : json_null(),
                     "kvm_amd", readings->kvm.loaded ? kvm_to_json(&readings->kvm) : json_null(),
                     "firmware", readings->firmware.known ? firmware_to_json(&readings->firmware) : json_null(),
                     "libvirt", readings->libvirt.known ? libvirt_to_json(&readings->libvirt) : json_null(),
                     "nested_sev", readings->nested.present ? nested_to_json(&readings->nested) : json_null(),
                     "memory_mib", amount_to_json(readings->memory_mib),
                     "rmp_covers_mib", amount_to_json(readings->rmp_covers_mib));
}
/* clang-format on */
