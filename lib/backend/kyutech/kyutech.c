/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An L1 with Kyutech's kernel module and QEMU. */

#include "lib/backend/rehearsal/rehearsal.h"

#define SHARED_DEVICE "/dev/sev-shared"

static Obstacle variant_obstacle(Variant wanted, _unused_ Variant hosts_own) {
    if (wanted == VARIANT_SNP)
        return (Obstacle){0};
    return (Obstacle){"the kyutech stack runs only SEV-SNP guests", "ask for sev-snp"};
}

const Backend kyutech_backend = {
    .name = "kyutech",
    .hypervisor = &kvm_hypervisor.common,
    .rehearsal = &rehearsal_backend,
    .markers = {{"/sys/module/sev_shared", "the sev-shared module"}, {SHARED_DEVICE, SHARED_DEVICE}},
    .variant_obstacle = variant_obstacle,
    .why_no_passthrough = "the kyutech stack has no passthrough",
    .own_emulator = true,
    .default_emulator = "/usr/local/nsev/bin/qemu-system-x86_64", /* nsev's own does not work on its kernel */
    .emulator_remedy = "set nested_emulator to this stack's QEMU",
    .snp_by_arguments = true, /* libvirt cannot add the property mem-path */
    .memory_device = SHARED_DEVICE,
    .memory_device_remedy = "load the sev-shared module again",
    .digest_unknown = true,
};
