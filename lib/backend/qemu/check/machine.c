/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks a domain's memory, CPUs and board. */

#include "lib/backend/qemu/check/check.h"

#define PASSTHROUGH_MEMORY_MIN_MIB 16
/* What a guest with its own key needs beyond its RAM, in a limit on locked memory. */
#define LOCKED_HEADROOM_MIB 256

/* How libvirt's names begin for the CPU models without RDRAND. Rendering adds it to the default model. */
static const char *const models_without_rdrand[] = {
    "486",    "pentium", "athlon", "phenom", "Opteron_G", "qemu32",  "qemu64-",  "kvm32",       "kvm64",
    "cpu64-", "core",    "n270",   "Conroe", "Penryn",    "Nehalem", "Westmere", "SandyBridge", NULL};

void check_cpu(Compat *check) {
    xmlNode *cpu = xml_find(check->root, "cpu"), *model = xml_find(cpu, "model");
    bool named = false;

    FOREACH_CPU_FEATURE (feature, check->domain, "rdrand") {
        named = true;
        if (cpu_feature_is_off(feature))
            reject(check, CHOICES_ES_AND_SNP, feature,
                   "<feature> turns rdrand off, without which Linux panics under ES and SNP; remove it");
    }
    if (!named && (!xml_attribute(cpu, "mode") || xml_attribute_is(cpu, "mode", "custom")) &&
        words_start(models_without_rdrand, xml_text(model)))
        reject(
            check, CHOICES_ES_AND_SNP, model,
            "<model> %.40s lacks RDRAND, without which Linux panics under ES and SNP; name an EPYC, or add "
            "<feature policy='require' name='rdrand'/>",
            xml_text(model));
}

/* libvirt backs RAM with a file for any access mode, even a private one. */
static bool makes_file_backing(const xmlNode *node) {
    if (xml_is(node, "source"))
        return xml_attribute(node, "type") && !xml_attribute_is(node, "type", "anonymous");
    return xml_is(node, "hugepages") || (xml_is(node, "access") && xml_attribute(node, "mode"));
}

/* In an encrypted L1, QEMU swaps these guests' RAM for memory from KVM, which no other process can map. */
static void check_nested_memory(Compat *check) {
    const ChoiceSet choices = CHOICES_VIRTUALIZATION | SHARED_KEY_SNP;

    FOREACH_CHILD (node, xml_find(check->root, "memoryBacking"))
        if (makes_file_backing(node))
            reject(
                check, choices, node,
                "<%s> backs RAM with a file, but in an encrypted L1 this guest's RAM comes from KVM; remove it",
                xml_name(node));
    FOREACH_CHILD (cell, xml_find(check->root, "cpu/numa"))
        if (xml_attribute(cell, "memAccess"))
            reject(
                check, choices, cell,
                "<cell memAccess=...> backs RAM with a file, but in an encrypted L1 this guest's RAM comes from "
                "KVM; remove the attribute");
}

void check_memory(Compat *check) {
    const DomainSize *size = &check->domain->size;
    const Backend *backend = check->target->host.backend;
    const xmlNode *populates = domain_populates_memory(check->domain), *lock = domain_own_lock(check->domain);
    bool huge_pages = check->domain->l1.grant.huge_pages || (populates && populates == size->huge_pages);
    uint64_t needed_kib = size->memory_kib + LOCKED_HEADROOM_MIB * UINT64_C(1024);

    if (size->hard_limit_kib > 0 && size->hard_limit_kib < needed_kib)
        reject(check, CHOICES_VIRTUALIZATION, xml_find(check->root, "memtune/hard_limit"),
               "<hard_limit> is %" PRIu64 " KiB, but encrypted memory cannot be swapped; raise it to %" PRIu64
               " KiB (RAM plus %d MiB), or remove it",
               size->hard_limit_kib, needed_kib, LOCKED_HEADROOM_MIB);
    if (size->memory_hotplug)
        reject(
            check, CHOICES_ES_AND_SNP, size->memory_hotplug,
            "<%s> allows memory hot-plug, which ES and SNP guests lack; remove <maxMemory> and any memory devices",
            xml_name(size->memory_hotplug));
    if (size->vcpu_hotplug)
        reject(
            check, CHOICES_ES_AND_SNP, size->vcpu_hotplug,
            "<vcpu> allows vCPU hot-plug, but ES and SNP encrypt every vCPU at launch; remove current= and <vcpus>");
    /* QEMU discards a page's shared side when the page becomes private, unless it is a huge page. */
    if (lock && !huge_pages && !backend->memory_device && !backend->memory_from_kvm)
        reject(
            check, OWN_KEY_SNP, lock,
            "<locked> keeps QEMU from freeing the pages that an SNP guest stops sharing, which halts the guest; "
            "remove it, as private memory is never swapped");
    else if ((populates || check->domain->l1.grant.huge_pages) && !backend->memory_device)
        caution(check, OWN_KEY_SNP, populates ? populates : check->domain->l1.node,
                "<%s> fills only an SNP guest's shared memory, so the host pays for its RAM twice, and it is "
                "charged twice; consider removing it",
                populates ? xml_name(populates) : "hugepages");
    if (backend->memory_from_kvm)
        check_nested_memory(check);
}

