/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"
#include "lib/base/blob.h"

/* A guest's states, and every change between them. No other module makes, moves or frees a claim. */

typedef enum Transition {
    ON_RESERVE, /* a caller reserves it */
    ON_HOLD,    /* a job has admitted it, and will ask libvirt to launch it */
    ON_PREPARE, /* libvirt's prepare hook has run */
    ON_STARTED, /* libvirt's started hook has run */
    ON_RUNNING, /* libvirt shows it in one of these three states */
    ON_PAUSED,
    ON_STOPPING,
    ON_END,    /* libvirt shows it as not active */
    ON_REBOOT, /* the same, but a job is going to launch it again */
    ON_LOSS,   /* libvirt went away during a job, which may or may not have launched it */
    ON_CANCEL, /* this and the next two end a reservation */
    ON_EXPIRY,
    ON_DISPLACE, /* a running guest turns out to have its addresses */
    ON_RESTORE,  /* the ledger is from a backup, so it is wrong about what runs */
    _TRANSITION_MAX,
} Transition;

/* All that a guest is to hold, in place of anything that it held. */
typedef struct Claim {
    Guest guest;
    Amounts cost;
    RangeSet ranges;
    bool forced;          /* the guest runs whether or not it fits */
    const char *request;  /* the XML that a caller submitted; NULL keeps the earlier claim's */
    const Domain *domain; /* what is being launched */
    HexText stamp;        /* of the files that an SNP passthrough guest is about to boot */
} Claim;

Claim claim_from_verdict(const Domain *domain, const Verdict *verdict);

/* For the transitions that give a guest what it holds. */
int lifecycle_claim(Core *core, Transition transition, Claim *claim, Error *error);
/* For those that change the state of a claim, or end it. */
int lifecycle_apply(Core *core, Transition transition, const Uuid *uuid, Error *error);
/* Stores a reservation's new expiry. */
int lifecycle_renew(Core *core, const Guest *guest, Error *error);

/* Frees the expired reservations, and sets a timer for the next one. */
void lifecycle_expire(Core *core);
/* Applies ON_RESTORE to every claim. Call it inside a transaction. */
int lifecycle_forget_launches(Core *core, Error *error);
