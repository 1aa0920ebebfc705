/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"

/*
 * What a launch asked for, beside what its hypervisor says of it while it runs. A back end gives that as a
 * list of rows, each with "name", "asked", "reported" and "status".
 */

typedef enum EffectStatus {
    EFFECT_SAME,
    EFFECT_DIFFERS,
    EFFECT_UNKNOWN,   /* the hypervisor did not say */
    EFFECT_REHEARSED, /* it was left out on purpose */
} EffectStatus;

extern const char *const effect_status_names[];

/* Take this before libvirt starts the guest, as it then rewrites the CPU to what QEMU gave. */
json_t *effect_asked(const Domain *domain, Choice choice);

json_t *effect_row(const char *name, const char *asked, const char *reported, EffectStatus status);

static inline bool effect_row_is(json_t *row, EffectStatus status) {
    return member_is(row, "status", effect_status_names[status]);
}
