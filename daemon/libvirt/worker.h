/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/*
 * Runs the core's calls, and passes libvirt's events to the core. Any libvirt call can block behind a hook
 * that is waiting for nsevd's loop, so the calls run on other threads. For the same reason, the loop never
 * takes a lock that is held during such a call.
 */
typedef struct Worker Worker;

/* Creates the core's worker, of which a process can have one. With no `uri`, it uses the back end's. */
int worker_new(Core *core, const char *uri, Worker **ret, Error *error);
/* Forgets unfinished calls. Returns false, having freed nothing, if a thread is stuck in one. */
bool worker_stop(Worker *worker);
