// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * What a hostile hypervisor could do to its guests, for testing that the emulated machine stops it.
 *
 * In /sys/kernel/debug/tamper, "memory" is physical memory, and a write that faults gives EFAULT.
 * "command" takes one of these lines, and can then be read for the result:
 *
 *   vmcb PATH              the address of the VMCB of the vCPU whose debugfs "pid" file is PATH
 *   spare                  the address of a page that nobody else uses
 *   assign ADDR GPA ASID   give a page to a guest in the RMP
 *   release ADDR           and take it back
 *   dma-out ADDR PATH      write a page to a file, straight from where it is
 *   dma-in ADDR PATH       or read it from one
 *   swap ADDR ADDR         exchange two pages in all of KVM's page tables, and count the entries
 *   unswap                 restore those of the entries that KVM has left alone since
 *   unswap-at GPA          do that at the next nested page fault there, whose error code is then the result
 */

#include <linux/debugfs.h>
#include <linux/kvm_host.h>
#include <linux/module.h>
#include <linux/namei.h>
#include <linux/tracepoint.h>
#include <linux/uaccess.h>

#include <asm/sev.h>

#define LINE_SIZE 256
#define MAX_SWAPPED 16
/* KVM marks its entries with a bit that the CPU ignores. */
#define KVM_PRESENT (_PAGE_PRESENT | BIT_ULL(11))

static struct dentry *directory;
static void *spare;
static u64 result;

static struct {
    u64 *entry;
    u64 original, forged;
} swapped[MAX_SWAPPED];
static unsigned n_swapped;
static u64 watched;

extern struct tracepoint __tracepoint_kvm_page_fault;

static void *find_bytes(loff_t address, size_t *size) {
    *size = min_t(size_t, *size, PAGE_SIZE - offset_in_page(address));
    return pfn_valid(PHYS_PFN(address)) ? __va(address) : NULL;
}

static ssize_t memory_read(struct file *file, char __user *buffer, size_t size, loff_t *address) {
    void *bytes = find_bytes(*address, &size);

    if (!bytes || _copy_to_user(buffer, bytes, size))
        return -EFAULT;
    *address += size;
    return size;
}

/* The raw copy survives a fault on either side, and does not go on to clear what it could not write. */
static ssize_t memory_write(struct file *file, const char __user *buffer, size_t size, loff_t *address) {
    void *bytes = find_bytes(*address, &size);

    if (!bytes || raw_copy_from_user(bytes, buffer, size))
        return -EFAULT;
    *address += size;
    return size;
}

/* struct vcpu_svm is private to kvm_amd. It starts with the vCPU, and then has a pointer to the VMCB. */
static int find_vmcb(const char *name) {
    struct kvm_vcpu *vcpu;
    struct path path;
    int r = kern_path(name, 0, &path);

    if (r)
        return r;
    vcpu = d_inode(path.dentry)->i_private;
    result = __pa(*(void **)(vcpu + 1));
    path_put(&path);
    return 0;
}

static int transfer(u64 address, const char *name, bool out) {
    struct file *file = filp_open(name, O_RDWR | O_CREAT | O_DIRECT, 0600);
    loff_t position = 0;
    ssize_t r;

    if (IS_ERR(file))
        return PTR_ERR(file);
    r = out ? kernel_write(file, __va(address), PAGE_SIZE, &position)
            : kernel_read(file, __va(address), PAGE_SIZE, &position);
    filp_close(file, NULL);
    return r < 0 ? r : 0;
}

/* KVM keeps its own record of a page table in the page's private word. */
static bool may_be_kvm_table(unsigned long pfn) {
    struct page *page = pfn_to_online_page(pfn);

    return page && page_ref_count(page) == 1 && !PageCompound(page) && !PageSlab(page) && !page->mapping &&
           virt_addr_valid((void *)page_private(page));
}

static bool repoint(u64 *entry, u64 from, u64 to) {
    u64 old = READ_ONCE(*entry);

    return (old & KVM_PRESENT) == KVM_PRESENT && (old & PTE_PFN_MASK) == from &&
           cmpxchg(entry, old, old ^ from ^ to) == old;
}

