/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/log.h"

#include <ctype.h>
#include <fcntl.h>
#include <stddef.h>
#include <time.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

/* A launch's log is a few KiB, unless its guest floods it. */
#define TAIL_SIZE (256 * (off_t)1024)
#define LAUNCH_MARK ": starting up libvirt version"
#define STAMP_SIZE ((ptrdiff_t)strlen("2030-01-01 00:00:00.000+0000"))
#define LAST_ARGUMENT "-msg timestamp=on"

static char *read_tail(const char *name) {
    const char *cache = getenv("XDG_CACHE_HOME");
    _cleanup_free_ char *path = geteuid() != 0 && cache
                                    ? text_format("%s/libvirt/qemu/log/%s.log", cache, name)
                                    : text_format("/var/log/libvirt/qemu/%s.log", name);
    _cleanup_close_ int fd = path && !strchr(name, '/') ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    off_t end = fd >= 0 ? lseek(fd, 0, SEEK_END) : -1;
    char *text = NULL;
    size_t size;

    if (end < 0 || lseek(fd, MAX_OF(end - TAIL_SIZE, 0), SEEK_SET) < 0 ||
        fd_read_all(fd, 2 * TAIL_SIZE, &text, &size) < 0)
        return NULL;
    return text;
}

/* libvirt begins its own lines with "2030-01-01 00:00", and QEMU with "2030-01-01T00:00". */
static bool is_error(const char *line) {
    static const char *const harmless[] = {"warning: ", "info: ", "terminating on signal",
                                           "char device redirected"};

    for (size_t i = 0; i < ELEMENTSOF(harmless); i++)
        if (strstr(line, harmless[i]))
            return false;
    return *line && !(isdigit((unsigned char)*line) && strcspn(line, " ") == strlen("2030-01-01"));
}

static bool is_since(const char *stamp, uint64_t usec) {
    struct tm time = {0};
    const char *fraction = strptime(stamp, "%Y-%m-%d %H:%M:%S.", &time);

    return fraction && (uint64_t)timegm(&time) * 1000 + strtoul(fraction, NULL, 10) >= usec / 1000;
}

char *qemu_log_first_error(const char *name, const Uuid *uuid, uint64_t since_usec) {
    _cleanup_free_ char *text = read_tail(name);
    char *rest = NULL, *line;
    bool is_ours = false;

    for (char *mark = text; mark && (mark = strstr(mark, LAUNCH_MARK)); mark++)
        rest = mark;
    if (!rest || rest - text < STAMP_SIZE || !is_since(rest - STAMP_SIZE, since_usec))
        return NULL;

    /* An argument may span lines, so only the last one tells where the command ends. */
    while ((line = strsep(&rest, "\n")) && !streq(line, LAST_ARGUMENT))
        is_ours |= startswith(line, "-uuid ") && strstr(line, uuid->text);
    while (is_ours && (line = strsep(&rest, "\n")))
        if (is_error(line))
            return text_escape(line);
    return NULL;
}
