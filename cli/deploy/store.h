/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "lib/base/json-file.h"

/* A tenant's images and deployments, in $XDG_DATA_HOME/nsev. Each has a directory that only the tenant can
 * read. */

#define STORE_IMAGES "images"
#define STORE_GUESTS "guests"

typedef struct Path {
    char text[PATH_MAX];
} Path;

Path path_in(const Path *directory, const char *name);

/* A name is also a host name, so it is safe in a path and in SSH's configuration. */
int store_check_name(const char *name, Error *error);
/* Makes the directory that holds all of one kind. */
int store_open(const char *kind, Path *ret, Error *error);
/* Waits until no other nsevctl is working on that name. Closing the descriptor lets go of it. */
int store_lock(const Path *kind, const char *name, int *ret_fd, Error *error);

/* After a crash, the file has all of its old content or all of the new. */
int store_write(const char *path, const char *text, mode_t mode, Error *error);
int store_write_json(const char *path, json_t *value, Error *error);
int store_read_json(const char *path, json_t **ret, Error *error);
/* Removes a directory that holds only files. One that is missing is no failure. */
int store_remove(const Path *directory, Error *error);
