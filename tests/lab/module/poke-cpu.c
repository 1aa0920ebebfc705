// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * State of the CPUs that the lab's kernel has no other way to set. In /sys/kernel/debug/poke-cpu:
 *
 *   dr0              sets that register on every CPU, and gives the least value that any has
 *   ibpb_on_vmexit   chooses that mitigation for modules loaded later, as Linux does in a guest on Turin
 */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/smp.h>

#include <asm/debugreg.h>

static void write_dr0(void *value) {
    set_debugreg(*(u64 *)value, 0);
}

static void lower_to_dr0(void *least) {
    *(u64 *)least = min_t(u64, *(u64 *)least, native_get_debugreg(0));
}

static int dr0_set(void *unused, u64 value) {
    on_each_cpu(write_dr0, &value, true);
    return 0;
}

static int dr0_get(void *unused, u64 *least) {
    *least = U64_MAX;
    for (int cpu = 0; cpu < nr_cpu_ids; cpu++)
        smp_call_function_single(cpu, lower_to_dr0, least, true);
    return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(dr0_operations, dr0_get, dr0_set, "%llu\n");

static int ibpb_set(void *unused, u64 on) {
    assign_bit(X86_FEATURE_IBPB_ON_VMEXIT, (unsigned long *)boot_cpu_data.x86_capability, on);
    return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(ibpb_operations, NULL, ibpb_set, "%llu\n");

static int __init poke_cpu_init(void) {
    struct dentry *directory = debugfs_create_dir("poke-cpu", NULL);

    debugfs_create_file_unsafe("dr0", 0600, directory, NULL, &dr0_operations);
    debugfs_create_file_unsafe("ibpb_on_vmexit", 0200, directory, NULL, &ibpb_operations);
    return 0;
}

module_init(poke_cpu_init);
MODULE_DESCRIPTION("Debug registers and mitigations, for nsev's lab");
MODULE_LICENSE("GPL");
