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
#include "firmware/fw-cfg.h"
#include "firmware/linux.h"
#include "firmware/memory-map.h"
#include "firmware/paging.h"
#include "firmware/port.h"

void firmware_main(uint64_t cbit_mask, bool encrypted_state) {
    if (encrypted_state)
        port_use_ghcb();

    fw_cfg_init();
    memory_map_init();
    paging_init(memory_map_ram_end(), cbit_mask);

    /* QEMU builds the ACPI tables when they are first read, from the chipset's registers. */
    chipset_init();
    linux_boot(acpi_init());
}
