/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks the owner's <launchSecurity>. */

#include "lib/attest/digest.h"
#include "lib/backend/qemu/check/check.h"
#include "lib/backend/qemu/render/arguments.h"

static void check_snp_policy(Compat *check, uint64_t policy, const xmlNode *node) {
    const HostFacts *host = &check->target->host;
    const uint64_t defined = (SNP_POLICY_NO_PAGE_SWAP << 1) - 1, always = SNP_POLICY_SINGLE_SOCKET - 1;
    uint64_t allowed = host->kernel.snp_policy_allowed, required = host->kernel.snp_policy_required;
    uint64_t refused = policy & ~(allowed ? allowed : defined) & ~SNP_POLICY_MIGRATION_AGENT;
    uint64_t missing = ~policy & ((required ? required : SNP_POLICY_SMT) | SNP_POLICY_RESERVED_ONE);

    if (missing == SNP_POLICY_SMT)
        reject(check, CHOICES_VIRTUALIZATION, node,
               "<policy> 0x%" PRIx64
               " forbids SMT, which takes Linux 6.17 and a host with SMT off%s; set bit 16",
               policy, required ? "" : ", and the host facts do not show those");
    else if (missing)
        reject(check, CHOICES_VIRTUALIZATION, node,
               "<policy> 0x%" PRIx64 " lacks the bits 0x%" PRIx64
               ", without which this host starts no SNP guest; use 0x%" PRIx64,
               policy, missing, policy | missing);
    if (policy & SNP_POLICY_MIGRATION_AGENT)
        reject(check, CHOICES_VIRTUALIZATION, node,
               "<policy> 0x%" PRIx64 " lets a migration agent take the guest's key; clear bit 18", policy);

    if (refused)
        reject(check, CHOICES_VIRTUALIZATION, node,
               "<policy> 0x%" PRIx64 " has the bits 0x%" PRIx64
               ", which this host's kernel refuses; clear them, or use a host with a later one",
               policy, refused);
    else if ((policy & SNP_POLICY_CIPHERTEXT_HIDING) && host->virtualization.ciphertext_hiding_asids == 0)
        reject(check, CHOICES_VIRTUALIZATION, node,
               "<policy> 0x%" PRIx64
               " demands ciphertext hiding, which is off on this host; clear bit 24, or load "
               "kvm_amd with ciphertext_hiding_asids",
               policy);
    else if (!allowed && (policy & ~always))
        caution(check, CHOICES_VIRTUALIZATION, node,
                "<policy> 0x%" PRIx64
                " has bits from 20 up, which Linux 6.12 refuses, and the host facts do not "
                "say what this host takes",
                policy);
}

/* Checks an SNP guest's signed ID block. The firmware would refuse a wrong one with only a number. */

/* From AMD's SNP firmware ABI. */
#define ID_BLOCK_VERSION 0x50
#define ID_BLOCK_POLICY 0x58

/* Gives up on a measured kernel, since hashing it and its initrd would delay nsevd's hooks. */
static bool predict_digest(const Compat *check, Digest *ret) {
    _cleanup_(launch_plan_done) LaunchPlan plan = {0};
    _cleanup_(launch_image_done) LaunchImage image = {0};
    const xmlNode *loader = xml_find(check->root, "os/loader");
    _cleanup_close_ int fd = -1;
    uint64_t size;

    if (check->domain->files_off_limits || !target_encrypts(check->target) ||
        target_backend(check->target)->digest_unknown || xml_find(check->root, "os/nvram") ||
        xml_attribute_is(loader, "format", "qcow2") ||
        launch_plan_from_rendered(check->domain, VARIANT_SNP, &plan, NO_REASONS) != 0 || plan.kernel_hashes)
        return false;
    if ((!plan.firmware || domain_rendered(check->domain, "loader", loader)) &&
        launch_plan_set(&plan.firmware, check->target->settings.firmware) < 0)
        return false;
    return !domain_file_open(check->findings, plan.firmware, &fd, &size) &&
           launch_image_load(&plan, &image, NO_REASONS) == 0 &&
           launch_digest(&plan, &image, ret, NO_REASONS) == 0;
}

static void check_id_block(Compat *check, xmlNode *node) {
    const LaunchSecurity *security = &check->domain->owner_security;
    _cleanup_blob_ Blob block = {0};
    Digest digest;

    if (blob_from_base64("<idBlock>", xml_text(node), &block, NO_REASONS) != 0 || block.size != ID_BLOCK_SIZE)
        return;

    uint64_t policy = read_le(block.bytes + ID_BLOCK_POLICY, 8);
    if (read_le32(block.bytes + ID_BLOCK_VERSION) != 1)
        reject(check, CHOICES_VIRTUALIZATION, node,
               "<idBlock> is not of version 1, the only one; make it again");
    else if (policy != security->policy)
        reject(check, CHOICES_VIRTUALIZATION, node,
               "<idBlock> is signed for policy 0x%" PRIx64 ", but <policy> is 0x%" PRIx64
               "; change that back, or sign a new block",
               policy, security->policy);
    else if (predict_digest(check, &digest) && memcmp(digest.bytes, block.bytes, digest.size) != 0)
        /* With --host-facts, the real host may have another file at the firmware's path. */
        check_report(
            check, check->target->local, CHOICES_VIRTUALIZATION, node,
            "<idBlock> is signed for another firmware, CPU model or number of vCPUs%s; sign a new block "
            "for the digest that 'nsevctl measure' gives",
            check->target->local ? "" : ", to judge by this machine's firmware");
}

