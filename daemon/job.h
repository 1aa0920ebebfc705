/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/operation.h"

/* What a caller asked for. The request is answered when the job ends. */
typedef struct JobOrder {
    OperationKind kind;
    sd_bus_message *request;
    Uuid uuid;
    Domain *domain; /* to define or create; the job takes it over if it is accepted */
    bool force;
    unsigned timeout_sec;
} JobOrder;

int job_submit(Manager *manager, JobOrder *order, Error *error);

/* The first steps, in job-start.c and job-stop.c. */
int job_begin_launch(Operation *job, VirtCall *call);
int job_begin_stop(Operation *job, VirtCall *call);
