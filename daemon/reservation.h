/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/caller.h"
#include "daemon/manager.h"

/*
 * A reservation is a claim with a lifetime, for a guest that libvirt need not know yet. Any launch under its
 * UUID takes it over. Lifetimes run on the boot clock, so setting the time of day changes none.
 */

/* The same request again renews the reservation, or finds the guest that it has become. */
int reservation_make(Manager *manager, const Caller *caller, Domain *domain, uint64_t lifetime_sec,
                     Guest *ret, Error *error);
int reservation_renew(Manager *manager, Guest *guest, uint64_t lifetime_sec, Error *error);

/* Frees what has run out, and sets the timer for what is next. */
void reservation_expire(Manager *manager);

/* Refuses a guest that would take a user past its limit, or that has another guest's name or UUID. */
int reservation_check_newcomer(Manager *manager, const Caller *caller, const Domain *domain, Error *error);
