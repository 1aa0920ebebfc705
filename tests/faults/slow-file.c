/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * Preloaded into nsevd, this puts any file whose name ends in ".slow" on a file system that hangs. A look at
 * it makes FILE.waiting, and lasts until somebody removes that.
 */

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int stat(const char *restrict file, struct stat *restrict buf) {
    const char *suffix = strrchr(file, '.');
    char waiting[PATH_MAX];

    if (suffix && strcmp(suffix, ".slow") == 0) {
        snprintf(waiting, sizeof(waiting), "%s.waiting", file);
        close(creat(waiting, 0600));
        while (access(waiting, F_OK) == 0)
            usleep(10000);
    }
    return fstatat(AT_FDCWD, file, buf, 0);
}
