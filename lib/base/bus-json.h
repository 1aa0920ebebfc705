/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <systemd/sd-bus.h>

#include "lib/base/json-file.h"

/* Reads a result of nsevd's. s, x and b become strings, integers and booleans, and a{sv} an object. */
int bus_read_json(sd_bus_message *message, json_t **ret);
