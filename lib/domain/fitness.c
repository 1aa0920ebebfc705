/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/fitness.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/domain/metadata.h"
#include "lib/domain/qemu-arguments.h"
#include "lib/domain/render-l1.h"
#include "lib/domain/snp-properties.h"

#define OWN_KEY_ES_AND_SNP (CHOICES_VIRTUALIZATION & CHOICES_ES_AND_SNP)
#define OWN_KEY_SNP (CHOICES_VIRTUALIZATION & CHOICES_SNP)
#define SHARED_KEY_SEV (CHOICES_PASSTHROUGH & CHOICES_WITH_VARIANT(VARIANT_SEV))
#define SHARED_KEY_SNP (CHOICES_PASSTHROUGH & CHOICES_SNP)

#define PASSTHROUGH_MEMORY_MIN_MIB 16
/* A q35 machine with at least the first amount of RAM has the second below 4 GiB, and the rest above. */
#define Q35_SPLIT_FROM_MIB 2816
#define Q35_LOW_MIB 2048
/* With much more, QEMU moves that rest to 1 TiB, clear of AMD's HyperTransport range. */
#define Q35_UNMOVED_MAX_MIB (896 * UINT64_C(1024))

typedef struct Check {
    const Domain *domain;
    xmlNode *root;
    const Target *target;
    Findings *findings;
    const xmlNode *live_device; /* named in place of a line, as hot-plug moves lines */
} Check;

static char *device_location(const xmlNode *device) {
    const char *alias = xml_attribute(xml_find(device, "alias"), "name");

    return text_format("device %.80s", alias ? alias : "without an alias");
}

static _printf_(5, 6) void report(Check *check, bool fatal, ChoiceSet choices, const xmlNode *node,
                                  const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    _cleanup_free_ char *message = text_formatv(format, arguments);
    va_end(arguments);

    _cleanup_free_ char *location =
        check->live_device ? device_location(check->live_device) : xml_location(node);
    _cleanup_free_ char *text = message && location ? text_format("%s: %s", location, message) : NULL;
    if (text)
        findings_add(check->findings, choices, fatal, text);
    else
        check->findings->general.reasons.failed = true;
}

#define unfit(check, ...) report((check), true, __VA_ARGS__)
#define caution(check, ...) report((check), false, __VA_ARGS__)

static bool is_pc_machine(const char *machine) {
    if (machine[strspn(machine, "abcdefghijklmnopqrstuvwxyz0123456789.-_")] != '\0')
        return false;
    return streq(machine, "pc") || streq(machine, "q35") || startswith(machine, "pc-");
}

static void check_platform(Check *check) {
    xmlNode *type = xml_find(check->root, "os/type");
    const char *hypervisor = xml_attribute(check->root, "type"), *os_type = xml_text(type);
    const char *arch = xml_attribute(type, "arch"), *machine = xml_attribute(type, "machine");

    if (!streq_ptr(hypervisor, "kvm") && !streq_ptr(hypervisor, "qemu"))
        unfit(check, CHOICES_ALL, check->root,
              "<domain type='%.40s'> is not a QEMU guest; SEV needs type='kvm'",
              hypervisor ? hypervisor : "");
    if (!streq_ptr(os_type, "hvm"))
        unfit(check, CHOICES_ALL, type ? type : check->root,
              "SEV needs a fully virtualized guest; write <os><type>hvm</type></os>");
    if (arch && !streq(arch, "x86_64"))
        unfit(check, CHOICES_ALL, type, "<type arch='%.40s'> cannot use SEV, which needs arch='x86_64'",
              arch);
    else if (machine && !is_pc_machine(machine))
        unfit(check, CHOICES_ALL, type, "<type machine='%.40s'> cannot use SEV; use machine='q35' or 'pc'",
              machine);

    xmlNode *record = record_find(check->domain->guest_element);
    if (!check->target->rehearse && xml_attribute_is(record, "stack", REHEARSAL_STACK))
        unfit(check, CHOICES_ALL, record,
              "<nsev:rendered> shows that this XML was made for a rehearsal, without encryption; give the "
              "original XML instead");
}

