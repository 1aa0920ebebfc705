/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

/*
 * Opens the pseudo-terminal of the guest's first console. The caller then talks to QEMU directly, so nsevd
 * buffers nothing, and a console outlives a restart of nsevd.
 */
int job_open_console(Core *core, JobOrder *order, Error *error);
/* For the order's `done`. The descriptor stays the job's. */
int job_console_fd(const Job *job);
