/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/caller.h"
#include "daemon/core/task.h"

/*
 * A job is a task that a caller has asked for. Whether it succeeds or fails, it ends with a sync (see
 * sync.h), so that the ledger records what libvirt really did.
 */
typedef struct Job Job;

typedef struct JobOrder {
    Caller caller;
    Uuid uuid;
    char name[DOMAIN_NAME_SIZE];
    char tenant[TENANT_SIZE];
    bool by_nsevd;
    bool dry_run;
    /* Optional. Everything passed to the job must stay valid until this has run. */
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
 * Begins a job from a copy of `wanted`, which is the type's own struct with its Job member zeroed. Refuses
 * if the guest already has a job, or if there are too many jobs.
 */
int job_submit(Core *core, const TaskType *type, const char *name, JobOrder *order, const void *wanted,
               Error *error);
/* Every job's last step. */
int job_settle(Task *task);

/* Checks the owner in libvirt's XML, not the ledger, as anybody can reserve the UUID of another's domain. */
int job_check_owner(Job *job);
/* Counts the jobs under way: all of them, or only the caller's if one is given. */
size_t job_count(const Core *core, const Caller *caller);
bool job_is_running(const Core *core, uint64_t id);
