/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"
#include "lib/base/uuid.h"

typedef struct Ledger Ledger;

/*
 * The event log: each tenant's newest events, in one sequence. The ledger records each of its own changes in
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
int events_add(Ledger *ledger, Event *event, Error *error);
/* For the ledger itself. Each adds an event about the row with that UUID, if there is one. */
int events_add_for_claim(Ledger *ledger, const Uuid *uuid, const char *kind, const char *detail,
                         Error *error);
int events_add_for_definition(Ledger *ledger, const Uuid *uuid, const char *kind, Error *error);

typedef int (*EventVisitor)(const Event *event, void *userdata);
int events_list(Ledger *ledger, uint64_t after, uint64_t limit, EventVisitor visit, void *userdata,
                Error *error);
/* Visits a job's end, or if it has none its beginning. */
int events_find_job(Ledger *ledger, uint64_t job, EventVisitor visit, void *userdata, Error *error);

/* Visits the last `limit` events about a name or a UUID, oldest first. */
int events_list_guest(Ledger *ledger, const char *name, const Uuid *uuid, uint64_t limit, EventVisitor visit,
                      void *userdata, Error *error);
/* The numbers of the newest event that was trimmed, and of the newest of all. Each is 0 if there is none. */
int events_bounds(Ledger *ledger, uint64_t *ret_dropped, uint64_t *ret_last, Error *error);
int events_last_time(Ledger *ledger, uint64_t *ret_usec, Error *error);
/* Whether the log has an event of exactly that time, or has been trimmed past it. */
int events_have_seen(Ledger *ledger, uint64_t usec, uint64_t *ret, Error *error);
int events_count_recent(Ledger *ledger, const Uuid *uuid, const char *kind, uint64_t seconds, uint64_t *ret,
                        Error *error);
