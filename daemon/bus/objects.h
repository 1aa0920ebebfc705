/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"

/* The manager's object, and one for each guest, which is read from the ledger when it is asked for. */
int objects_add(Bus *bus);

/* Signals the events that are new in the log. Returns whether more are waiting. */
bool objects_announce_events(Bus *bus);
