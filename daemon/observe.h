/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/operation.h"

/* Compares what each running guest asked for with what QEMU and KVM report: at its launch, and now and then.
 */

/* Belongs in the transaction that makes the launch's claim. */
int observe_note_launch(Manager *manager, const Domain *domain, Choice choice, Error *error);

/* The last step of a sync. */
int observe_if_due(Operation *operation);

/* Makes every observation so far too old, so that each guest's next sync makes another. */
void observe_expire(Manager *manager);
void observe_start_timer(Manager *manager);

/* Adds "effect" and its age to a running guest's status, once there is an observation. */
int observe_add_status(Manager *manager, const Guest *guest, json_t *status, Error *error);
