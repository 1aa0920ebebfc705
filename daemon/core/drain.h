/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/* `remaining` has the names of the guests that still hold something. */
typedef void (*DrainHandler)(void *userdata, int result, const Error *error, const StringList *remaining);

typedef struct DrainOrder {
    const char *reason;
    unsigned timeout_sec;
    bool force; /* after that time, kill the guests and cancel the reservations that remain */
    DrainHandler done;
    void *userdata;
} DrainOrder;

/* Cordons the host, and asks each guest once to shut down. A forced drain replaces one that is under way. */
int drain_begin(Core *core, const DrainOrder *order, Error *error);
void drain_drop(Core *core);
