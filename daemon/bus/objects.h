/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"

/* sd-bus lets anybody call these; each handler that changes something asks bus_authorize(). */
#define METHOD(name, arguments, handler)                                                           \
    SD_BUS_METHOD_WITH_ARGS(name, SD_BUS_ARGS(arguments), SD_BUS_RESULT("a{sv}", result), handler, \
                            SD_BUS_VTABLE_UNPRIVILEGED)

int bus_add_manager_object(sd_bus *bus, Manager *manager);
int bus_add_guest_objects(sd_bus *bus, Manager *manager);

/* Signals the events that are new in the trail. Returns whether more are waiting. */
bool bus_announce_events(sd_bus *bus, Manager *manager);

/* The guest that an object path names. Returns false for any other path. */
bool bus_guest_from_path(const char *path, Uuid *ret);
char *bus_guest_path(const Uuid *uuid);
