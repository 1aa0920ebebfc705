/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

/* Each succeeds if there is nothing left to do. With no timeout, a shutdown only asks the guest. */
int job_stop(Core *core, JobOrder *order, bool force, unsigned timeout_sec, Error *error);
int job_delete(Core *core, JobOrder *order, bool force, Error *error);
/* Like a stop without a timeout, but it also takes a paused guest, and notes the guest for an undrain. */
int job_drain(Core *core, const Guest *guest, bool force, Error *error);
/* A job that does nothing, for a caller who expects one after cancelling a reservation. */
int job_note_cancellation(Core *core, JobOrder *order, Error *error);