static void check_blob(Compat *check, xmlNode *field, const LaunchBlob *blob, bool repeated) {
    const LaunchSecurity *security = &check->domain->owner_security;
    size_t size = launch_blob_size(field);

    if ((blob->property != NULL) != (security->variant == VARIANT_SNP))
        reject(check, CHOICES_VIRTUALIZATION, field,
               "<%s> belongs to <launchSecurity type='%s'>, and libvirt would drop it here; remove it",
               blob->element, blob->property ? "sev-snp" : "sev");
    else if (repeated)
        reject(check, CHOICES_VIRTUALIZATION, field, "libvirt would ignore this second <%s>; remove one",
               blob->element);
    else if (size == SIZE_MAX)
        reject(check, CHOICES_VIRTUALIZATION, field, "<%s> is not base64; give it %zu bytes in that form",
               blob->element, blob->size_max);
    else if (size < blob->size_min || size > blob->size_max)
        reject(check, CHOICES_VIRTUALIZATION, field, "<%s> holds %zu bytes; give it %zu, in base64",
               blob->element, size, blob->size_max);
    else if (blob->partner && !launch_security_field(security->node, blob->partner))
        reject(check, CHOICES_VIRTUALIZATION, field, "<%s> is of no use without <%s>; add that, or remove it",
               blob->element, blob->partner);
    else if (streq(blob->element, "idBlock"))
        check_id_block(check, field);
}

/* The extra limits on a host where QEMU arguments, and not libvirt, set SNP up. */
static void check_snp_arguments(Compat *check) {
    static const char *const own_backends[] = {"cpu/numa", "memoryBacking/hugepages",
                                               "memoryBacking/allocation"};
    const LaunchSecurity *security = &check->domain->owner_security;
    const HostFacts *host = &check->target->host;
    const char *device = host->backend->memory_device;
    xmlNode *owner = security->variant == VARIANT_SNP ? security->node : NULL;

    if (host->cbitpos == AMOUNT_UNKNOWN && !security->cbitpos_node)
        reject(check, OWN_KEY_SNP, check->root,
               "QEMU must be told the host's C-bit, which is not known; add \"cbitpos\" to the host facts");
    for (const xmlAttr *attribute = owner ? owner->properties : NULL; attribute; attribute = attribute->next)
        if (!snp_properties_carry_attribute(owner, attribute))
            reject(
                check, OWN_KEY_SNP, owner,
                "<launchSecurity %.40s=...> cannot be passed to QEMU; keep only kernelHashes, authorKey and "
                "vcek, each 'yes' or 'no'",
                (const char *)attribute->name);
    FOREACH_CHILD (field, owner)
        if (!snp_properties_carry_field(security, field))
            reject(check, OWN_KEY_SNP, field, "<%.40s> cannot be passed to QEMU; remove it", xml_name(field));

    for (size_t i = 0; device && i < ELEMENTSOF(own_backends); i++) {
        xmlNode *node = xml_find(check->root, own_backends[i]);

        if (node)
            reject(check, OWN_KEY_SNP, node,
                   "<%s> cannot apply, as this host gives a guest all its RAM from %s; remove it",
                   xml_name(node), device);
    }
}

void check_launch_security(Compat *check) {
    const LaunchSecurity *security = &check->domain->owner_security;
    size_t seen[LAUNCH_BLOBS_COUNT] = {0};

    if (security->node && security->variant == VARIANT_NONE) {
        const char *type = xml_attribute(security->node, "type");

        reject(check, CHOICES_ALL, security->node, "<launchSecurity type='%.40s'> is not SEV; remove it",
               type ? type : "");
    }

    if (security->variant == VARIANT_SNP)
        check_snp_policy(check, security->policy,
                         security->policy_node ? security->policy_node : security->node);
    FOREACH_CHILD (field, security->variant != VARIANT_NONE ? security->node : NULL) {
        const LaunchBlob *blob = launch_blob_of(field);

        if (blob)
            check_blob(check, field, blob, seen[blob - launch_blobs]++ > 0);
    }
    if (security->variant == VARIANT_SNP && xml_attribute_is(security->node, "authorKey", "yes") &&
        !launch_security_field(security->node, "idBlock"))
        caution(check, OWN_KEY_SNP, security->node,
                "authorKey='yes' has no effect without an <idBlock>; add that and <idAuth>, or remove it");

    /* XML that comes without a request was written for some other host, and rendering drops its value. */
    if (check->domain->managed && domain_has_foreign_cbitpos(check->domain, check->target))
        reject(check, CHOICES_ALL, security->cbitpos_node,
               "<cbitpos> is %" PRIu64 ", but this host's C-bit is %" PRIu64
               "; remove it, and libvirt fills it in",
               security->cbitpos, check->target->host.cbitpos);
    if (security->reduced_bits_node && security->reduced_bits != 1)
        check_report(check, security->reduced_bits == 0 || security->reduced_bits > 63, CHOICES_ALL,
                     security->reduced_bits_node,
                     "<reducedPhysBits> is %" PRIu64
                     ", but a guest loses 1 address bit whatever its host loses; remove it",
                     security->reduced_bits);
    if (host_needs_snp_arguments(&check->target->host))
        check_snp_arguments(check);
}
