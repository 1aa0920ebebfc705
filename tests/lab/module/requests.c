// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Raw nested SEV requests from an L1, for testing that L0 refuses those that KVM would never make.
 *
 * In /sys/kernel/debug/requests:
 *
 *   request          takes "FUNCTION ARGUMENT ARGUMENT ARGUMENT", and fails with L0's error if there is one
 *   repeat           how often each is made, unless one fails
 *   result           what the last request returned
 *   shared           some pages that L0 can read and write
 *   vmsa             under SNP, takes a page and makes a VMSA of it
 *   NAME_address     where those two are; "loop", a private page that starts with a jump to itself; and
 * "spare", 4 MiB that nobody uses pool             under SEV-ES, the pooled VMSAs hoard            takes the
 * number of further shared pages to hold
 */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include <asm/sev-l1.h>
#include <asm/sev.h>

#define LINE_SIZE 128
#define SHARED_SIZE (16 * PAGE_SIZE)
#define VMPL_OF_NOBODY 1
#define POOL_MAX 8U
#define HOARD_MAX 4096

static void *shared, *vmsa, *pool, *hoard[HOARD_MAX];
static u64 result, shared_address, vmsa_address, loop_address, spare_address, hoarded;
static u32 repeat = 1;

static ssize_t request_write(struct file *file, const char __user *buffer, size_t size, loff_t *position) {
    char line[LINE_SIZE] = {0};
    unsigned long words[4];
    long r = 0;

    if (size >= sizeof(line) || copy_from_user(line, buffer, size) ||
        sscanf(line, "%lu %lu %lu %lu", &words[0], &words[1], &words[2], &words[3]) != ARRAY_SIZE(words))
        return -EBADMSG;
    for (u32 left = repeat; left > 0 && r == 0; left--)
        r = sev_l1_request(words[0], words[1], words[2], words[3]);
    result = r;
    return r < 0 ? r : size;
}

static ssize_t shared_read(struct file *file, char __user *buffer, size_t size, loff_t *position) {
    return simple_read_from_buffer(buffer, size, position, shared, SHARED_SIZE);
}

static ssize_t shared_write(struct file *file, const char __user *buffer, size_t size, loff_t *position) {
    return simple_write_to_buffer(shared, SHARED_SIZE, position, buffer, size);
}

static ssize_t vmsa_write(struct file *file, const char __user *buffer, size_t size, loff_t *position) {
    if (size != PAGE_SIZE || !cc_platform_has(CC_ATTR_GUEST_SEV_SNP) || copy_from_user(vmsa, buffer, size))
        return -EINVAL;
    if (rmpadjust((unsigned long)vmsa, RMP_PG_SIZE_4K, RMPADJUST_VMSA_PAGE_BIT | VMPL_OF_NOBODY))
        return -EIO;
    return size;
}

static unsigned pool_pages(void) {
    return min(sev_l1.vmsa_pool_size, POOL_MAX);
}

/* A copy to or from userspace would be checked against the bounds of a vmalloc area that has no pages. */
static ssize_t pool_read(struct file *file, char __user *buffer, size_t size, loff_t *position) {
    if (size != PAGE_SIZE || *position + size > PFN_PHYS(pool_pages()))
        return -EINVAL;
    return _copy_to_user(buffer, pool + *position, size) ? -EFAULT : size;
}

static ssize_t pool_write(struct file *file, const char __user *buffer, size_t size, loff_t *position) {
    if (size != PAGE_SIZE || *position + size > PFN_PHYS(pool_pages()))
        return -EINVAL;
    return _copy_from_user(pool + *position, buffer, size) ? -EFAULT : size;
}

static void *map_pool(void) {
    unsigned long frames[POOL_MAX];

    for (unsigned i = 0; i < pool_pages(); i++)
        frames[i] = PHYS_PFN(sev_l1.vmsa_pool) + i;
    return pool_pages() > 0 ? vmap_pfn(frames, pool_pages(), PAGE_KERNEL) : NULL;
}

static int hoard_set(void *unused, u64 pages) {
    while (hoarded > pages)
        sev_l1_free_shared(hoard[--hoarded], PAGE_SIZE);
    while (hoarded < min_t(u64, pages, HOARD_MAX) &&
           (hoard[hoarded] = sev_l1_alloc_shared(PAGE_SIZE, GFP_KERNEL_ACCOUNT)))
        hoarded++;
    return hoarded == pages ? 0 : -ENOMEM;
}
DEFINE_DEBUGFS_ATTRIBUTE(hoard_operations, NULL, hoard_set, "%llu\n");

static const struct file_operations pool_operations = {
    .read = pool_read,
    .write = pool_write,
    .llseek = default_llseek,
};
static const struct file_operations request_operations = {.write = request_write};
static const struct file_operations vmsa_operations = {.write = vmsa_write};
static const struct file_operations shared_operations = {
    .read = shared_read,
    .write = shared_write,
    .llseek = default_llseek,
};

/* There is no way to unload this, so that a page which a test has given away is never used again. */
static int __init requests_init(void) {
    struct dentry *directory;
    void *loop, *spare;

    if (!sev_l1_active())
        return -ENODEV;

    /* Real mode has to reach the loop. The page after it is not aligned to 2 MiB, as no VMSA may be. */
    loop = (void *)__get_free_pages(GFP_KERNEL | GFP_DMA32, 1);
    shared = sev_l1_alloc_shared(SHARED_SIZE, GFP_KERNEL);
    spare = (void *)__get_free_pages(GFP_KERNEL, get_order(SZ_4M));
    pool = map_pool();
    if (!loop || !shared || !spare || (!pool && pool_pages() > 0))
        return -ENOMEM;
    memcpy(loop, "\xeb\xfe", 2);
    vmsa = loop + PAGE_SIZE;

    shared_address = __pa(shared);
    vmsa_address = __pa(vmsa);
    loop_address = __pa(loop);
    spare_address = __pa(spare);

    directory = debugfs_create_dir("requests", NULL);
    debugfs_create_file("request", 0200, directory, NULL, &request_operations);
    debugfs_create_file("shared", 0600, directory, NULL, &shared_operations);
    debugfs_create_file("vmsa", 0200, directory, NULL, &vmsa_operations);
    debugfs_create_file("pool", 0600, directory, NULL, &pool_operations);
    debugfs_create_file_unsafe("hoard", 0200, directory, NULL, &hoard_operations);
    debugfs_create_u32("repeat", 0600, directory, &repeat);
    debugfs_create_u64("result", 0400, directory, &result);
    debugfs_create_u64("shared_address", 0400, directory, &shared_address);
    debugfs_create_u64("vmsa_address", 0400, directory, &vmsa_address);
    debugfs_create_u64("loop_address", 0400, directory, &loop_address);
    debugfs_create_u64("spare_address", 0400, directory, &spare_address);
    return 0;
}

module_init(requests_init);
MODULE_DESCRIPTION("Raw nested SEV requests, for nsev's lab");
MODULE_LICENSE("GPL");
