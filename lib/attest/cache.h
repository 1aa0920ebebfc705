/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/blob.h"

/*
 * Files from the key service. Nothing in it is trusted or needed: readers check what they
 * find, and a cache that cannot be written only makes for more fetches. Names are relative paths.
 */
typedef struct Cache {
    char *directory; /* NULL if there is none */
    int failure;     /* the errno of a write that failed */
} Cache;

/* It is the user's own, in $XDG_CACHE_HOME/nsev/kds. */
int cache_init(Cache *cache);
void cache_done(Cache *cache);

bool cache_read(const Cache *cache, const char *name, Blob *ret, uint64_t *ret_age_sec);
void cache_write(Cache *cache, const char *name, const Blob *contents);
void cache_remove(const Cache *cache, const char *name);
/* Adds the name of each file in one of its directories. */
void cache_list(const Cache *cache, const char *directory, StringList *names);

/* The deadline is on CLOCK_MONOTONIC. Close the descriptor, which may be -1, to unlock. */
bool cache_lock(Cache *cache, uint64_t deadline_usec, int *ret_fd);
