/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"

/*
 * All that comes before a method's handler: who is calling, whether they have too much under way, whether
 * they may, and the wait for libvirt. None of it blocks the loop.
 */
void gate_admit(Bus *bus, const Method *method, sd_bus_message *message);
/* A unique name means the same caller only for one connection to the bus. */
void gate_forget_callers(Bus *bus);
