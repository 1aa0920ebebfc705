/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"

/* Writes the members that describe a guest, as its caller may see them. */
int put_guest(BusRequest *request, const Guest *guest);
/* The same by UUID. A guest that is gone, such as a transient one that has stopped, has that alone. */
int put_guest_or_uuid(BusRequest *request, const Uuid *uuid);
