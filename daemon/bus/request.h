/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/writer.h"
#include "daemon/core/reconcile.h"
#include "daemon/core/submission.h"

/* One call of a method, from its arrival to its answer. It is the one way in which a reply is deferred. */
typedef struct BusRequest BusRequest;

/* Returns a failure, which becomes the answer, or 0 once it has answered or passed the request on. */
typedef int HandlerFunction(BusRequest *request);
typedef HandlerFunction *Handler;

typedef enum Access {
    ACCESS_ANYBODY,
    ACCESS_GUESTS, /* these two are polkit's actions */
    ACCESS_HOST,
    ACCESS_ROOT,
} Access;

/* How long a method first waits for the ledger to catch up with libvirt. */
typedef enum Wait {
    WAIT_NONE,
    WAIT_BRIEFLY,
    WAIT_STATUS, /* as briefly, but libvirt has to answer a ping. The result says whether it is `stale`. */
    WAIT_JOB,
    WAIT_PROOF, /* as long, and for a ping */
} Wait;

enum {
    /* What is done before the handler runs. */
    FIND_ANY = 1 << 0, /* the guest that the call names */
    FIND_OWN = 1 << 1, /* the same, but it has to be the caller's */
    STRICTLY = 1 << 2, /* a UUID is never taken for a name */
    READ_XML = 1 << 3,
    KEEP_XML = 1 << 4, /* it is to be defined, and so must be the caller's own */
    /* What tells methods apart that share a handler. */
    AS_DEFINITION = 1 << 5,
    PAUSED = 1 << 6,
    QUEUED = 1 << 7,
    REVERSED = 1 << 8,
};

typedef struct Method {
    sd_bus_vtable entry;
    Access access;
    Wait wait;
    Handler handler;
    unsigned flags;
    unsigned limit; /* on the calls under way, of all callers; 0 for none */
    size_t weight;  /* about what its answer can come to, if that is large */
} Method;

/* Each method has some of these, by the same names. The strings are the message's own. */
typedef struct Arguments {
    const char *guest, *uuid, *xml, *source, *reason, *policy, *nonce, *header, *payload, *cursor;
    RequestOptions options;
    uint64_t launch, after, job;
    uint32_t lifetime_sec, timeout_sec, limit;
    int force, change_firmware, dry_run;
} Arguments;

typedef struct Bus {
    Core *core;
    sd_bus *handle;
    TAILQ_HEAD(, BusRequest) requests; /* oldest first */
    struct KnownCaller *callers;
    size_t next_caller; /* to be replaced */
    TAILQ_HEAD(, Listing) listings;
    uint64_t announced_sequence;
    sd_bus_vtable *manager_vtable, *guest_vtable;
    ev_io watcher;
    ev_timer timer, trim_timer, listing_timer;
} Bus;

typedef enum Stage {
    STAGE_UNIDENTIFIED,
    STAGE_AUTHORIZING,
    STAGE_WAITING,
    STAGE_RUNNING,
    STAGE_JOB, /* jobs have limits of their own */
} Stage;

struct BusRequest {
    Bus *bus;
    Core *core;
    sd_bus_message *message;
    const Method *method;
    Arguments arguments;
    Uuid path_uuid;
    size_t size;
    Stage stage;
    Caller caller;
    Guest guest;
    char stale[256]; /* why the ledger may be behind libvirt, or empty */
    Error error;
    Writer reply;

    /* What it may be waiting for, and what runs then. */
    sd_bus_slot *slot;
    Waiter waiter;
    Call call;
    Submission submission;
    Handler next;

    void *state; /* the handler's own */
    void (*free_state)(void *state);
    TAILQ_ENTRY(BusRequest) link;
};

void request_free(BusRequest *request);
int request_find_guest(BusRequest *request, unsigned flags);
void request_run(BusRequest *request, Handler handler);
/* Zeroed, and freed with the request, after `done` if that is not NULL. NULL when out of memory. */
void *request_new_state(BusRequest *request, size_t size, void (*done)(void *state));

/* Each goes on with `next`, after the worker's call, however that went, or after the wait. */
int request_call(BusRequest *request, Call call, Handler next);
int request_wait(BusRequest *request, double patience_sec, bool ping, Handler next);
/* For callbacks of the core. Runs `next`. */
void request_continue(void *userdata);
/* Returns a result, and makes its reasons the request's. */
int request_take(BusRequest *request, int r, const Error *error);

/* The writer of the result's members. */
Writer *request_result(BusRequest *request);
void put_staleness(BusRequest *request);
/* Both free the request. */
int request_answer(BusRequest *request);
void request_fail(BusRequest *request, int r);

/* Reads a request's arguments by the names in its method's row, and notes their size. */
int arguments_read(BusRequest *request);

/* The guest that an object path names. Returns false for any other path. */
bool guest_from_path(const char *path, Uuid *ret);
char *guest_path(const Uuid *uuid);
