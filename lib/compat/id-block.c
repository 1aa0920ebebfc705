/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks an SNP guest's signed ID block. The firmware would refuse a wrong one with only a number. */

#include <inttypes.h>

#include "lib/attest/digest.h"
#include "lib/base/bytes.h"
#include "lib/compat/areas.h"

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
    return !domain_file_open(plan.firmware, &fd, &size) &&
           launch_image_load(&plan, &image, NO_REASONS) == 0 &&
           launch_digest(&plan, &image, ret, NO_REASONS) == 0;
}

void check_id_block(Compat *check, xmlNode *node) {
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
