/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/boot-file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/bytes.h"

/* From Linux's x86 boot protocol. */
#define HEADER_MAGIC 0x202
#define HEADER_VERSION 0x206
#define HEADER_XLOADFLAGS 0x236
#define HEADER_PREFERRED_ADDRESS 0x258
#define HEADER_INIT_SIZE 0x260
#define VERSION_WITH_XLOADFLAGS 0x020c

typedef uint8_t Header[HEADER_INIT_SIZE + 4];

const char *domain_file_open(Findings *findings, const char *path, int *ret_fd, uint64_t *ret_size) {
    struct stat status;

    findings->would_block = findings->may_not_block;
    if (findings->would_block)
        return strerror(EWOULDBLOCK);
    if (path[0] != '/')
        return "Not an absolute path";
    if (stat(path, &status) < 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "Not a regular file";

    *ret_size = (uint64_t)status.st_size;
    *ret_fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    return *ret_fd < 0 ? strerror(errno) : NULL;
}

/* Returns why it cannot be read, or NULL. */
static const char *read_header(Findings *findings, const char *path, Header ret) {
    _cleanup_close_ int fd = -1;
    uint64_t size;
    const char *unreadable = domain_file_open(findings, path, &fd, &size);

    return !unreadable && read(fd, ret, sizeof(Header)) < 0 ? strerror(errno) : unreadable;
}

static bool is_bzimage(const Header header) {
    return memcmp(header + HEADER_MAGIC, "HdrS", 4) == 0;
}

static bool has_mark(const Header header, const KernelMark *mark) {
    return is_bzimage(header) && read_le(header + HEADER_VERSION, 2) >= VERSION_WITH_XLOADFLAGS &&
           (read_le(header + HEADER_XLOADFLAGS, 2) >> mark->bit & 1);
}

/* A kernel that cannot be read rules passthrough out only at launch, since it may be put in place until then.
 */
bool kernel_check_mark(const Domain *domain, const Target *target, const KernelMark *mark,
                       Compatibility *compatibility, KernelHeader *ret_header) {
    Findings *findings = &compatibility->findings;
    xmlNode *kernel = xml_find(domain->root, "os/kernel");
    const char *path = xml_text(kernel);
    Header header = {0};

    if (!path || domain->files_off_limits || !target_encrypts(target) || !target->host.passthrough.present ||
        !domain->request.trusts_l1)
        return false;

    const char *unreadable = read_header(findings, path, header);
    if (!unreadable && has_mark(header, mark)) {
        *ret_header = (KernelHeader){read_le(header + HEADER_PREFERRED_ADDRESS, 8),
                                     read_le32(header + HEADER_INIT_SIZE)};
        return true;
    }
    if (!unreadable) /* a described host may have another file at that path */
        findings_report(findings, target->local, CHOICES_PASSTHROUGH, kernel,
                        "<kernel> \"%.200s\"%s is %s marked for %s, and would %s; use a bzImage built with "
                        "nsev's kernel patches and %s",
                        path, target->local ? "" : ", as it is on this machine,",
                        is_bzimage(header) ? "not" : "no bzImage", mark->purpose, mark->fate, mark->options);
    for (int fatal = 0; unreadable && target->local && fatal <= 1; fatal++)
        findings_report(
            fatal ? &compatibility->at_launch : findings, fatal, CHOICES_PASSTHROUGH, kernel,
            "nsevd cannot read <kernel> \"%.200s\" (%s), and starts a passthrough guest only once "
            "it has seen the kernel's mark; put the file outside /home, /root and /tmp, such as in "
            "/var/lib/libvirt/images",
            path, unreadable);
    return false;
}
