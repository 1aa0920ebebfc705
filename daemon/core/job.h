/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/caller.h"
#include "daemon/core/task.h"

/*
 * A job is a task that a caller has asked for. It ends with a sync, however it went, so that the ledger
 * follows what libvirt did and not what the job hoped.
 */
typedef struct Job Job;

typedef struct JobOrder {
    Caller caller;
    Uuid uuid;
    char name[DOMAIN_NAME_SIZE];
    char tenant[TENANT_SIZE];
    bool by_nsevd;
    bool dry_run;
    /* Optional. All that the job was given has to last until this has run. */
    void (*done)(void *userdata, const Job *job);
    void *userdata;

    uint64_t id; /* filled in: the job's number in the event log, or 0 if that could not be written */
} JobOrder;

struct Job {
    Task task;
    JobOrder order;
    const char *name;
    uint64_t begun_usec;
    Step undo; /* runs once, if a step fails */
    StringList changes;
    StringList warnings;
    bool unrecorded; /* it has done its work, but the ledger does not show that yet */
};

#define STAYS_UNTIL_NEXT_START "it is running, and stays as it is until its next start"

JobOrder job_order_for(const Guest *guest, const Caller *caller);

/* The members that the type of every job has. */
#define JOB_TYPE(type, first) .size = sizeof(type), .begin = (first), .fail = job_fail, .is_job = true
int job_fail(Task *task);
void job_free(Task *task);

/*
 * Begins a job that is a copy of `wanted`, a struct of the type's kind whose Job is zeroed. Refuses if the
 * guest has a job already, or there are too many.
 */
int job_submit(Core *core, const TaskType *type, const char *name, JobOrder *order, const void *wanted,
               Error *error);
/* Every job's last step. */
int job_settle(Task *task);

/* Asks libvirt's XML who owns the guest, since anybody can reserve the UUID of another's domain. */
int job_check_owner(Job *job);
/* With a caller, counts only that user's. */
size_t job_count(const Core *core, const Caller *caller);
bool job_is_running(const Core *core, uint64_t id);
