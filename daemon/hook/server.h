/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/* The socket that nsev-hook talks to. */
typedef struct HookServer HookServer;

int hook_server_new(Core *core, HookServer **ret, Error *error);
void hook_server_free(HookServer *server);
