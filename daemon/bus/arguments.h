/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"

/* Reads a request's arguments by the names in its method's row, and notes their size. */
int arguments_read(BusRequest *request);

/* The guest that an object path names. Returns false for any other path. */
bool guest_from_path(const char *path, Uuid *ret);
char *guest_path(const Uuid *uuid);
