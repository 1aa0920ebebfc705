/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * The firmware of a passthrough guest: it loads the Linux kernel that QEMU was given, wherever there is RAM.
 *
 * L1 has the guest's key, so every page stays encrypted, the GHCB and DMA buffers included. There is no #VC
 * handler, so nothing here may use CPUID, an intercepted MSR or MMIO. Every error is fatal.
 */

#include "firmware/acpi.h"
#include "firmware/chipset.h"
#include "firmware/entry.h"
#include "firmware/fail.h"
#include "firmware/fw-cfg.h"
#include "firmware/linux.h"
#include "firmware/memory-map.h"
#include "firmware/paging.h"
#include "firmware/port.h"

void firmware_main(uint64_t cbit_mask, bool encrypted_state, uint64_t ghcb_secret) {
    if (encrypted_state)
        port_use_ghcb(ghcb_secret);
    if (encrypted_state && ghcb_secret == 0)
        fail(
            "L1's kernel is too old to keep L0 from forging this guest's requests; boot L1 with this release's");

    fw_cfg_init();
    memory_map_init();
    paging_init(memory_map_ram_end(), cbit_mask);

    /* QEMU builds the ACPI tables when they are first read, from the chipset's registers. */
    chipset_init();
    linux_boot(acpi_init(), ghcb_secret);
}
