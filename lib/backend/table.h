/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/backend.h"

/* A row for each stack, and then NULL. The first is that of a host with no other's marker. */
extern const Backend *const backends[];
#define DEFAULT_BACKEND (backends[0])

/* Returns NULL if no row has that name. */
const Backend *backend_find(const char *name);
