/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

/* Passes a tenant's sealed secrets to the firmware. nsevd has no key to them. Launch 0 stands for any. */
int job_inject(Core *core, JobOrder *order, uint64_t launch, const SealedSecret *secret, Error *error);
