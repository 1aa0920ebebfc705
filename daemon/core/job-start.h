/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

/*
 * A start: decide, claim, define, launch paused, confirm with QEMU, resume. A guest whose protection is not
 * confirmed is ended before it has run one instruction. For a tenant to attest it, a start can stop short of
 * the last step, which a resume then takes.
 */

/* Takes a domain that has a UUID, and fills in the order from it. Without `run`, it only defines it. */
int job_create(Core *core, JobOrder *order, Candidate *candidate, bool run, bool paused, Error *error);

int job_start(Core *core, JobOrder *order, bool paused, Error *error);
/* Launch 0 stands for any. */
int job_resume(Core *core, JobOrder *order, uint64_t launch, Error *error);

/*
 * The registers of an ES or SNP guest cannot be reset, so its reboot ends QEMU. This launches it again, and
 * keeps its claim meanwhile.
 */
void job_relaunch(Core *core, const Uuid *uuid);

/* Gives a start the real cause of a veto, which libvirt reports only as a failed script. */
void job_note_veto(Core *core, const Uuid *uuid, int r, const Error *error);
