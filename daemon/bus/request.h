/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/writer.h"
#include "daemon/core/reconcile.h"
#include "daemon/core/submission.h"

/* One D-Bus method call, from its arrival to its answer. Every deferred reply goes through this. */
typedef struct BusRequest BusRequest;

/* Returns a failure, which becomes the answer, or 0 once it has answered or passed the request on. */
typedef int HandlerFunction(BusRequest *request);
typedef HandlerFunction *Handler;

typedef enum Access {
    ACCESS_ANYBODY,
    ACCESS_GUESTS, /* this and the next need a polkit action */
    ACCESS_HOST,
    ACCESS_ROOT,
} Access;

#define JOB_PATIENCE_SEC 10.0

/* How long a method first waits for the ledger to catch up with libvirt. */
typedef enum Wait {
    WAIT_NONE,
    WAIT_BRIEFLY,
    WAIT_STATUS, /* like WAIT_BRIEFLY, and pings libvirt. The result says whether it is `stale`. */
    WAIT_JOB,
    WAIT_PROOF, /* like WAIT_JOB, and pings libvirt */
} Wait;

enum {
    /* What is done before the handler runs. */
    FIND_ANY = 1 << 0, /* look up the guest that the call names */
    FIND_OWN = 1 << 1, /* likewise, but it must be the caller's */
    STRICTLY = 1 << 2, /* a UUID is never taken for a name */
    READ_XML = 1 << 3,
    KEEP_XML = 1 << 4, /* the XML will be stored, so it must be the caller's own */
    /* These distinguish methods that share a handler. */
    AS_DEFINITION = 1 << 5,
    PAUSED = 1 << 6,
    QUEUED = 1 << 7,
    REVERSED = 1 << 8,
    FORCED = 1 << 9,
    STANDING = 1 << 10,
};

typedef struct Method {
    sd_bus_vtable entry;
    Access access;
    Wait wait;
    Handler handler;
    unsigned flags;
    unsigned limit;      /* the most calls in progress, over all callers; 0 for no limit */
    unsigned user_limit; /* the same for each user other than root */
    size_t weight;       /* roughly how many bytes its answer can take, if that is large */
} Method;

/* A method's arguments, by their D-Bus names. The strings point into the message. */
typedef struct Arguments {
    const char *guest, *uuid, *xml, *source, *reason, *policy, *nonce, *header, *payload, *cursor, *message,
        *tenant, *name;
    const void *data;
    size_t data_size;
    RequestOptions options;
    uint64_t launch, after, job, size, offset;
    uint32_t lifetime_sec, timeout_sec, limit;
    int force, change_firmware, dry_run, enable;
} Arguments;

typedef struct Bus {
    Core *core;
    sd_bus *handle;
    TAILQ_HEAD(, BusRequest) requests; /* oldest first */
    struct KnownCaller *callers;
    size_t next_caller; /* the entry of `callers` to replace next */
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

    /* What the request may be waiting for, and the handler that runs afterwards. */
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
/* Returns zeroed memory, or NULL. It is freed with the request, after the optional `done` has run. */
void *request_new_state(BusRequest *request, size_t size, void (*done)(void *state));

/* Both run `next` later: the first when the call has ended, even in failure, the second after the wait. */
int request_call(BusRequest *request, Call call, Handler next);
int request_wait(BusRequest *request, double patience_sec, bool ping, Handler next);
/* A callback to give to the core. It runs the request's `next` handler. */
void request_continue(void *userdata);
/* Copies the reasons in `error` to the request, and returns `r`. */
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
