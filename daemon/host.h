/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"

/* What nsevd knows of the host as a whole: its facts, its policy, and whether it takes new guests. */

int host_load(Manager *manager, Error *error);
/*
 * Probes again, once libvirt has described itself. That waits for QEMU and the firmware, so the call does it
 * on the worker. `done` runs on the loop, after the facts have changed unless `result` is not 0.
 */
VirtCall *host_refresh_call_new(Manager *manager,
                                void (*done)(Manager *manager, const Error *error, int result));
/* Keeps the old policy if the new one is bad. */
int host_reload_policy(Manager *manager, Error *error);

/* NULL lifts the cordon. */
int host_set_cordon(Manager *manager, const char *reason, Error *error);

/* The ledger has been compared with libvirt in full, so it knows every guest that runs. */
void host_note_compared(Manager *manager);
/* A launch has failed. If the firmware refused the variant itself, stops offering it until the next reload.
 */
void host_note_launch_failure(Manager *manager, Choice choice, const Error *error);
