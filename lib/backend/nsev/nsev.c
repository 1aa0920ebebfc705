/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* An encrypted L1 with this project's kernel and QEMU. */

#include "lib/backend/rehearsal/rehearsal.h"

static Obstacle variant_obstacle(Variant wanted, Variant hosts_own) {
    if (wanted == hosts_own)
        return (Obstacle){0};
    return (Obstacle){"every guest of an encrypted L1 has L1's own variant",
                      "ask for that one, or use an L1 of this variant"};
}

const Backend nsev_backend = {
    .name = "nsev",
    .hypervisor = &kvm_hypervisor.common,
    .rehearsal = &rehearsal_backend,
    .markers = {{NESTED_SYSFS, NESTED_SYSFS}},
    .variant_obstacle = variant_obstacle,
    .nested_interface = true,
    .passthrough = true,
    .own_emulator = true,
    .emulator_remedy = "install the nsev-qemu package, or set nested_emulator",
    .memory_from_kvm = true,
};
