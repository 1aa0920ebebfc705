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

/* What virtualization needs, causes before effects: kvm_amd turns ES off if ES has no ASIDs. */
typedef enum Requirement {
    REQUIREMENT_STACK,
    REQUIREMENT_CPU,
    REQUIREMENT_ASIDS,
    REQUIREMENT_KVM_AMD,
    REQUIREMENT_FIRMWARE,
    REQUIREMENT_LIBVIRT,
    REQUIREMENT_QEMU,
    _REQUIREMENT_MAX,
} Requirement;

/* A source that did not answer is no obstacle. */
Obstacle requirement_obstacle(const Probe *probe, Requirement requirement, Variant variant);

/* The facts must have their windows by now. There is no remedy on a stack without passthrough. */
Obstacle passthrough_obstacle(const Probe *probe);
