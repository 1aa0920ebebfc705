/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

/*
 * A start has these steps: decide, claim, define, launch paused, confirm with QEMU, resume. If QEMU does
 * not confirm the protection, the guest is destroyed before it has run one instruction. A paused start
 * leaves out the last step, so that a tenant can attest the guest before job_resume() runs it.
 */

/* Defines the domain, which must have a UUID, and with `run` starts it. Fills in the order from it. */
int job_create(Core *core, JobOrder *order, Candidate *candidate, bool run, bool paused, Error *error);

int job_start(Core *core, JobOrder *order, bool paused, Error *error);
/* A launch number of 0 matches any launch. */
int job_resume(Core *core, JobOrder *order, uint64_t launch, Error *error);

/*
 * The registers of an ES or SNP guest cannot be reset, so its reboot ends QEMU. This launches it again, and
 * keeps its claim meanwhile.
 */
void job_relaunch(Core *core, const Uuid *uuid);
/* Refuses if the task's guest has been relaunched too often of late. */
int job_check_relaunch_limit(Task *task, const char *consequence);

/* Gives a start the real cause of a veto, which libvirt reports only as a failed script. */
void job_note_veto(Core *core, const Uuid *uuid, int r, const Error *error);
