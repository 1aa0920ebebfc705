/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/operation.h"

/* What a caller asked for. */
typedef struct JobOrder {
    OperationKind kind;
    Caller caller;
    sd_bus_message *request; /* if set, it is answered when the job ends */
    Uuid uuid;
    const char *name;
    const char *tenant;
    Domain *domain; /* to define or create; the job takes it over if it is accepted */
    const RequestOptions *options;
    bool by_nsevd;
    bool force; /* for an adoption: it may change the firmware */
    bool dry_run;
    unsigned timeout_sec;
    bool stay_paused;
    uint64_t launch;    /* the one to resume or inject into; 0 for any */
    const char *packet; /* for VIRT_SET_SECRET */

    uint64_t id; /* filled in: the job's number in the audit trail */
} JobOrder;

JobOrder job_order_for(const Guest *guest, OperationKind kind, const Caller *caller);
int job_submit(Manager *manager, JobOrder *order, Error *error);
/* libvirt has the last word on whose a UUID is: a reservation may share it with a domain that is not nsev's.
 */
int job_check_owner(Operation *job, const VirtInfo *info);
void job_record_end(Operation *job);

/* QEMU is exiting because its guest rebooted, which encrypted registers do not survive. */
void job_note_reboot(Manager *manager, const Uuid *uuid);

/* The first steps, each in its own file. */
int job_begin_launch(Operation *job, VirtCall *call);
int job_begin_relaunch(Operation *job, VirtCall *call);
int job_begin_injection(Operation *job, VirtCall *call);
int job_begin_stop(Operation *job, VirtCall *call);
int job_begin_adoption(Operation *job, VirtCall *call);
