/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/caller.h"
#include "daemon/manager.h"

/*
 * A chain of libvirt calls about one domain. A domain's operations run one at a time, in order. A job is one
 * that a caller asked for; the others are syncs. Every job ends with a sync, however it went, so that the
 * ledger follows what libvirt did and not what the job hoped.
 */
typedef enum OperationKind {
    OPERATION_SYNC,
    OPERATION_DEFINE,
    OPERATION_CREATE,
    OPERATION_START,
    OPERATION_RELAUNCH,
    OPERATION_INJECT,
    OPERATION_RESUME,
    OPERATION_ADOPT,
    OPERATION_DISOWN,
    OPERATION_SHUTDOWN,
    OPERATION_DESTROY,
    OPERATION_DELETE,
} OperationKind;

#define JOBS_MAX 256

/*
 * A step gets the finished call (NULL for the first), and either returns a failure or passes the operation on
 * with one of operation_call(), sync_settle(), operation_park() and operation_finish().
 */
typedef int (*Step)(Operation *operation, VirtCall *call);

struct Operation {
    Manager *manager;
    OperationKind kind;
    Uuid uuid;
    uint64_t serial;
    bool begun;
    bool parked;    /* it is waiting, and lets later operations pass */
    bool settling;  /* it has reached its sync */
    bool overtaken; /* a hook came during the current call, so the answer may be out of date */
    Step next;
    Step undo; /* runs once, if a step fails */
    unsigned attempts;
    ev_timer timer;

    /* For syncs. */
    bool released; /* the domain's last hook was its release, which this sync is to check */
    AdmissionMode render_mode;
    char *replaced_xml;
    unsigned fruitless;
    unsigned questions; /* to QEMU, that failed */

    /* For jobs. */
    uint64_t id;
    uint64_t begun_usec;
    Caller caller;
    sd_bus_message *request;
    char name[DOMAIN_NAME_SIZE];
    char tenant[TENANT_SIZE];
    Domain *domain;
    char *request_xml; /* that domain as it was asked for, to know a repeated request by */
    char *options[_REQUEST_FIELD_MAX];
    Choice choice;
    bool force;
    bool dry_run;
    unsigned timeout_sec;
    bool stay_paused;
    uint64_t launch;
    char *packet;
    bool defined_it;
    bool launching;
    bool launched_it;
    int veto;
    Error veto_error;
    StringList changes;
    StringList warnings;
    int result;
    Error error;

    TAILQ_ENTRY(Operation) link;
};

Operation *operation_new(Manager *manager, OperationKind kind, const Uuid *uuid, Step first);
/* For one that was never enqueued. */
void operation_free(Operation *operation);
DEFINE_CLEANUP(Operation *, operation_free)

/* Takes the operation over. It may have finished by the time that this returns. */
void operation_enqueue(Operation *operation);
void operation_drop_all(Manager *manager);

int operation_call(Operation *operation, VirtVerb verb, const char *text, const char *expected, Step next);
/* Returns the call's result, and makes its reasons the operation's. */
int operation_check(Operation *operation, VirtCall *call);
/* Runs `next` after the time given, or as soon as operation_wake() is called. */
int operation_park(Operation *operation, double seconds, Step next);
void operation_wake(Manager *manager, const Uuid *uuid);
int operation_finish(Operation *operation);

Operation *operation_find_job(Manager *manager, const Uuid *uuid);
/* With a caller, counts only that user's. */
size_t operation_count_jobs(const Manager *manager, const Caller *caller);
bool operation_syncs_running(const Manager *manager, uint64_t up_to_serial);

void operation_note_hook(Manager *manager, const Uuid *uuid);
void operation_note_release(Manager *manager, const Uuid *uuid);
/* Gives a job the real cause of a veto, which libvirt reports only as a failed script. */
void operation_note_veto(Manager *manager, const Uuid *uuid, int r, const Error *error);
