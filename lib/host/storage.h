/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdbool.h>

/* Whether what this machine stores is encrypted before its own host sees it. */

typedef enum Storage {
    STORAGE_UNKNOWN,   /* the system's tables cannot be read */
    STORAGE_EXPOSED,   /* nothing shows that it is encrypted */
    STORAGE_ENCRYPTED, /* on dm-crypt throughout, or only in memory */
} Storage;

/* Undoes, in place, the \040 and the like of /proc/swaps and the table of mounts. */
char *storage_unescape(char *path);

/* For a file or directory, which need not exist yet, or for a block device. */
Storage storage_of_path(const char *sysroot, const char *path);
