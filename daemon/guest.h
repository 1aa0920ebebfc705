/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "policy/decide.h"

typedef enum GuestState {
    GUEST_RESERVED,
    GUEST_DEFINED,
    GUEST_STARTING,
    GUEST_RUNNING,
    GUEST_PAUSED,
    GUEST_STOPPING,
    GUEST_UNKNOWN,
} GuestState;

/* What QEMU said about a launch's protection. */
typedef enum Confirmation {
    CONFIRMATION_PENDING,
    CONFIRMATION_CONFIRMED,
    CONFIRMATION_DENIED,
} Confirmation;

extern const char *const guest_state_names[];
extern const char *const confirmation_names[];

/* A guest as the ledger knows it: its definition if GUEST_DEFINED, and otherwise the launch that holds a
 * claim. */
typedef struct Guest {
    Uuid uuid;
    char name[DOMAIN_NAME_SIZE];
    char tenant[TENANT_SIZE];
    char rule[RULE_NAME_SIZE];
    bool managed;
    GuestState state;
    Protection protection;
    Confirmation confirmation;
    bool effect_differs;
    uint64_t expires_usec; /* on CLOCK_BOOTTIME; 0 unless it is a reservation that a caller made */
    uint64_t launches;
    uint64_t memory_kib;
    uint64_t memory_mib;
    uint64_t vcpus;
    uint64_t nested_asids; /* an L1's quota, in a claim */
    char problem[4096];    /* lines that say why it cannot start, or should not be running */
} Guest;

/* `verdict` may be NULL for a domain that was not judged. */
void guest_init(Guest *guest, const Domain *domain, const Verdict *verdict, GuestState state);
void guest_set_problem(Guest *guest, const StringList *reasons);

static inline bool guest_runs(const Guest *guest) {
    return guest->state == GUEST_RUNNING || guest->state == GUEST_PAUSED;
}

/* Whether it runs with anything other than what it asked for. */
static inline bool guest_differs(const Guest *guest) {
    return guest_runs(guest) && (guest->effect_differs || guest->confirmation == CONFIRMATION_DENIED ||
                                 guest->protection.choice.mechanism == MECHANISM_NONE);
}

json_t *guest_to_json(const Guest *guest, const Target *target, const RangeSet *ranges);
