/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

/* Asks the guest to reboot, or with `force` resets it. Refuses if the guest would not come back. */
int job_reboot(Core *core, JobOrder *order, bool force, Error *error);
