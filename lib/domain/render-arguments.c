/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/render-arguments.h"

#include <inttypes.h>

#include "lib/domain/qemu-arguments.h"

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

void qemu_arguments_build(const Target *target, Choice choice, const Domain *domain, StringList *ret) {
    _cleanup_(string_list_done) StringList properties = {0};

    snp_properties_build(domain, &target->host, &properties);

    _cleanup_free_ char *joined = string_list_join(&properties, ","),
                        *ranges = qemu_ranges_path(&domain->uuid);
    GuestSpec guest = {
        .choice = choice,
        .memory_mib = domain->size.memory_mib,
        .has_launch_security = target_uses_launch_security(target, choice),
        .snp_properties = joined,
        .memory_device = target_backend(target)->memory_device,
        .has_address_width = xml_find(domain->root, "cpu/maxphysaddr"),
        .host_is_emulated = target->host.emulated,
        .is_l1 = domain->l1.node,
        .l1_passthrough = domain->l1.passthrough,
        .l1_asids = domain->l1.grant.asids,
        .l1_vmsas = l1_request_vmsa_pool(&domain->l1, choice.variant, domain->size.vcpus),
    };

    if ((ret->failed |= properties.failed || !joined || !ranges))
        return;
    target_hypervisor(target)->add_arguments(&guest, ret);
    /* The file has only the ranges, so that an empty one cannot mean an unencrypted guest. */
    if (choice_has_ranges(choice))
        string_list_add_option(ret, "-readconfig", "%s", ranges);
}
