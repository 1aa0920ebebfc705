/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/job.h"

/* Sets whether libvirt starts a guest when the host does, for a tenant who cannot use virsh. */
int job_set_autostart(Core *core, JobOrder *order, bool enable, Error *error);
