/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"

/* The socket that nsev-hook talks to. */
typedef struct HookServer HookServer;

int hook_server_new(Manager *manager, HookServer **ret, Error *error);
void hook_server_free(HookServer *server);
