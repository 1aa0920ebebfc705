/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/caller.h"
#include "daemon/manager.h"

/* polkit's names for what a user other than root may be allowed. */
#define ACTION_MANAGE_GUESTS "org.nsev.manage-guests"
#define ACTION_MANAGE_HOST "org.nsev.manage-host"

typedef struct Authority Authority;

int authority_new(Authority **ret);
void authority_free(Authority *authority);

int bus_identify(Manager *manager, sd_bus_message *request, Caller *ret, Error *error);

typedef void (*RequestHandler)(Manager *manager, sd_bus_message *request);

/*
 * Runs the handler once the caller is known to be allowed the action, and otherwise answers the request.
 * polkit is asked without waiting, as it may be asking a person. With no action, only root is allowed.
 * Returns 1, as a method handler that has taken its request does.
 */
int bus_authorize(Manager *manager, sd_bus_message *request, const char *action, RequestHandler handler);
