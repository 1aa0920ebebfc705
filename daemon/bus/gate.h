/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"

/*
 * The checks before a method's handler runs: identify the caller, limit its calls in progress, authorize
 * it, and wait for the ledger to catch up with libvirt. None of these blocks the loop.
 */
void gate_admit(Bus *bus, const Method *method, sd_bus_message *message);
/* Empties the cache of callers. After a reconnection, a unique bus name may belong to someone else. */
void gate_forget_callers(Bus *bus);
