/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/task.h"

/*
 * A sync brings the ledger's view of one domain into line with libvirt's, and renders its definition if that
 * is due. Events and hooks only ever prompt a sync, so none has to arrive, or to arrive in order.
 */
void sync_request(Core *core, const Uuid *uuid, AdmissionMode render_mode);

/* Parks a job for a sync of its own. `next` finds the outcome of that in the job's call. */
int sync_for_job(Task *job, Step next);

/* Whether any that was requested up to then is still under way. */
bool sync_is_running(const Core *core, uint64_t up_to_serial);