static void check_second(Check *check, const xmlNode *second) {
    if (second)
        unfit(check, CHOICES_ALL, second, "libvirt would ignore this second <%s>; remove one",
              xml_name(second));
}

/* Rendering edits or removes the first of each, which would bring an unchecked second into effect. */
static void check_repeats(Check *check) {
    static const char *const paths[] = {
        "launchSecurity", "os", "os/loader", "os/firmware", "devices/emulator", "memoryBacking/locked"};

    for (size_t i = 0; i < ELEMENTSOF(paths); i++)
        check_second(check, xml_find_second(check->root, paths[i]));
    check_second(check, check->domain->owner_security.repeated_node);
}

/* Recorded arguments are not trusted either: rendering replaces them with those that it would write now. */
static void check_qemu_element(Check *check, xmlNode *node) {
    const char *value = xml_attribute(node, "value");

    if (qemu_element_is(node, "commandline") && node->parent == check->root)
        return;
    if (!qemu_element_is(node, "arg") || !value || node->parent == check->root)
        unfit(check, CHOICES_ALL, node,
              "<qemu:%.40s> could switch encryption off without libvirt knowing; remove it", xml_name(node));
    else if (!record_has_arguments(check->domain->guest_element, value))
        unfit(
            check, CHOICES_ALL, node,
            "<qemu:arg value='%.80s'> is not nsev's, and one extra argument can switch encryption off; remove it",
            value);
}

static void check_qemu(Check *check) {
    FOREACH_CHILD (top, check->root) {
        if (!startswith(xml_namespace(top), QEMU_NAMESPACE_FAMILY))
            continue;
        check_qemu_element(check, top);
        FOREACH_CHILD (child, qemu_element_is(top, "commandline") ? top : NULL)
            check_qemu_element(check, child);
    }

    xmlNode *emulator = xml_find(check->root, "devices/emulator");
    if (xml_text(emulator) && !target_trusts_emulator(check->target, xml_text(emulator)) &&
        !domain_rendered(check->domain, "emulator", emulator))
        unfit(
            check, CHOICES_ALL, emulator,
            "<emulator> \"%.200s\" is not the distribution's QEMU, and could leave encryption out; remove it, "
            "or list it under \"emulators\" in the settings",
            xml_text(emulator));
}

bool domain_has_foreign_cbitpos(const Domain *domain, const Target *target) {
    return domain->owner_security.cbitpos_node && target->host.cbitpos != AMOUNT_UNKNOWN &&
           domain->owner_security.cbitpos != target->host.cbitpos;
}

static void check_launch_security(Check *check) {
    const LaunchSecurity *security = &check->domain->owner_security;
    const uint64_t required = SNP_POLICY_SMT | SNP_POLICY_RESERVED_ONE;

    if (security->node && security->variant == VARIANT_NONE) {
        const char *type = xml_attribute(security->node, "type");

        unfit(check, CHOICES_ALL, security->node, "<launchSecurity type='%.40s'> is not SEV; remove it",
              type ? type : "");
    }

    if (security->variant == VARIANT_SNP && (security->policy & required) != required)
        unfit(check, CHOICES_SNP, security->policy_node,
              "<policy> 0x%" PRIx64
              " lacks bit 16 or 17, without which Linux starts no SNP guest; use 0x30000",
              security->policy);
    if (security->variant == VARIANT_SNP && (security->policy & SNP_POLICY_MIGRATION_AGENT))
        unfit(check, CHOICES_SNP, security->policy_node,
              "<policy> 0x%" PRIx64 " lets a migration agent take the guest's key; clear bit 18",
              security->policy);

    /* XML that comes without a request was written for some other host, and rendering drops its value. */
    if (check->domain->managed && domain_has_foreign_cbitpos(check->domain, check->target))
        unfit(check, CHOICES_ALL, security->cbitpos_node,
              "<cbitpos> is %" PRIu64 ", but this host's C-bit is %" PRIu64
              "; remove it, and libvirt fills it in",
              security->cbitpos, check->target->host.cbitpos);
    if (security->reduced_bits_node && security->reduced_bits != 1)
        report(check, security->reduced_bits == 0 || security->reduced_bits > 63, CHOICES_ALL,
               security->reduced_bits_node,
               "<reducedPhysBits> is %" PRIu64
               ", but a guest loses 1 address bit whatever its host loses; remove it",
               security->reduced_bits);
}

