/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/facts.h"
#include "lib/host/settings.h"

/* Where a domain is to run. */
typedef struct Target {
    HostFacts host;
    Settings settings;
    bool withdrawn[_VARIANT_MAX]; /* offered under virtualization, but the firmware has refused it since */
    bool rehearse;                /* decide as for the host, but leave encryption out */
} Target;

#define REHEARSAL_STACK "rehearsal"

static inline const char *target_stack_name(const Target *target) {
    return target->rehearse ? REHEARSAL_STACK : stack_names[target->host.stack];
}

/* Whether libvirt's <launchSecurity> sets up the protection. Otherwise QEMU arguments do. */
static inline bool target_uses_launch_security(const Target *target, Choice choice) {
    return !target->rehearse && choice.mechanism == MECHANISM_VIRTUALIZATION;
}
