/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

/* Passes a tenant's sealed secrets, which nsevd cannot read, to the firmware. Launch 0 matches any. */
int job_inject(Core *core, JobOrder *order, uint64_t launch, const SealedSecret *secret, Error *error);
