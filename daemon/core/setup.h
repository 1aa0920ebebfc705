/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/* Starts and stops the core. The caller first fills in its loop, options and worker. */

/* Opens the ledger, after host_load() has read the configuration. */
int core_open(Core *core, const char *boot_id, Error *error);
/* Connects to libvirt, through the worker. */
int core_start(Core *core);
/* Has to run each time before the loop sleeps. */
void core_end_turn(Core *core);
/* Stop the worker first. Work that is still under way is dropped without running its `done`. */
void core_close(Core *core);
