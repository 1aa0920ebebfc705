/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/compat/domain-file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

const char *domain_file_open(const char *path, int *ret_fd, uint64_t *ret_size) {
    struct stat status;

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
