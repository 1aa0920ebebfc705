/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"
#include "lib/host/probe.h"

/* What nsevd knows of the host as a whole: its facts, its policy, and whether it takes new guests. */

int host_load(Core *core, Error *error);
void host_unload(Core *core);
int host_take_facts(Core *core, const Probe *found, Error *error);

/* Keeps the old policy if the new one is bad. */
int host_reload_policy(Core *core, Error *error);
/* Tells the hook and the filter how long to wait, and to which names the policy gives a default request. */
int host_publish(Core *core, Error *error);

/* Reads the cordon from the ledger, or from a file beside it if the ledger was replaced and has none. */
int host_load_cordon(Core *core, Error *error);
/* NULL lifts the cordon, and "" keeps any reason that it has. */
int host_set_cordon(Core *core, const char *reason, Error *error);

/* The ledger has been compared with libvirt in full, so it knows every guest that runs. */
void host_note_compared(Core *core);
/* If a launch failed because the SEV firmware refuses its variant, stops offering it until a reload. */
void host_note_launch_failure(Core *core, Choice choice, const Error *error);
