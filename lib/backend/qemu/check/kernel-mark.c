/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Whether a kernel can boot under passthrough, to judge by its header. */

#include "lib/backend/qemu/check/check.h"

static const KernelMark mark = {14, "passthrough", "hang", "CONFIG_AMD_SEV_PASSTHROUGH=y"};

/* With too little memory the firmware halts, and the guest only seems to run. */
void check_kernel_mark(Compat *check, Compatibility *ret) {
    KernelHeader header;

    if (!kernel_check_mark(check->domain, check->target, &mark, ret, &header))
        return;

    uint64_t kernel_mib = DIV_ROUND_UP(header.init_size, MIB);
    uint64_t needed_mib = kernel_mib + FIRMWARE_AREA_MIB, memory_mib = check->domain->size.memory_mib;

    /* An SNP guest's RAM lies above any address that a kernel prefers. */
    if (check->target->host.l1_variant != VARIANT_SNP)
        needed_mib += header.preferred_address / MIB;
    if (memory_mib < needed_mib)
        check_report(check, check->target->local, CHOICES_PASSTHROUGH, xml_find(check->root, "os/kernel"),
                     "<kernel> needs %" PRIu64 " MiB just to unpack itself, and more for its initrd "
                     "and to run, but the guest has %" PRIu64 " MiB; raise <memory>",
                     needed_mib, memory_mib);
    ret->kernel_mib = check->target->local ? kernel_mib : 0;
}
