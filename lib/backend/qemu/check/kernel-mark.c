/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Whether a kernel can boot under passthrough, to judge by its header. */

#include "lib/backend/qemu/check/check.h"
#include "lib/base/bytes.h"

/* From Linux's x86 boot protocol. */
#define HEADER_MAGIC 0x202
#define HEADER_VERSION 0x206
#define HEADER_XLOADFLAGS 0x236
#define HEADER_PREFERRED_ADDRESS 0x258
#define HEADER_INIT_SIZE 0x260
#define VERSION_WITH_XLOADFLAGS 0x020c
#define XLF_SEV_PASSTHROUGH (1U << 14)

typedef uint8_t Header[HEADER_INIT_SIZE + 4];

/* Returns why it cannot be read, or NULL. */
static const char *read_header(const Compat *check, const char *path, Header ret) {
    _cleanup_close_ int fd = -1;
    uint64_t size;
    const char *unreadable = domain_file_open(check, path, &fd, &size);

    return !unreadable && read(fd, ret, sizeof(Header)) < 0 ? strerror(errno) : unreadable;
}

static bool is_bzimage(const Header header) {
    return memcmp(header + HEADER_MAGIC, "HdrS", 4) == 0;
}

static bool has_mark(const Header header) {
    return is_bzimage(header) && read_le(header + HEADER_VERSION, 2) >= VERSION_WITH_XLOADFLAGS &&
           (read_le(header + HEADER_XLOADFLAGS, 2) & XLF_SEV_PASSTHROUGH);
}

/* With too little memory the firmware halts, and the guest only seems to run. Returns the kernel's size. */
static uint64_t check_room(Compat *check, xmlNode *kernel, const Header header) {
    uint64_t kernel_mib = DIV_ROUND_UP(read_le32(header + HEADER_INIT_SIZE), MIB);
    uint64_t needed_mib = kernel_mib + FIRMWARE_AREA_MIB, memory_mib = check->domain->size.memory_mib;

    /* An SNP guest's RAM lies above any address that a kernel prefers. */
    if (check->target->host.l1_variant != VARIANT_SNP)
        needed_mib += read_le(header + HEADER_PREFERRED_ADDRESS, 8) / MIB;
    if (memory_mib < needed_mib)
        check_report(check, check->target->local, CHOICES_PASSTHROUGH, kernel,
                     "<kernel> needs %" PRIu64 " MiB just to unpack itself, and more for its initrd "
                     "and to run, but the guest has %" PRIu64 " MiB; raise <memory>",
                     needed_mib, memory_mib);
    return check->target->local ? kernel_mib : 0;
}

/* A kernel that cannot be read rules passthrough out only at launch, since it may be put in place until then.
 */
void check_kernel_mark(Compat *check, Compatibility *ret) {
    const Domain *domain = check->domain;
    const Target *target = check->target;
    xmlNode *kernel = xml_find(domain->root, "os/kernel");
    const char *path = xml_text(kernel);
    Compat at_launch = {.domain = domain, .target = target, .findings = &ret->at_launch};
    Header header = {0};

    if (!path || domain->files_off_limits || !target_encrypts(target) || !target->host.passthrough.present ||
        !domain->request.trusts_l1)
        return;

    const char *unreadable = read_header(check, path, header);
    if (!unreadable && has_mark(header))
        ret->kernel_mib = check_room(check, kernel, header);
    else if (!unreadable) /* a described host may have another file at that path */
        check_report(check, target->local, CHOICES_PASSTHROUGH, kernel,
                     "<kernel> \"%.200s\"%s %s, and would hang; use a bzImage built with nsev's kernel "
                     "patches and CONFIG_AMD_SEV_PASSTHROUGH=y",
                     path, target->local ? "" : ", as it is on this machine,",
                     is_bzimage(header) ? "is not marked for passthrough"
                                        : "is no bzImage marked for passthrough");
    for (int fatal = 0; unreadable && target->local && fatal <= 1; fatal++)
        check_report(fatal ? &at_launch : check, fatal, CHOICES_PASSTHROUGH, kernel,
                     "nsevd cannot read <kernel> \"%.200s\" (%s), and starts a passthrough guest only once "
                     "it has seen the kernel's mark; put the file outside /home, /root and /tmp, such as in "
                     "/var/lib/libvirt/images",
                     path, unreadable);
}
