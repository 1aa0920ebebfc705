/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"
#include "lib/base/error.h"

#define CLIENTS_MAX 32

/* Connections to nsevd that stay open, each with one call under way at a time. */
typedef struct Clients Clients;

/* `address` is a bus's, or NULL for the sandbox's own. */
int clients_new(const char *address, Mechanism mechanism, Clients **ret, Error *error);
void clients_free(Clients *clients);
DEFINE_CLEANUP(Clients *, clients_free)

/* Guests are numbered. These share `count` of them among the clients, and fail if any call does. */
int clients_reserve(Clients *clients, uint64_t first, uint64_t count, Error *error);
int clients_delete(Clients *clients, uint64_t first, uint64_t count, Error *error);
