/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/ledger/ledger.h"

/*
 * The audit trail: the newest events, numbered without gaps. The ledger records each of its own changes in
 * the same transaction, so no change is without its event.
 */
typedef struct Event {
    uint64_t sequence;
    uint64_t time_usec;
    const char *kind;
    const char *uuid; /* these three are NULL or empty for an event about the host */
    const char *name;
    const char *tenant;
    const char *detail;
    uint64_t job; /* for the end of a job: the sequence number of its beginning */
    const char *error;
} Event;

/* Fills in the sequence number. */
int trail_record(Ledger *ledger, Event *event, Error *error);

typedef int (*EventVisitor)(const Event *event, void *userdata);
int trail_list(Ledger *ledger, uint64_t after, uint64_t limit, EventVisitor visit, void *userdata,
               Error *error);
/* Visits a job's beginning and then its end, as far as the trail has them. */
int trail_list_job(Ledger *ledger, uint64_t job, EventVisitor visit, void *userdata, Error *error);

/* Visits the last `limit` events about a name or a UUID, oldest first. */
int trail_list_guest(Ledger *ledger, const char *name, const Uuid *uuid, uint64_t limit, EventVisitor visit,
                     void *userdata, Error *error);
/* Both are 0 while there is no event. */
int trail_bounds(Ledger *ledger, uint64_t *ret_first, uint64_t *ret_last, Error *error);
int trail_count_recent(Ledger *ledger, const Uuid *uuid, const char *kind, uint64_t seconds, uint64_t *ret,
                       Error *error);
