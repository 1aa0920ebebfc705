/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/*
 * nsevd as a process: it puts the core together with the worker, the hook's socket and the bus, and runs
 * their loop. Returns on SIGTERM or SIGINT, or fails if the ledger turns out damaged. Guests go on running.
 */
int service_run(const CoreOptions *options, const char *libvirt_uri, Error *error);
