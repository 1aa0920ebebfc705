/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/host/range.h"

/* What a launch asked for, beside what QEMU and KVM say of it while it runs. */

typedef enum EffectStatus {
    EFFECT_SAME,
    EFFECT_DIFFERS,
    EFFECT_UNKNOWN,   /* QEMU did not say */
    EFFECT_REHEARSED, /* it was left out on purpose */
} EffectStatus;

extern const char *const effect_status_names[];

/* Take this before libvirt starts the guest, as it then rewrites the CPU to what QEMU gave. */
json_t *effect_asked(const Domain *domain, Choice choice);

/* The QMP commands whose answers effect_compare() needs, by name. */
json_t *effect_questions(json_t *asked);

/*
 * `answers` has the "return" of each command that QEMU took. `ranges` are those that the guest was given, of
 * which its RAM may fill only a part. Gives a list of objects with "name", "asked", "reported" and "status".
 */
json_t *effect_compare(json_t *asked, const RangeSet *ranges, json_t *answers, bool rehearse);

static inline bool effect_row_is(json_t *row, EffectStatus status) {
    return member_is(row, "status", effect_status_names[status]);
}
