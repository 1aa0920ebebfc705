/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/* The connection to the system bus, driven by the libev loop and made again if it is lost. */
typedef struct Bus Bus;

int bus_new(Core *core, Bus **ret, Error *error);
/* Has to run each time before the loop sleeps. */
void bus_end_turn(Bus *bus);
/* Drops the requests that are under way, so the core has to be closed first. */
void bus_free(Bus *bus);
