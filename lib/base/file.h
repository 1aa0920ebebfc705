/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "lib/base/macro.h"

DEFINE_CLEANUP(DIR *, closedir)

/* These need only libc, and return 0 or a negative errno. */

/* The result is NUL-terminated. More than `limit` bytes give -EFBIG. */
int fd_read_all(int fd, size_t limit, char **ret_bytes, size_t *ret_size);
int file_read_all(const char *path, size_t limit, char **ret_text);

int fd_write_all(int fd, const void *bytes, size_t size);

/* Syncs a file that was opened with O_TMPFILE, and gives it its name for good. It replaces nothing. */
int file_link_durably(int fd, const char *path);
int file_sync_parent(const char *path);

/* Readers see the old content or the new, never a part. For files under /run, so nothing is synced. */
int file_replace(const char *path, const char *text);
/* The same for a file that has to outlast a power cut. */
int file_replace_durably(const char *path, const char *text, mode_t mode);

/* Only true if nothing at all is there. A broken link or a closed directory is for the reader to report. */
bool file_is_absent(const char *path);

/* Makes one world-readable directory, unless it is there. */
int directory_ensure(const char *path);
