/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Mainline Linux and the distribution's QEMU, on a host that is not encrypted itself. */

#include "lib/backend/rehearsal/rehearsal.h"

static Obstacle variant_obstacle(_unused_ Variant wanted, Variant hosts_own) {
    if (hosts_own == VARIANT_NONE)
        return (Obstacle){0};
    return (Obstacle){"this machine is an encrypted guest, and no nested SEV support was found in its kernel",
                      "boot a kernel with nested SEV, on an L0 that provides it"};
}

const Backend upstream_backend = {
    .name = "upstream",
    .hypervisor = &kvm_hypervisor.common,
    .rehearsal = &rehearsal_backend,
    .variant_obstacle = variant_obstacle,
    .real_firmware = true,
    .can_be_l0 = true,
    .why_no_passthrough = "no nested SEV support was found in this L1's kernel, and passthrough needs it",
    .emulator_remedy = "install the qemu-system-x86 package",
};
