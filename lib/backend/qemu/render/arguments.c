/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/render/arguments.h"

#include "lib/base/paths.h"

#define MEMORY_ID "nsev-ram"

const char *const l1_cpu_features[] = {"svm", "npt", "nrip-save", "flushbyasid", "lbrv", NULL};

bool snp_properties_carry_attribute(const xmlNode *owner, const xmlAttr *attribute) {
    const char *name = (const char *)attribute->name;

    return !attribute->ns &&
           (streq(name, "type") || (words_contain(WORDS("kernelHashes", "authorKey", "vcek"), name) &&
                                    words_contain(WORDS("yes", "no"), xml_attribute(owner, name))));
}

bool snp_properties_carry_field(const LaunchSecurity *owner, xmlNode *field) {
    return launch_blob_of(field) || field == owner->policy_node || field == owner->cbitpos_node ||
           field == owner->reduced_bits_node;
}

/* No value holds a comma or a space, so none can smuggle in another property. */
static void snp_properties_build(const Domain *domain, const HostFacts *host, StringList *ret) {
    LaunchSecurity security = domain->owner_security;

    if (security.variant != VARIANT_SNP)
        security = launch_security_default(VARIANT_SNP, false);

    string_list_addf(ret, "policy=0x%" PRIx64, security.policy);
    string_list_addf(ret, "cbitpos=%" PRIu64,
                     host->cbitpos == AMOUNT_UNKNOWN ? security.cbitpos : host->cbitpos);
    string_list_addf(ret, "reduced-phys-bits=%" PRIu64,
                     security.reduced_bits_node ? security.reduced_bits : 1);
    if (domain_measures_kernel(domain) || security.kernel_hashes)
        string_list_add(ret, "kernel-hashes=on");
    if (xml_attribute_is(security.node, "authorKey", "yes"))
        string_list_add(ret, "author-key-enabled=on");
    if (xml_attribute_is(security.node, "vcek", "no"))
        string_list_add(ret, "vcek-disabled=on");
    FOREACH_LAUNCH_BLOB (blob) {
        xmlNode *field = launch_security_field(security.node, blob->element);

        if (!field || !blob->property || launch_blob_size(field) > LAUNCH_BLOB_SIZE_MAX)
            continue;

        _cleanup_free_ char *digits = text_without(xml_text(field), WHITESPACE);
        ret->failed |= !digits;
        if (!isempty(digits))
            string_list_addf(ret, "%s=%s", blob->property, digits);
    }
}

/*
 * The guest's RAM may lie at any address of L1's, and a named CPU model has only 40 address bits. libvirt 9.0
 * does not allow <maxphysaddr mode='passthrough'> with such a model.
 */
static void add_address_width(const Domain *domain, StringList *arguments) {
    if (!xml_find(domain->root, "cpu/maxphysaddr"))
        string_list_add_option(arguments, "-global", "x86_64-cpu.host-phys-bits=on");
}

static void add_l1(const Target *target, Choice choice, const Domain *domain, StringList *arguments) {
    uint64_t vmsas = l1_request_vmsa_pool(&domain->l1, choice.variant, domain->size.vcpus);

    string_list_add_option(arguments, "-object",
                           QEMU_L1_OBJECT "id=" QEMU_L1_OBJECT_ID ",asids=%" PRIu64 ",passthrough=%s%s",
                           domain->l1.grant.asids, domain->l1.passthrough ? "on" : "off",
                           vmsas > 0 ? short_text(",vmsas=%" PRIu64, vmsas).text : "");
    for (const char *const *feature = l1_cpu_features; *feature; feature++)
        string_list_add_option(arguments, "-global", "x86_64-cpu.%s=on", *feature);
    add_address_width(domain, arguments);
    /* L1 tells from its CPU's name that it is emulated, and a named model would hide that. */
    if (target->host.emulated)
        string_list_add_option(arguments, "-global", "x86_64-cpu.model-id=AMD EPYC (emulated by QEMU TCG)");
}

static void add_snp_object(const Target *target, const Domain *domain, StringList *arguments) {
    _cleanup_(string_list_done) StringList properties = {0};

    snp_properties_build(domain, &target->host, &properties);
    if (target->host.backend->memory_device)
        string_list_addf(&properties, "mem-path=%s", target->host.backend->memory_device);

    _cleanup_free_ char *joined = string_list_join(&properties, ",");
    if (!(arguments->failed |= properties.failed || !joined))
        string_list_add_option(arguments, "-object", "sev-snp-guest,id=" QEMU_PROTECTION_OBJECT_ID ",%s",
                               joined);
}

void kvm_add_arguments(const Target *target, Choice choice, const Domain *domain, StringList *arguments) {
    const char *device = target->host.backend->memory_device;

    if (domain->l1.node)
        add_l1(target, choice, domain, arguments);
    if (target_uses_launch_security(target, choice))
        return;

    if (choice.mechanism == MECHANISM_PASSTHROUGH)
        string_list_add_option(arguments, "-object", QEMU_PASSTHROUGH_OBJECT "%s",
                               variant_names[choice.variant]);
    else
        add_snp_object(target, domain, arguments);
    string_list_add_option(arguments, "-machine", "confidential-guest-support=" QEMU_PROTECTION_OBJECT_ID);
    /* The last -machine wins, so libvirt's own memory backend goes unused. */
    if (device) {
        string_list_add_option(arguments, "-object",
                               "memory-backend-file,id=" MEMORY_ID ",size=%" PRIu64
                               "M,mem-path=%s,share=on,prealloc=off",
                               domain->size.memory_mib, device);
        string_list_add_option(arguments, "-machine", "memory-backend=" MEMORY_ID);
    }
    if (choice_has_ranges(choice))
        add_address_width(domain, arguments);
}

void qemu_arguments_build(const Target *target, Choice choice, const Domain *domain, StringList *ret) {
    target_qemu(target)->add_arguments(target, choice, domain, ret);
    /* The file has only the ranges, so that an empty one cannot mean an unencrypted guest. */
    if (choice_has_ranges(choice))
        string_list_add_option(ret, "-readconfig", NSEV_GUEST_RUNTIME_DIR "/%s.cfg", domain->uuid.text);
}
