/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/readings.h"

/* The facts that a probe has found, and what it found them from. */
typedef struct Probe {
    HostFacts facts;
    StringList warnings;
    StringList disagreements; /* those warnings that are about sources with different figures */

    HostReadings readings;
    AsidCounts asids; /* the smallest that any source gives */
    json_t *sources;  /* where each figure came from, by name */
} Probe;
