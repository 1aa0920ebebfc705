/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <stdatomic.h>

#include "lib/attest/unlock.h"

/* How far the boot has come. It is in memory that init shares with the agent, which tells the tenant. */
typedef struct Progress {
    _Atomic InitState state; /* set after the members that belong to it */
    char cause[1024];
    char host_key[128];
    int kernel_log;
} Progress;

Progress *progress_new(void);
void progress_fail(Progress *progress, int r, const Error *error);

/* Says which block the kernel has refused, if it has logged one since the last call. */
bool progress_find_damage(Progress *progress, bool only_of_root, Error *error);
