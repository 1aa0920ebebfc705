/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

/* A release that changes the layout takes the next number, and leaves the old files to the old release. */
#define LAYOUT "v1"
#define LOCK_POLL_USEC 20000

int cache_init(Cache *cache) {
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

    *cache = (Cache){0};
    if (base && base[0] == '/')
        cache->directory = text_format("%s/nsev/kds/" LAYOUT, base);
    else if (!isempty(home))
        cache->directory = text_format("%s/.cache/nsev/kds/" LAYOUT, home);
    else
        return 0;
    return cache->directory ? 0 : -ENOMEM;
}

void cache_done(Cache *cache) {
    free(cache->directory);
    *cache = (Cache){0};
}

static char *path_of(const Cache *cache, const char *name) {
    return cache->directory ? text_format("%s/%s", cache->directory, name) : NULL;
}

bool cache_read(const Cache *cache, const char *name, Blob *ret, uint64_t *ret_age_sec) {
    _cleanup_free_ char *path = path_of(cache, name);
    _cleanup_close_ int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;
    struct stat status;
    char *bytes = NULL;
    size_t size = 0;

    if (fd < 0 || fstat(fd, &status) < 0 || fd_read_all(fd, BLOB_SIZE_MAX, &bytes, &size) != 0)
        return false;
    *ret = (Blob){(uint8_t *)bytes, size};
    *ret_age_sec = (uint64_t)llabs(time(NULL) - status.st_mtime);
    return true;
}

/* Creates the parent directories too. */
static int open_for_writing(Cache *cache, char *path, int flags) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }

    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0644);
    if (fd < 0)
        cache->failure = errno;
    return fd;
}

/* Writers hold the lock, so one temporary name is enough. Readers reject a half-written file. */
void cache_write(Cache *cache, const char *name, const Blob *contents) {
    _cleanup_free_ char *path = path_of(cache, name), *draft = path ? text_format("%s.new", path) : NULL;
    _cleanup_close_ int fd = draft ? open_for_writing(cache, draft, O_TRUNC) : -1;

    errno = ENOSPC; /* for a short write */
    if (fd >= 0 &&
        (write(fd, contents->bytes, contents->size) != (ssize_t)contents->size || rename(draft, path) < 0)) {
        cache->failure = errno;
        unlink(draft);
    }
}

void cache_remove(const Cache *cache, const char *name) {
    _cleanup_free_ char *path = path_of(cache, name);

    if (path)
        unlink(path);
}

void cache_list(const Cache *cache, const char *directory, StringList *names) {
    _cleanup_free_ char *path = path_of(cache, directory);
    _cleanup_(closedirp) DIR *entries = path ? opendir(path) : NULL;

    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (entry->d_name[0] != '.')
            string_list_add(names, entry->d_name);
}

bool cache_lock(Cache *cache, uint64_t deadline_usec, int *ret_fd) {
    _cleanup_free_ char *path = path_of(cache, "lock");

    *ret_fd = path ? open_for_writing(cache, path, 0) : -1;
    while (*ret_fd >= 0 && flock(*ret_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        if (clock_usec(CLOCK_MONOTONIC) >= deadline_usec)
            return false;
        usleep(LOCK_POLL_USEC);
    }
    return true;
}
