/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"

int bus_add_manager_object(sd_bus *bus, Manager *manager);
int bus_add_guest_objects(sd_bus *bus, Manager *manager);

/* Start, Stop and Delete. The manager's take the guest as their first argument; a guest's own do not. */
int bus_method_guest_job(sd_bus_message *request, void *manager, sd_bus_error *error);

/* The guest that an object path names. Returns false for any other path. */
bool bus_guest_from_path(const char *path, Uuid *ret);
char *bus_guest_path(const Uuid *uuid);
