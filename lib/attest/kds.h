/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/blob.h"

/* A client of AMD's Key Distribution Service or a mirror. Users of one cache take turns to fetch. */
typedef struct Kds {
    char *url;
    /*
     * Nothing in the cache is trusted or needed: readers check what they find, and a cache that cannot be
     * written only makes for more fetches. It is the user's own, in $XDG_CACHE_HOME/nsev/kds.
     */
    char *cache;            /* NULL if there is none */
    int cache_failure;      /* the errno of a write that failed */
    bool offline;           /* use the cache alone */
    uint64_t deadline_usec; /* for all its fetches together */
} Kds;

int kds_init(Kds *kds, const char *url, uint64_t timeout_sec, bool offline, Error *error);
void kds_done(Kds *kds);

/* Stops requests to AMD, which has no certificates under another root. A mirror is still asked. */
void kds_leave_amd_alone(Kds *kds);

typedef struct KdsItem {
    const char *what;   /* for messages */
    const char *option; /* how to give it instead */
    const char *resource;
    const char *cache_name;
    uint64_t refresh_sec; /* an older copy serves only if a new one cannot be had; 0 for never */

    /* Only what passes is put in the cache or taken from it. A reply is returned even if it does not. */
    bool (*is_valid)(const Blob *blob, const void *context);
    const void *context;
} KdsItem;

/* REFUSAL_BUSY means "try later", and REFUSAL_NOT_FOUND that neither the cache nor the service has it. */
int kds_get(Kds *kds, const KdsItem *item, Blob *ret, Error *error);

/* Says so if the cache could not be written. */
void kds_add_warnings(const Kds *kds, StringList *warnings);

/* Names in the cache are relative paths. */
void cache_remove(const Kds *kds, const char *name);
/* Adds the name of each file in one of its directories. */
void cache_list(const Kds *kds, const char *directory, StringList *names);