/* What a host adds to the rules when QEMU arguments have to set up SNP. */
static void check_snp_arguments(Check *check) {
    static const char *const own_backends[] = {"cpu/numa", "memoryBacking/hugepages",
                                               "memoryBacking/allocation"};
    const LaunchSecurity *security = &check->domain->owner_security;
    const HostFacts *host = &check->target->host;
    xmlNode *owner = security->variant == VARIANT_SNP ? security->node : NULL;

    if (host->cbitpos == AMOUNT_UNKNOWN && !security->cbitpos_node)
        unfit(check, OWN_KEY_SNP, check->root,
              "QEMU must be told the host's C-bit, which is not known; add \"cbitpos\" to the host facts");
    for (const xmlAttr *attribute = owner ? owner->properties : NULL; attribute; attribute = attribute->next)
        if (!snp_properties_carry_attribute(owner, attribute))
            unfit(
                check, OWN_KEY_SNP, owner,
                "<launchSecurity %.40s=...> cannot be passed to QEMU; keep only kernelHashes, authorKey and "
                "vcek, each 'yes' or 'no'",
                (const char *)attribute->name);
    FOREACH_CHILD (field, owner)
        if (!snp_properties_carry_field(security, field))
            unfit(
                check, OWN_KEY_SNP, field,
                "<%.40s> cannot be passed to QEMU; give each of SNP's fields once, in base64 and within its "
                "size, or remove it",
                xml_name(field));

    for (size_t i = 0; host->stack == STACK_KYUTECH && i < ELEMENTSOF(own_backends); i++) {
        xmlNode *node = xml_find(check->root, own_backends[i]);

        if (node)
            unfit(check, OWN_KEY_SNP, node,
                  "<%s> cannot apply, as this host gives a guest all its RAM from /dev/sev-shared; remove it",
                  xml_name(node));
    }
}

static void check_secure_boot(Check *check, xmlNode *loader) {
    xmlNode *smm = xml_find(check->root, "features/smm");

    if (xml_attribute_is(loader, "secure", "yes"))
        unfit(
            check, CHOICES_ES_AND_SNP, loader,
            "<loader secure='yes'> needs SMM, which ES and SNP guests lack; use firmware without Secure Boot");
    FOREACH_CHILD (feature, xml_find(check->root, "os/firmware"))
        if (xml_attribute_is(feature, "enabled", "yes"))
            unfit(
                check, CHOICES_ES_AND_SNP, feature,
                "<feature> asks for Secure Boot firmware, which needs SMM, and ES and SNP guests lack that; "
                "remove <firmware>");
    if (smm && !xml_attribute_is(smm, "state", "off"))
        unfit(check, CHOICES_ES_AND_SNP, smm, "<smm> does not work with encrypted registers; remove it");
}

static void check_firmware(Check *check) {
    xmlNode *os = xml_find(check->root, "os"), *loader = xml_find(os, "loader"),
            *nvram = xml_find(os, "nvram");

    if (domain_rendered(check->domain, "loader", loader) && !xml_attribute_is(loader, "secure", "yes"))
        loader = NULL;
    check_secure_boot(check, loader);

    if (xml_attribute_is(os, "firmware", "bios"))
        unfit(check, CHOICES_ALL, os,
              "<os firmware='bios'> cannot boot an encrypted guest; remove the attribute");
    else if (loader || nvram || xml_attribute(os, "firmware"))
        unfit(check, CHOICES_PASSTHROUGH, loader ? loader : os,
              "passthrough needs nsev's own firmware; remove <loader>, <nvram> and firmware='efi' from <os>");

    if (nvram)
        unfit(check, OWN_KEY_SNP, nvram,
              "<nvram> is a writable variable store, which an SNP guest cannot have; remove it");
    if (!xml_text(loader) || !xml_attribute_is(loader, "type", "pflash"))
        return;
    if (!check->target->settings.snp_firmware_in_flash)
        unfit(
            check, OWN_KEY_SNP, loader,
            "<loader type='pflash'> cannot boot an SNP guest here; remove it to get OVMF, or use type='rom'");
    else if (!xml_attribute_is(loader, "stateless", "yes"))
        unfit(check, OWN_KEY_SNP, loader,
              "<loader type='pflash'> gets a writable variable store, which an SNP guest cannot have; add "
              "stateless='yes'");
}

