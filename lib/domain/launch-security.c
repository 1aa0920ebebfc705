/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/launch-security.h"

#include "lib/base/blob.h"
#include "lib/domain/size.h"

/* The sizes are those of AMD's structures. QEMU takes an idAuth that ends after the ID key. */
const LaunchBlob launch_blobs[] = {
    {"dhCert", NULL, 2084, 2084, "session"},
    {"session", NULL, 128, 128, "dhCert"},
    {"guestVisibleWorkarounds", "guest-visible-workarounds", 16, 16, NULL},
    {"idBlock", "id-block", ID_BLOCK_SIZE, ID_BLOCK_SIZE, "idAuth"},
    {"idAuth", "id-auth", 1604, LAUNCH_BLOB_SIZE_MAX, "idBlock"},
    {"hostData", "host-data", 32, 32, NULL},
};

const LaunchBlob *launch_blob_of(const xmlNode *field) {
    FOREACH_LAUNCH_BLOB (blob)
        if (streq(xml_name(field), blob->element) &&
            streq(xml_namespace(field), xml_namespace(field->parent)))
            return blob;
    return NULL;
}

size_t launch_blob_size(xmlNode *field) {
    _cleanup_free_ char *text = text_without(xml_text(field), WHITESPACE);

    if (!text || xmlFirstElementChild(field))
        return SIZE_MAX;

    size_t digits = strspn(text, BASE64_DIGITS), padding = strspn(text + digits, "=");
    return text[digits + padding] || padding > 2 || (digits + padding) % 4 != 0 ? SIZE_MAX : digits * 3 / 4;
}

xmlNode *launch_security_field(xmlNode *node, const char *name) {
    FOREACH_CHILD (field, node)
        if (streq(xml_name(field), name) && streq(xml_namespace(field), xml_namespace(node)))
            return field;
    return NULL;
}

static void find_fields(LaunchSecurity *security) {
    FOREACH_CHILD (child, security->node) {
        bool same_namespace = streq(xml_namespace(child), xml_namespace(security->node));
        const char *name = same_namespace ? xml_name(child) : "";
        xmlNode **field = streq(name, "policy")            ? &security->policy_node
                          : streq(name, "cbitpos")         ? &security->cbitpos_node
                          : streq(name, "reducedPhysBits") ? &security->reduced_bits_node
                                                           : NULL;

        if (field && *field)
            security->repeated_node = child;
        else if (field)
            *field = child;
        security->has_other_fields |= child != security->policy_node;
    }
    for (const xmlAttr *attribute = security->node->properties; attribute; attribute = attribute->next)
        if (!streq((const char *)attribute->name, "type") &&
            !(streq((const char *)attribute->name, "kernelHashes") && security->kernel_hashes))
            security->has_other_fields = true;
}

int launch_security_read(xmlNode *node, LaunchSecurity *ret, Error *error) {
    bool snp = xml_attribute_is(node, "type", "sev-snp");

    *ret = (LaunchSecurity){.node = node};
    if (!snp && !xml_attribute_is(node, "type", "sev"))
        return 0;

    ret->kernel_hashes = xml_attribute_is(node, "kernelHashes", "yes");
    find_fields(ret);
    /* virt-install writes none for SNP. For type='sev', it is the policy that tells the variant. */
    if (!ret->policy_node && !snp)
        return xml_complain(
            node, error,
            "<launchSecurity> has no <policy>; add one, or remove the element and let nsev write it");
    ret->has_other_fields |= !ret->policy_node;

    int result = 0;
    if (ret->policy_node)
        result =
            xml_read_number(ret->policy_node, NULL, 16, snp ? UINT64_MAX : UINT32_MAX, &ret->policy, error);
    else
        ret->policy = launch_security_default(VARIANT_SNP, false).policy;
    if (ret->cbitpos_node)
        keep_first(&result, xml_read_number(ret->cbitpos_node, NULL, 10, UINT32_MAX, &ret->cbitpos, error));
    if (ret->reduced_bits_node)
        keep_first(&result,
                   xml_read_number(ret->reduced_bits_node, NULL, 10, UINT32_MAX, &ret->reduced_bits, error));
    ret->variant = sev_policy_variant(snp, ret->policy);
    return result;
}

LaunchSecurity launch_security_default(Variant variant, bool kernel_hashes) {
    LaunchSecurity security = {.variant = variant, .kernel_hashes = kernel_hashes};

    if (variant == VARIANT_SNP)
        security.policy = SNP_POLICY_SMT | SNP_POLICY_RESERVED_ONE;
    else
        security.policy = SEV_POLICY_NO_DEBUG | SEV_POLICY_NO_KEY_SHARING | SEV_POLICY_NO_SEND |
                          (variant == VARIANT_ES ? SEV_POLICY_ES : 0);
    return security;
}

void launch_security_add_policy(xmlNode *node, const LaunchSecurity *security) {
    xml_add(node, node ? node->ns : NULL, "policy",
            short_text("0x%0*" PRIx64, security->variant == VARIANT_SNP ? 8 : 4, security->policy).text);
}

/* cbitpos and reducedPhysBits are left for libvirt to fill in, so that the XML suits any host. */
void launch_security_add(xmlNode *root, const LaunchSecurity *security) {
    xmlNode *node = xml_ensure(root, "launchSecurity", WORDS("devices"));

    xml_set_attribute(node, "type", security->variant == VARIANT_SNP ? "sev-snp" : "sev");
    if (security->kernel_hashes)
        xml_set_attribute(node, "kernelHashes", "yes");
    launch_security_add_policy(node, security);
}

ShortText launch_security_summary(const LaunchSecurity *security) {
    return short_text("%s policy=0x%" PRIx64 "%s", variant_names[security->variant], security->policy,
                      security->kernel_hashes ? " kernel-hashes" : "");
}
