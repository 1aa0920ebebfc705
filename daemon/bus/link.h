/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"

/* The connection to the system bus, driven by the libev loop and made again if it is lost. */
typedef struct BusLink BusLink;

int bus_link_new(Manager *manager, BusLink **ret, Error *error);
void bus_link_free(BusLink *link);
