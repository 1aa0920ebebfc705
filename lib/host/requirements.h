/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/probe-result.h"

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
