/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The fitness of the owner's <launchSecurity>. */

#include <inttypes.h>

#include "lib/domain/check.h"
#include "lib/domain/snp-properties.h"

bool domain_has_foreign_cbitpos(const Domain *domain, const Target *target) {
    return domain->owner_security.cbitpos_node && target->host.cbitpos != AMOUNT_UNKNOWN &&
           domain->owner_security.cbitpos != target->host.cbitpos;
}

void check_launch_security(Check *check) {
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
        check_report(check, security->reduced_bits == 0 || security->reduced_bits > 63, CHOICES_ALL,
                     security->reduced_bits_node,
                     "<reducedPhysBits> is %" PRIu64
                     ", but a guest loses 1 address bit whatever its host loses; remove it",
                     security->reduced_bits);
}

/* What a host adds to the rules when QEMU arguments have to set up SNP. */
void check_snp_arguments(Check *check) {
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