static void remember(u64 *entry, u64 from, u64 to) {
    swapped[n_swapped].entry = entry;
    swapped[n_swapped].original = from;
    swapped[n_swapped].forged = to;
    n_swapped++;
}

static int swap_pages(u64 first, u64 second) {
    for (unsigned long pfn = 0; pfn < PHYS_PFN(__pa(high_memory - 1)); pfn++) {
        if (!may_be_kvm_table(pfn))
            continue;
        for (u64 *entry = pfn_to_kaddr(pfn), *end = entry + PTRS_PER_PTE; entry < end; entry++) {
            if (n_swapped == MAX_SWAPPED)
                return -ENOSPC;
            if (repoint(entry, first, second))
                remember(entry, first, second);
            else if (repoint(entry, second, first))
                remember(entry, second, first);
        }
    }
    result = n_swapped;
    return 0;
}

static int unswap_pages(void) {
    for (unsigned i = 0; i < n_swapped; i++)
        repoint(swapped[i].entry, swapped[i].forged, swapped[i].original);
    n_swapped = 0;
    return 0;
}

/* This runs before KVM's own handler, which would stop the kernel on finding an entry that it did not write.
 */
static void on_page_fault(void *data, struct kvm_vcpu *vcpu, u64 address, u64 error_code) {
    if ((address & PAGE_MASK) == watched && n_swapped) {
        unswap_pages();
        WRITE_ONCE(result, error_code);
    }
}

static int unswap_at(u64 gpa) {
    bool first = !watched;

    watched = gpa;
    result = 0;
    return first ? tracepoint_probe_register(&__tracepoint_kvm_page_fault, on_page_fault, NULL) : 0;
}

static int run_command(const char *line) {
    char name[LINE_SIZE];
    u64 address, gpa, other;
    u32 asid;

    result = __pa(spare);
    if (sysfs_streq(line, "spare"))
        return 0;
    if (sscanf(line, "vmcb %s", name) == 1)
        return find_vmcb(name);
    if (sscanf(line, "assign %llu %llu %u", &address, &gpa, &asid) == 3)
        return rmp_make_private(PHYS_PFN(address), gpa, PG_LEVEL_4K, asid, false);
    if (sscanf(line, "release %llu", &address) == 1)
        return rmp_make_shared(PHYS_PFN(address), PG_LEVEL_4K);
    if (sscanf(line, "dma-out %llu %s", &address, name) == 2)
        return transfer(address, name, true);
    if (sscanf(line, "dma-in %llu %s", &address, name) == 2)
        return transfer(address, name, false);
    if (sscanf(line, "swap %llu %llu", &address, &other) == 2)
        return swap_pages(address, other);
    if (sscanf(line, "unswap-at %llu", &gpa) == 1)
        return unswap_at(gpa);
    if (sysfs_streq(line, "unswap"))
        return unswap_pages();
    return -EINVAL;
}

static ssize_t command_write(struct file *file, const char __user *buffer, size_t size, loff_t *position) {
    char line[LINE_SIZE] = {0};

    if (size >= sizeof(line) || copy_from_user(line, buffer, size))
        return -EINVAL;
    return run_command(line) ?: size;
}

static ssize_t command_read(struct file *file, char __user *buffer, size_t size, loff_t *position) {
    char line[LINE_SIZE];

    return simple_read_from_buffer(buffer, size, position, line, sprintf(line, "%llu\n", result));
}

static const struct file_operations memory_operations = {
    .read = memory_read,
    .write = memory_write,
    .llseek = default_llseek,
};

static const struct file_operations command_operations = {
    .read = command_read,
    .write = command_write,
};

/* There is no way to unload this, so that a page which a test left assigned is never used again. */
static int __init tamper_init(void) {
    spare = (void *)get_zeroed_page(GFP_KERNEL);
    if (!spare)
        return -ENOMEM;
    directory = debugfs_create_dir("tamper", NULL);
    debugfs_create_file("memory", 0600, directory, NULL, &memory_operations);
    debugfs_create_file("command", 0600, directory, NULL, &command_operations);
    return 0;
}

module_init(tamper_init);
MODULE_DESCRIPTION("A hostile hypervisor's hands, for nsev's lab");
MODULE_LICENSE("GPL");