static void check_boot(Check *check) {
    const Domain *domain = check->domain;
    xmlNode *os = xml_find(check->root, "os");
    const char *attestation = request_get(&domain->request, REQUEST_ATTESTATION);

    if (!domain_boots_kernel(domain))
        unfit(check, CHOICES_PASSTHROUGH, os ? os : check->root,
              "passthrough boots a kernel directly, but <os> has no <kernel>; add one");
    if (domain->request.attestation == ATTESTATION_NONE)
        return;
    if (!domain_boots_kernel(domain))
        unfit(check, CHOICES_VIRTUALIZATION, os ? os : check->root,
              "attestation=\"%s\" needs a measured kernel, but <os> has no <kernel>; add one", attestation);
    if (xml_attribute_is(domain->owner_security.node, "kernelHashes", "no"))
        unfit(
            check, CHOICES_VIRTUALIZATION, domain->owner_security.node,
            "attestation=\"%s\" needs a measured kernel, but <launchSecurity> has kernelHashes='no'; remove that",
            attestation);
}

static void check_memory(Check *check) {
    const DomainSize *size = &check->domain->size;
    uint64_t needed_kib = size->memory_kib + LOCKED_HEADROOM_MIB * UINT64_C(1024);

    if (size->hard_limit_kib > 0 && size->hard_limit_kib < needed_kib)
        unfit(check, CHOICES_VIRTUALIZATION, xml_find(check->root, "memtune/hard_limit"),
              "<hard_limit> is %" PRIu64 " KiB, but encrypted memory cannot be swapped; raise it to %" PRIu64
              " KiB (RAM plus %d MiB), or remove it",
              size->hard_limit_kib, needed_kib, LOCKED_HEADROOM_MIB);
    if (size->memory_hotplug)
        unfit(
            check, CHOICES_ES_AND_SNP, size->memory_hotplug,
            "<%s> allows memory hot-plug, which ES and SNP guests lack; remove <maxMemory> and any memory devices",
            xml_name(size->memory_hotplug));
    if (size->vcpu_hotplug)
        unfit(
            check, CHOICES_ES_AND_SNP, size->vcpu_hotplug,
            "<vcpu> allows vCPU hot-plug, but ES and SNP encrypt every vCPU at launch; remove current= and <vcpus>");
    if (size->huge_pages || check->domain->l1.grant.huge_pages)
        caution(
            check, OWN_KEY_SNP, size->huge_pages ? size->huge_pages : check->domain->l1.node,
            "<hugepages> backs only an SNP guest's shared memory, so the host pays for its RAM twice; consider "
            "removing it");
}

/* libvirt backs RAM with a file for any access mode, even a private one. */
static bool makes_file_backing(const xmlNode *node) {
    if (xml_is(node, "source"))
        return xml_attribute(node, "type") && !xml_attribute_is(node, "type", "anonymous");
    return xml_is(node, "hugepages") || (xml_is(node, "access") && xml_attribute(node, "mode"));
}

/* In an encrypted L1, QEMU swaps these guests' RAM for memory from KVM, which no other process can map. */
static void check_nested_memory(Check *check) {
    const ChoiceSet choices = CHOICES_VIRTUALIZATION | SHARED_KEY_SNP;

    FOREACH_CHILD (node, xml_find(check->root, "memoryBacking"))
        if (makes_file_backing(node))
            unfit(
                check, choices, node,
                "<%s> backs RAM with a file, but in an encrypted L1 this guest's RAM comes from KVM; remove it",
                xml_name(node));
    FOREACH_CHILD (cell, xml_find(check->root, "cpu/numa"))
        if (xml_attribute(cell, "memAccess"))
            unfit(
                check, choices, cell,
                "<cell memAccess=...> backs RAM with a file, but in an encrypted L1 this guest's RAM comes from "
                "KVM; remove the attribute");
}

