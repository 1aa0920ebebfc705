/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/caller.h"
#include "daemon/core/core.h"

/* `remaining` has the names of the guests that still hold something. */
typedef void (*DrainHandler)(void *userdata, int result, const Error *error, const StringList *remaining);

/* Cordons the host, and asks each running guest once to shut down. Only one drain runs at a time. */
int drain_begin(Core *core, const Caller *caller, const char *reason, unsigned timeout_sec, DrainHandler done,
                void *userdata, Error *error);
void drain_drop(Core *core);
