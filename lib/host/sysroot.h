/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <limits.h>

#include "lib/host/fact-value.h"

/* A host's files, read under the directory `root`, or from this machine if that is NULL. */

typedef struct RootedPath {
    char text[PATH_MAX];
} RootedPath;

/* A path that does not fit comes back empty, and so names no file. */
RootedPath sysroot_path(const char *root, const char *path);
bool sysroot_has(const char *root, const char *path);
/* The file's text, trimmed, or NULL if it cannot be read. */
char *sysroot_read(const char *root, const char *path);
bool sysroot_parameter_is_on(const char *root, const char *path);
/* The number that is all of a file, or AMOUNT_UNKNOWN. */
uint64_t sysroot_read_number(const char *root, const char *path, int base);

/* A program's output, or NULL if it fails. Under a root nothing is run, and the file `recording` is read. */
char *sysroot_run(const char *root, const char *recording, const char *const *argv, uint64_t timeout_sec);

/* The rest of the first line that begins with `key` and then a blank or a colon; NULL if there is none. */
const char *lines_find(const char *text, const char *key);
/* Whether that line has this word. */
bool lines_have_word(const char *text, const char *key, const char *word);
/* The number that follows that key, or AMOUNT_UNKNOWN. */
uint64_t lines_number(const char *text, const char *key, int base);
