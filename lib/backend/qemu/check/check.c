/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/check/check.h"

#include <fcntl.h>
#include <sys/stat.h>

void check_report(Compat *check, bool fatal, ChoiceSet choices, const xmlNode *node, const char *format,
                  ...) {
    _cleanup_free_ char *message = TEXT_FORMAT_REST(format);
    const char *alias = xml_attribute(xml_find(check->live_device, "alias"), "name");
    _cleanup_free_ char *location = check->live_device
                                        ? text_format("device %.80s", alias ? alias : "without an alias")
                                        : xml_location(node);
    _cleanup_free_ char *text = message && location ? text_format("%s: %s", location, message) : NULL;
    if (text)
        findings_add(check->findings, choices, fatal, text);
    else
        check->findings->failed = true;
}

const char *domain_file_open(const Compat *check, const char *path, int *ret_fd, uint64_t *ret_size) {
    struct stat status;

    check->findings->would_block = check->findings->may_not_block;
    if (check->findings->would_block)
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