static void check_passthrough(Check *check) {
    const DomainSize *size = &check->domain->size;
    xmlNode *memory = xml_find(check->root, "memory"), *smm = xml_find(check->root, "features/smm");
    xmlNode *numa = xml_find(check->root, "cpu/numa"), *genid = xml_find(check->root, "genid");
    xmlNode *smbios = xml_find(check->root, "os/smbios");

    /* ES and SNP lack these two under either mechanism. */
    if (size->vcpu_hotplug)
        unfit(check, SHARED_KEY_SEV, size->vcpu_hotplug,
              "<vcpu> allows vCPU hot-plug, but a passthrough guest needs every vCPU from the start; remove "
              "current= and <vcpus>");
    if (smm && !xml_attribute_is(smm, "state", "off"))
        unfit(check, SHARED_KEY_SEV, smm, "<smm> needs firmware that a passthrough guest lacks; remove it");

    if (size->memory_mib < PASSTHROUGH_MEMORY_MIN_MIB)
        unfit(check, CHOICES_PASSTHROUGH, memory ? memory : check->root,
              "<memory> is too small for passthrough's firmware; give at least %d MiB",
              PASSTHROUGH_MEMORY_MIN_MIB);
    if (size->memory_mib % GRANULE_MIN_MIB != 0)
        unfit(check, SHARED_KEY_SNP, memory ? memory : check->root,
              "<memory> is %" PRIu64
              " MiB, but an SNP passthrough guest has whole pages of %d MiB; give %" PRIu64 " MiB",
              size->memory_mib, GRANULE_MIN_MIB, size->memory_mib + 1);
    if (xml_find(numa, "cell"))
        unfit(
            check, SHARED_KEY_SNP, numa,
            "<numa> cannot apply, as an SNP passthrough guest's RAM lies at the addresses that nsevd gives it; "
            "remove it");
    if (genid)
        unfit(check, SHARED_KEY_SNP, genid,
              "<genid> needs memory below 4 GiB, which an SNP passthrough guest lacks; remove it");
    if (smbios && !xml_attribute_is(smbios, "mode", "emulate"))
        caution(
            check, CHOICES_PASSTHROUGH, smbios,
            "<smbios> has no effect, as a passthrough guest has no SMBIOS tables; pass such values in <cmdline>");
}

static bool reserves_own_windows(Check *check) {
    _cleanup_free_ char *line = l1_command_line(check->domain, &(L1Request){0});

    return line && strstr(line, L1_WINDOW_PARAMETER "=");
}

static void check_windows(Check *check) {
    const L1Request *l1 = &check->domain->l1;
    const char *machine = xml_attribute(xml_find(check->root, "os/type"), "machine");
    uint64_t memory_mib = check->domain->size.memory_mib, end_mib = 0;
    _cleanup_free_ char *words = l1_request_kernel_words(l1);

    for (size_t i = 0; i < l1->windows.count; i++)
        end_mib = MAX_OF(end_mib, range_end(l1->windows.items[i]));
    uint64_t needed_mib = MAX_OF(end_mib - LOW_MEMORY_MIB + Q35_LOW_MIB, Q35_SPLIT_FROM_MIB);

    unfit(check, CHOICES_ALL & ~CHOICES_SNP, l1->node, "only an SNP L1 has windows; remove <nsev:window>");
    if (!machine || !strstr(machine, "q35") || memory_mib > Q35_UNMOVED_MAX_MIB)
        unfit(
            check, CHOICES_SNP, l1->node,
            "nsev knows where RAM lies only with machine='q35' and up to 896 GiB; use that, or reserve the windows "
            "on L1's own command line");
    else if (memory_mib < needed_mib)
        unfit(check, CHOICES_SNP, l1->node,
              "the windows must lie in L1's RAM, of which 2 GiB are below them; give it %" PRIu64
              " MiB or more",
              needed_mib);
    if (reserves_own_windows(check))
        unfit(check, CHOICES_SNP, xml_find(check->root, "os/cmdline"),
              "<cmdline> has an " L1_WINDOW_PARAMETER " of its own; remove that, or each <nsev:window>");
    if (!domain_boots_kernel(check->domain))
        caution(check, CHOICES_SNP, l1->node,
                "L1 boots from its disk, so put this on its kernel's command line: %s",
                words ? words : L1_WINDOW_PARAMETER);
}

