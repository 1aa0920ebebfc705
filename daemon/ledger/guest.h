/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "policy/decide.h"

/* daemon/core/lifecycle.c has the transitions. */
typedef enum GuestState {
    GUEST_RESERVED, /* a caller has reserved it */
    GUEST_DEFINED,  /* it has no claim, and so holds nothing */
    GUEST_STARTING,
    GUEST_RUNNING,
    GUEST_PAUSED,
    GUEST_STOPPING,
    GUEST_UNKNOWN, /* the connection to libvirt was lost during its start */
    GUEST_HELD,    /* a job is about to launch it; stored as a reservation without an expiry */
    _GUEST_STATE_MAX,
} GuestState;

/* What QEMU said about a launch's protection. */
typedef enum Confirmation {
    CONFIRMATION_PENDING,
    CONFIRMATION_CONFIRMED,
    CONFIRMATION_DENIED,
} Confirmation;

extern const char *const guest_state_names[];
extern const char *const confirmation_names[];

/* The expiry of a standing reservation, which a guest keeps while it runs and returns to when it stops. */
#define EXPIRES_NEVER ((uint64_t)INT64_MAX)

/* A guest in the ledger: its definition if GUEST_DEFINED, and otherwise its claim. */
typedef struct Guest {
    Uuid uuid;
    char name[DOMAIN_NAME_SIZE];
    char tenant[TENANT_SIZE];
    char rule[RULE_NAME_SIZE];
    bool managed;
    GuestState state;
    Protection protection;
    Confirmation confirmation;
    bool check_differs;
    uint64_t expires_usec; /* on CLOCK_BOOTTIME; 0 if it has no reservation, or has run since */
    uint64_t launches;
    uint64_t memory_kib;
    uint64_t memory_mib;
    uint64_t vcpus;
    uint64_t nested_asids; /* an L1's quota, in a claim */
    char problem[4096];    /* lines that say why it cannot start, or should not be running */
} Guest;

/* `verdict` may be NULL for a domain that was not judged. */
void guest_init(Guest *guest, const Domain *domain, const Verdict *verdict);
void guest_set_problem(Guest *guest, const StringList *reasons);

/* Whether libvirt has begun a launch that has not ended. */
static inline bool guest_is_active(const Guest *guest) {
    return guest->state != GUEST_DEFINED && guest->state != GUEST_RESERVED && guest->state != GUEST_HELD;
}

static inline bool guest_is_protected(const Guest *guest) {
    return guest->managed && guest->protection.choice.mechanism != MECHANISM_NONE;
}

static inline bool guest_is_standing(const Guest *guest) {
    return guest->expires_usec == EXPIRES_NEVER;
}

static inline bool guest_runs(const Guest *guest) {
    return guest->state == GUEST_RUNNING || guest->state == GUEST_PAUSED;
}

/* Whether it runs with anything other than what it asked for. */
static inline bool guest_differs(const Guest *guest) {
    return guest_runs(guest) && (guest->check_differs || guest->confirmation == CONFIRMATION_DENIED ||
                                 guest->protection.choice.mechanism == MECHANISM_NONE);
}