/* L1 writes a passthrough guest's memory out as plain text, to disks that are L0's. */
static void check_memory_stays_in_ram(Compat *check) {
    const ChoiceSet own_ram = CHOICES_PASSTHROUGH & ~SHARED_KEY_SNP;
    xmlNode *backing = xml_find(check->root, "memoryBacking"), *source = xml_find(backing, "source");
    xmlNode *memory = xml_find(check->root, "memory"), *file = NULL;
    xmlNode *on_crash = xml_find(check->root, "on_crash");

    if (xml_attribute_is(memory, "dumpCore", "on"))
        reject(
            check, CHOICES_PASSTHROUGH, memory,
            "<memory dumpCore='on'> would write a passthrough guest's RAM to a disk that L0 may read; remove "
            "the attribute");
    if (xml_text(on_crash) && startswith(xml_text(on_crash), "coredump"))
        reject(
            check, CHOICES_PASSTHROUGH, on_crash,
            "<on_crash> would write a passthrough guest's RAM to a disk that L0 may read; use preserve, and "
            "then 'virsh dump'");
    if (check->domain->size.hard_limit_kib > 0)
        reject(
            check, CHOICES_PASSTHROUGH, xml_find(check->root, "memtune/hard_limit"),
            "<hard_limit> also limits what QEMU may lock, and for passthrough it must keep all of its address "
            "space from being swapped; remove it");

    if (xml_attribute_is(source, "type", "memfd") || xml_find(backing, "hugepages"))
        return;
    FOREACH_CHILD (node, backing)
        if (makes_file_backing(node))
            file = node;
    FOREACH_CHILD (cell, xml_find(check->root, "cpu/numa"))
        if (xml_attribute(cell, "memAccess"))
            file = cell;
    if (file)
        reject(
            check, own_ram, file,
            "<%s> backs a passthrough guest's RAM with a file, on a disk that L0 may read; give <memoryBacking> "
            "<source type='memfd'/>",
            xml_name(file));
}

void check_passthrough(Compat *check) {
    const DomainSize *size = &check->domain->size;
    xmlNode *memory = xml_find(check->root, "memory"), *smm = xml_find(check->root, "features/smm");
    xmlNode *numa = xml_find(check->root, "cpu/numa"), *genid = xml_find(check->root, "genid");
    xmlNode *smbios = xml_find(check->root, "os/smbios");

    check_memory_stays_in_ram(check);

    /* ES and SNP lack these two under either mechanism. */
    if (size->vcpu_hotplug)
        reject(check, SHARED_KEY_SEV, size->vcpu_hotplug,
               "<vcpu> allows vCPU hot-plug, but a passthrough guest needs every vCPU from the start; remove "
               "current= and <vcpus>");
    if (smm && !xml_attribute_is(smm, "state", "off"))
        reject(check, SHARED_KEY_SEV, smm, "<smm> needs firmware that a passthrough guest lacks; remove it");

    if (size->memory_mib < PASSTHROUGH_MEMORY_MIN_MIB)
        reject(check, CHOICES_PASSTHROUGH, memory ? memory : check->root,
               "<memory> is too small for passthrough's firmware; give at least %d MiB",
               PASSTHROUGH_MEMORY_MIN_MIB);
    if (size->memory_mib % GRANULE_MIN_MIB != 0)
        reject(check, SHARED_KEY_SNP, memory ? memory : check->root,
               "<memory> is %" PRIu64
               " MiB, but an SNP passthrough guest has whole pages of %d MiB; give %" PRIu64 " MiB",
               size->memory_mib, GRANULE_MIN_MIB, size->memory_mib + 1);
    if (xml_find(numa, "cell"))
        reject(
            check, SHARED_KEY_SNP, numa,
            "<numa> cannot apply, as an SNP passthrough guest's RAM lies at the addresses that nsevd gives it; "
            "remove it");
    if (genid)
        reject(check, SHARED_KEY_SNP, genid,
               "<genid> needs memory below 4 GiB, which an SNP passthrough guest lacks; remove it");
    if (smbios && !xml_attribute_is(smbios, "mode", "emulate") &&
        !smbios_is_only_for_cloud_init(check->domain))
        caution(
            check, CHOICES_PASSTHROUGH, smbios,
            "<smbios> has no effect, as a passthrough guest has no SMBIOS tables; pass such values in <cmdline>");
}