/* The domain's own <cpu> overrules what rendering adds. */
static void check_l1_cpu(Check *check) {
    FOREACH_CHILD (feature, xml_find(check->root, "cpu"))
        for (const char *const *name = l1_cpu_features; *name; name++)
            if (xml_is(feature, "feature") && xml_attribute_is(feature, "name", *name) &&
                cpu_feature_is_off(feature))
                unfit(check, CHOICES_ALL, feature, "<feature> turns %s off, which an L1 needs; remove it",
                      *name);
}

static void check_l1(Check *check) {
    const L1Request *l1 = &check->domain->l1;

    check_l1_cpu(check);
    if (l1->vmsas > 0)
        unfit(check, CHOICES_ALL & ~CHOICES_WITH_VARIANT(VARIANT_ES), l1->node,
              "only an SEV-ES L1 has a pool of VMSAs; remove vmsas");
    if (l1->windows.count > 0)
        check_windows(check);
    else if (l1->passthrough && !reserves_own_windows(check))
        caution(
            check, CHOICES_SNP, l1->node,
            "an SNP L1 needs windows for passthrough; add <nsev:window size-mib=\"...\"/>, or passthrough=\"no\"");
}

/* The host maps all of a guest's memory for these, through VFIO or vDPA. */
static bool is_assigned_device(const xmlNode *device) {
    if (xml_is(device, "hostdev"))
        return xml_attribute_is(device, "type", "pci") || xml_attribute_is(device, "type", "mdev");
    if (xml_is(device, "interface"))
        return xml_attribute_is(device, "type", "hostdev") || xml_attribute_is(device, "type", "vdpa");
    return xml_is(device, "disk") &&
           (xml_attribute_is(device, "type", "nvme") || xml_attribute_is(device, "type", "vhostvdpa"));
}

static bool maps_host_file(const xmlNode *device) {
    if (xml_is(device, "shmem"))
        return true;
    return xml_is(device, "memory") && (xml_attribute(device, "access") || xml_find(device, "source/path"));
}

static bool has_frame_buffer(const xmlNode *video) {
    const xmlNode *model = xml_find(video, "model");

    return !xml_attribute_is(model, "type", "none") && !xml_attribute_is(model, "type", "virtio");
}

static bool has_only_32_bit_dma(const xmlNode *device) {
    static const char *const network_cards[] = {"rtl8139", "pcnet", "e1000", NULL};
    const char *card = xml_attribute(xml_find(device, "model"), "type"),
               *model = xml_attribute(device, "model");

    if (xml_is(device, "interface"))
        return !card || word_lookup(network_cards, card) >= 0;
    if (xml_is(device, "controller"))
        return model && (strstr(model, "uhci") || strstr(model, "ohci") || strstr(model, "ehci"));
    return xml_is(device, "disk") && xml_attribute_is(xml_find(device, "target"), "bus", "ide");
}

/*
 * Linux maps a device's RAM without the C-bit, so a passthrough guest and QEMU would not agree on its
 * contents. A TPM's buffers are smaller than a page, and so are emulated as its registers are.
 */
static void check_passthrough_device(Check *check, xmlNode *device) {
    if (xml_is(device, "shmem"))
        unfit(check, CHOICES_PASSTHROUGH, device,
              "<shmem> is memory on a device, which a passthrough guest cannot share with L1; remove it");
    if ((xml_is(device, "video") && has_frame_buffer(device)) ||
        (xml_is(device, "graphics") && !xml_find(check->root, "devices/video")))
        unfit(check, CHOICES_PASSTHROUGH, device,
              "<%s> gives the guest a frame buffer, which a passthrough guest cannot share with L1; use "
              "<video><model type='virtio'/></video>, or type='none'",
              xml_name(device));
    if (has_only_32_bit_dma(device))
        caution(
            check, SHARED_KEY_SNP, device,
            "<%s> is a device that needs memory below 4 GiB, which an SNP passthrough guest lacks; use virtio, "
            "or qemu-xhci for USB",
            xml_name(device));
}

