// SPDX-License-Identifier: GPL-2.0-or-later
/* Loads only if it can map `address` as a driver would map the registers that the host has told it of. */

#include <linux/io.h>
#include <linux/module.h>

static unsigned long address;
module_param(address, ulong, 0);

static int __init map_device_init(void) {
    void __iomem *registers = ioremap(address, sizeof(u32));

    if (!registers)
        return -EFAULT;
    iounmap(registers);
    return 0;
}

static void __exit map_device_exit(void) {
}

module_init(map_device_init);
module_exit(map_device_exit);
MODULE_DESCRIPTION("A driver that believes its host, for nsev's lab");
MODULE_LICENSE("GPL");
