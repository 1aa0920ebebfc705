/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

/* How the commands that work without nsevd learn about libvirt. */

typedef struct LibvirtDaemon {
    const char *name; /* NULL if none is running */
    double started;   /* in seconds since the epoch */
    long pid;
} LibvirtDaemon;

/* Looks among the processes for the daemon that runs QEMU guests. */
LibvirtDaemon libvirt_find_daemon(const char *sysroot);

/* Asks a daemon that is running already. If there is none, or no answer in time, gives REFUSAL_UNREACHABLE.
 */
int libvirt_query(char **ret_domcaps, uint64_t *ret_version, Error *error);

/* Turns "11.3.0" into libvirt's own count. The version ends at a line's end. */
bool libvirt_version_parse(const char *text, uint64_t *ret);
