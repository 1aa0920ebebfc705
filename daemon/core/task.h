/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/*
 * A task is a chain of steps and calls about one domain. A domain's tasks run one at a time, in order.
 * Each kind of task has its own struct, whose first member is a Task.
 */
typedef struct Task Task;

/* A step either returns a failure, or passes the task on with one of the functions below, which return 0. */
typedef int (*Step)(Task *task);

typedef struct TaskType {
    size_t size;
    Step begin;
    Step fail; /* runs after any step that has failed */
    void (*free)(Task *task);
    bool is_job;
    bool stops_guest;
    bool forces, yields_to_force; /* a forced stop may overtake a job that waits for the guest or its QEMU */
    bool yields_to_relaunch;      /* if the guest reboots meanwhile, its relaunch may queue behind this */
    bool keeps_claim;             /* the guest is rebooting, so it keeps its resources */
} TaskType;

struct Task {
    Core *core;
    const TaskType *type;
    Uuid uuid;
    uint64_t serial;
    bool begun;
    bool parked;    /* it is waiting, and lets later tasks pass */
    bool settling;  /* a job has done its work, and waits for its last sync */
    bool overtaken; /* a hook came during the last call, so the answer may be out of date */
    bool released;  /* the release hook has run, and this sync is to confirm it */
    Step next;
    ev_timer timer;

    Call call;
    bool call_may_fail;
    const Target *target; /* for the worker */
    DomainInfo info;      /* from the last inspection */
    Admission admission;  /* the last one */
    Inquiry inquiry;
    uint64_t asked_launch; /* the launch that `inquiry` is about */

    int result; /* the first failure */
    Error error;
    TAILQ_ENTRY(Task) link;
};

/* Allocates a task, and puts it at the end of the queue. */
void *task_new(Core *core, const TaskType *type, const Uuid *uuid);
/* Begins the domain's oldest task unless one is under way. The task may be freed on return. */
void task_advance(Core *core, Uuid uuid);
void task_drop_all(Core *core);

/* Runs `next` once the call has succeeded. */
int task_call(Task *task, Call call, Step next);
/* Runs `next` whether the call succeeds or fails. */
int task_try(Task *task, Call call, Step next);
/* The call that puts a question to the guest's hypervisor. It replaces the task's last inquiry. */
Call task_inquiry(Task *task, int (*ask)(Inquiry *inquiry), Inquiry inquiry);
/* Asks the guest's hypervisor a question whose answer is `inquiry.yes`, and then runs `next`. */
int task_inquire(Task *task, int (*ask)(Inquiry *inquiry), Inquiry inquiry, Step next);
/* Copies the last call's reasons to the task, and returns that call's result. */
int task_take_result(Task *task);

enum {
    INSPECT_SAVED = 1,     /* also read its managed save's XML */
    INSPECT_AND_CHECK = 2, /* also check its definition for admission */
};

/* Reads and parses the domain's XML into `info`. */
int task_inspect_with(Task *task, unsigned flags, Step next);
#define task_inspect(task, next) task_inspect_with((task), 0, (next))
/* Refuses if some of that XML was too large to read. */
int task_require_xml(Task *task);

#define TASK_FOREVER (-1.0)
/* Both run `next` after that time, or at task_resume(). Other tasks may overtake a parked one. */
int task_sleep(Task *task, double seconds, Step next);
int task_park(Task *task, double seconds, Step next);
void task_resume(Task *task);
/* Resumes the domain's tasks that are parked for a limited time. */
void task_wake(Core *core, const Uuid *uuid);
int task_finish(Task *task);

#define FOREACH_TASK_OF(task, core, id)                                                     \
    for (Task *task = TAILQ_FIRST(&(core)->tasks); (task); (task) = TAILQ_NEXT(task, link)) \
        if (uuid_equal(&(task)->uuid, (id)))

/* The domain's newest job, or NULL. */
Task *task_find_job(Core *core, const Uuid *uuid);