static void check_device(Check *check, xmlNode *device) {
    const HostFacts *host = &check->target->host;
    xmlNode *driver = xml_find(device, "driver");
    const char *name = xml_name(device);

    if (xml_is(device, "memballoon")) /* rendering removes it */
        return;
    if (xml_attribute_is(driver, "iommu", "off"))
        unfit(
            check, CHOICES_VIRTUALIZATION, driver,
            "<driver iommu='off'> leaves this <%.40s> unable to reach encrypted memory; remove the attribute",
            name);
    if (xml_attribute_is(device, "model", "virtio-transitional") ||
        xml_attribute_is(xml_find(device, "model"), "type", "virtio-transitional"))
        unfit(
            check, CHOICES_ALL, device,
            "<%.40s> is virtio-transitional, which QEMU refuses in an encrypted guest; use virtio-non-transitional",
            name);

    if (host->stack == STACK_NSEV && maps_host_file(device))
        unfit(check, CHOICES_VIRTUALIZATION, device,
              "<%s> maps a file, but in an encrypted L1 all of this guest's memory comes from KVM; remove it",
              name);

    check_passthrough_device(check, device);

    if (is_assigned_device(device) && host->l1_variant != VARIANT_NONE)
        unfit(check, CHOICES_ALL, device,
              "<%s> assigns a host device, which an encrypted L1 cannot do; remove it", name);
    else if (is_assigned_device(device))
        unfit(check, CHOICES_SNP, device,
              "<%s> assigns a host device, which QEMU 10.0 refuses for an SNP guest; remove it", name);
}

static void check_devices(Check *check) {
    xmlNode *vmcoreinfo = xml_find(check->root, "features/vmcoreinfo");

    if (vmcoreinfo && !xml_attribute_is(vmcoreinfo, "state", "off"))
        unfit(check, CHOICES_VIRTUALIZATION, vmcoreinfo,
              "<vmcoreinfo> crashes the kernel of an encrypted guest through its DMA; remove it");
    FOREACH_CHILD (devices, check->root)
        FOREACH_CHILD (device, xml_is(devices, "devices") ? devices : NULL)
            check_device(check, device);
}

int domain_check_fitness(const Domain *domain, const Target *target, Findings *ret) {
    Check check = {.domain = domain, .root = domain->root, .target = target, .findings = ret};

    check_platform(&check);
    check_repeats(&check);
    check_boot(&check);
    check_firmware(&check);
    check_memory(&check);
    if (target->host.stack == STACK_NSEV)
        check_nested_memory(&check);
    check_passthrough(&check);
    if (domain->l1.node)
        check_l1(&check);
    check_devices(&check);
    check_launch_security(&check);
    if (host_needs_snp_arguments(&target->host))
        check_snp_arguments(&check);
    check_qemu(&check);
    return findings_failed(ret) ? -ENOMEM : 0;
}

int domain_check_live_devices(const Domain *domain, const Target *target, Choice choice,
                              StringList *ret_problems) {
    _cleanup_(findings_done) Findings findings = {0};
    Check check = {.domain = domain, .root = domain->root, .target = target, .findings = &findings};

    if (choice_to_set(choice) == 0)
        return 0;
    FOREACH_CHILD (device, xml_find(domain->root, "devices")) {
        check.live_device = device;
        check_device(&check, device);
        if (xml_is(device, "memory"))
            unfit(&check, CHOICES_ES_AND_SNP, device,
                  "<memory> is a hot-plugged module, which ES and SNP guests cannot use; remove it");
    }
    string_list_extend(ret_problems, findings_problems(&findings, choice));
    return findings_failed(&findings) || ret_problems->failed ? -ENOMEM : 0;
}
