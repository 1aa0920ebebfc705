/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

int fd_read_all(int fd, size_t limit, char **ret_bytes, size_t *ret_size) {
    _cleanup_free_ char *bytes = NULL;
    size_t size = 0, capacity = 0;

    for (;;) {
        if (size == capacity) {
            capacity = MIN_OF(MAX_OF(capacity * 2, 16384), limit + 1);

            char *grown = realloc(bytes, capacity + 1);
            if (!grown)
                return -ENOMEM;
            bytes = grown;
        }

        ssize_t n = TEMP_FAILURE_RETRY(read(fd, bytes + size, capacity - size));
        if (n < 0)
            return errno > 0 ? -errno : -EIO;
        if (n == 0)
            break;
        size += (size_t)n;
        if (size > limit)
            return -EFBIG;
    }
    bytes[size] = '\0';
    *ret_bytes = TAKE_PTR(bytes);
    *ret_size = size;
    return 0;
}

int file_read_all(const char *path, size_t limit, char **ret_text) {
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    size_t size;

    if (fd < 0)
        return errno > 0 ? -errno : -EIO;
    return fd_read_all(fd, limit, ret_text, &size);
}

int fd_write_all(int fd, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));

        if (n < 0)
            return -errno;
        done += (size_t)n;
    }
    return 0;
}

int file_sync_parent(const char *path) {
    _cleanup_free_ char *copy = strdup(path);
    _cleanup_close_ int fd = copy ? open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int file_link_durably(int fd, const char *path) {
    char self[32];

    snprintf(self, sizeof(self), "/proc/self/fd/%d", fd);
    if (fsync(fd) < 0 || linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) < 0)
        return -errno;
    return file_sync_parent(path);
}

static int replace(const char *path, const char *text, mode_t mode, bool durably) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char draft[PATH_MAX];

    /* Hidden, from programs that read all of a directory. A new name each time, as writers may overlap. */
    if (snprintf(draft, sizeof(draft), "%.*s.%s.XXXXXX", (int)(name - path), path, name) >=
        (int)sizeof(draft))
        return -ENAMETOOLONG;

    _cleanup_close_ int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return -errno;

    int r = fd_write_all(fd, text, strlen(text));
    if (r == 0 && (fchmod(fd, mode) < 0 || (durably && fsync(fd) < 0) || rename(draft, path) < 0))
        r = -errno;
    if (r < 0)
        unlink(draft);
    return r == 0 && durably ? file_sync_parent(path) : r;
}

int file_replace(const char *path, const char *text) {
    return replace(path, text, 0644, false);
}

int file_replace_durably(const char *path, const char *text, mode_t mode) {
    return replace(path, text, mode, true);
}

bool file_is_absent(const char *path) {
    struct stat status;

    return lstat(path, &status) < 0 && errno == ENOENT;
}

int directory_ensure(const char *path) {
    if (mkdir(path, 0755) < 0)
        return errno == EEXIST ? 0 : -errno;
    return chmod(path, 0755) < 0 ? -errno : 0;
}
