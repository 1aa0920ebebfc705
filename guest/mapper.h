/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

/* Device-mapper devices of one target each. libdevmapper would need udev, and cannot be linked statically. */

#define SECTOR_SIZE 512

typedef struct Mapping {
    const char *name;
    const char *uuid; /* or NULL */
    bool read_only;
    const char *target;
    uint64_t sectors;
    char parameters[512]; /* wiped once they are loaded, as they may hold a key */

    char node[32]; /* set once it exists */
} Mapping;

/* Makes the device, or gives an existing one a new table. */
int mapping_load(Mapping *mapping, Error *error);
int mapping_read_status(const Mapping *mapping, char *ret, size_t size, Error *error);
