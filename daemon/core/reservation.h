/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/submission.h"

/*
 * A reservation is a claim with a lifetime, for a guest that libvirt need not know yet. A launch under its
 * UUID takes it over. Lifetimes run on the boot clock, so setting the time of day changes none.
 *
 * A standing reservation has no lifetime, and outlasts launches. It is for a scheduler that counts a stopped
 * guest's resources as taken.
 */

/* A request to reserve. The caller fills in the first members, and keeps this until `done` has run. */
typedef struct Reservation {
    Submission *submission;
    uint64_t lifetime_sec;
    void (*done)(void *userdata);
    void *userdata;
    bool standing;

    int result;
    Error error;
    Guest guest;
    uint64_t deadline_usec; /* when it must be committed; 0 until its XML has been parsed */
    TAILQ_ENTRY(Reservation) link;
} Reservation;

/* Repeating a request renews the reservation, or returns the guest if that has started. */
void reservation_request(Core *core, Reservation *reservation);
/* Requests that came together share one commit, and none is answered before that is on disk. */
void reservation_end_turn(Core *core);

int reservation_renew(Core *core, Guest *guest, uint64_t lifetime_sec, Error *error);
/* Returns REFUSAL_NOT_FOUND, with no reason, if the guest is not reserved or has a job. */
int reservation_cancel(Core *core, const Guest *guest, Error *error);
/* The same, but a stop leaves a standing reservation alone. */
int reservation_stop(Core *core, const Guest *guest, Error *error);

/* Refuses a guest that would take a user past its limit, or that has another guest's name or UUID. */
int reservation_check_newcomer(Core *core, const Caller *caller, const Domain *domain, Error *error);
