/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/backend.h"

/* How the commands that work without nsevd learn about libvirt. */

typedef struct LibvirtDaemon {
    const char *name; /* NULL if none is running */
    double started;   /* in seconds since the epoch */
    long pid;
} LibvirtDaemon;

/* Looks among the processes for the daemon that runs the driver's guests. */
LibvirtDaemon libvirt_find_daemon(const LibvirtDriver *driver, const char *sysroot);

/* Never starts the daemon. Gives REFUSAL_UNREACHABLE if it is not running or does not answer in time. */
int libvirt_query(const LibvirtDriver *driver, char **ret_domcaps, uint64_t *ret_version, Error *error);
