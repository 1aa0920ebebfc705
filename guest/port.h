/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

/* The guest's end of its channel. */

/* Returns the answer to a message, or NULL for none. */
typedef char *PortHandler(const char *message, void *userdata);

/* Waits for the port to appear, and then answers each message on it. Returns only if it cannot. */
int port_serve(PortHandler *handler, void *userdata, Error *error);
