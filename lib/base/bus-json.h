/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <systemd/sd-bus.h>

#include "lib/base/json-file.h"

/*
 * Results cross the bus as a{sv}, so that later releases can add members. Strings, whole numbers and booleans
 * are s, x and b; lists are as or aa{sv}. D-Bus has no null, so a null member is left out.
 */
int bus_append_json(sd_bus_message *message, json_t *object);
/* One member's value on its own, for a property. */
int bus_append_json_member(sd_bus_message *message, const char *key, json_t *value);
int bus_read_json(sd_bus_message *message, json_t **ret);
