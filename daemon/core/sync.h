/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/task.h"

/*
 * A sync makes the ledger agree with libvirt about one domain, and renders its definition if necessary.
 * Events and hooks only request a sync, so it does no harm if they are lost or arrive out of order.
 */
void sync_request(Core *core, const Uuid *uuid, AdmissionMode render_mode);

/* Makes a job wait for a new sync. `next` finds the sync's result in the job's `call`. */
int sync_for_job(Task *job, Step next);

/* Whether a sync with that serial number or an earlier one is still under way. */
bool sync_is_running(const Core *core, uint64_t up_to_serial);
