/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/* Making and ending the core. Its owner fills in the loop, the options and the worker. */

/* Opens the ledger, after host_load() has read the configuration. */
int core_open(Core *core, const char *boot_id, Error *error);
/* Connects to libvirt, through the worker. */
int core_start(Core *core);
/* Has to run each time before the loop sleeps. */
void core_end_turn(Core *core);
/* The worker has to be stopped first. No `done` runs for what is under way. */
void core_close(Core *core);
