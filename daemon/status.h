/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"

/* What nsevd tells callers about its guests and pools. */

int status_find_guest(Manager *manager, const char *uuid_or_name, Guest *ret, Error *error);

int status_of_guest(Manager *manager, const Guest *guest, json_t **ret, Error *error);
int status_of_guests(Manager *manager, json_t **ret, Error *error);
int status_of_pools(Manager *manager, json_t **ret, Error *error);
