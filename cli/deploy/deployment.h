/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/deploy/store.h"
#include "lib/attest/unlock.h"

/* The tenant's private key for one guest, in that deployment's directory. */
#define SSH_KEY "id_ed25519"

/* What a tenant keeps about one guest. Only this, and nothing that the host says, decides who gets its key.
 */
typedef struct Deployment {
    const char *name;
    Path directory;
    int lock;
    /*
     * deployment.json. It has "uuid" and "options" from the start. Once a launch is wanted, it has that
     * launch's "xml", "initdata" and "files". "started" is the XML that the host was last given. Once the key
     * is "released" the data disk may hold something, and once it is "formatted" it must.
     */
    json_t *record;
} Deployment;

#define NO_DEPLOYMENT {.lock = -1}

void deployment_done(Deployment *deployment);

/* Locks and reads it. One that does not exist is refused, or else begun in memory. */
int deployment_open(const char *name, bool may_be_new, Deployment *ret, Error *error);
/* Adds the name of each that has a launch. */
int deployment_list(StringList *names, Error *error);

/* Takes the value over. */
int deployment_set(Deployment *deployment, const char *key, json_t *value);
int deployment_save(const Deployment *deployment, Error *error);

/* Makes the directory, the disk key and the SSH key, unless they are there. */
int deployment_make_keys(const Deployment *deployment, Error *error);
int deployment_read_key(const Deployment *deployment, DiskKey *ret, Error *error);

/* Our own copy of the launch's "firmware", "kernel" or "initrd". */
Path deployment_file(const Deployment *deployment, const char *part);

/* Writes a decision to standard error and to decisions.log. */
void deployment_log(const Deployment *deployment, const char *format, ...) _printf_(2, 3);
