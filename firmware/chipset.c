/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "firmware/chipset.h"

#include "firmware/fail.h"
#include "firmware/memory-map.h"
#include "firmware/port.h"

#define PORT_PCI_ADDRESS 0xcf8
#define PORT_PCI_DATA 0xcfc
#define PCI_ADDRESS_ENABLE (1U << 31)

/* A register of a function on bus 0. */
#define PCI_REGISTER(device, function, offset) ((device) << 11 | (function) << 8 | (offset))

#define HOST_BRIDGE_ID PCI_REGISTER(0, 0, 0x00)
#define ID_Q35 0x29c08086
#define ID_I440FX 0x12378086

#define Q35_PCIEXBAR_LOW PCI_REGISTER(0, 0, 0x60)
#define Q35_PCIEXBAR_HIGH PCI_REGISTER(0, 0, 0x64)
#define PCIEXBAR_ENABLE 1U
#define ICH9_PMBASE PCI_REGISTER(31, 0, 0x40)
#define ICH9_ACPI_CTRL PCI_REGISTER(31, 0, 0x44)
#define ACPI_CTRL_ENABLE 0x80

#define PIIX3_IDETIM PCI_REGISTER(1, 1, 0x40)
#define IDETIM_ENABLE_BOTH_CHANNELS 0x80008000
#define PIIX4_PMBA PCI_REGISTER(1, 3, 0x40)
#define PIIX4_PMREGMISC PCI_REGISTER(1, 3, 0x80)
#define PMREGMISC_ENABLE 1

/* QEMU keeps a q35 machine's RAM below this. */
#define MMCONFIG_START 0xb0000000
#define MMCONFIG_SIZE (256 * MIB)

/* Below 0x1000, where Linux assigns no BARs. Bit 0 marks I/O space. */
#define POWER_MANAGEMENT_BAR (0x600 | 1)

static uint32_t pci_read(uint32_t address) {
    port_write(PORT_PCI_ADDRESS, PORT_32, PCI_ADDRESS_ENABLE | address);
    return port_read(PORT_PCI_DATA, PORT_32);
}

static void pci_write(uint32_t address, PortWidth width, uint32_t value) {
    port_write(PORT_PCI_ADDRESS, PORT_32, PCI_ADDRESS_ENABLE | address);
    port_write(PORT_PCI_DATA, width, value);
}

void chipset_init(void) {
    switch (pci_read(HOST_BRIDGE_ID)) {
    case ID_Q35:
        pci_write(Q35_PCIEXBAR_HIGH, PORT_32, 0);
        pci_write(Q35_PCIEXBAR_LOW, PORT_32, MMCONFIG_START | PCIEXBAR_ENABLE);
        memory_map_reserve(MMCONFIG_START, MMCONFIG_SIZE);
        pci_write(ICH9_PMBASE, PORT_32, POWER_MANAGEMENT_BAR);
        pci_write(ICH9_ACPI_CTRL, PORT_8, ACPI_CTRL_ENABLE);
        break;
    case ID_I440FX:
        pci_write(PIIX3_IDETIM, PORT_32, IDETIM_ENABLE_BOTH_CHANNELS);
        pci_write(PIIX4_PMBA, PORT_32, POWER_MANAGEMENT_BAR);
        pci_write(PIIX4_PMREGMISC, PORT_8, PMREGMISC_ENABLE);
        break;
    default:
        fail("the chipset is unknown; use the machine type q35 or pc");
    }
}
