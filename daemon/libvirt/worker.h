/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/*
 * Makes the core's calls, and tells it what libvirt announces. Any libvirt call can block behind a hook that
 * is waiting for the loop, so calls run on threads of their own, and the loop only ever takes locks that are
 * never held over one.
 */
typedef struct Worker Worker;

/* Makes it the core's worker. There can be one in a process. With no `uri`, it uses the back end's. */
int worker_new(Core *core, const char *uri, Worker **ret, Error *error);
/* Forgets unfinished calls. Returns false, having freed nothing, if a thread is stuck in one. */
bool worker_stop(Worker *worker);
