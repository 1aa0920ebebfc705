/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/caller.h"
#include "daemon/manager.h"

/* What nsevd tells callers about its guests and pools. */

int status_find_guest(Manager *manager, const char *uuid_or_name, Guest *ret, Error *error);

/* Text that may quote a tenant's XML is shown only to a caller who acts for that tenant. */
int status_of_guest(Manager *manager, const Caller *caller, const Guest *guest, json_t **ret, Error *error);
int status_of_guests(Manager *manager, const Caller *caller, json_t **ret, Error *error);
int status_count_guests(Manager *manager, json_t **ret, Error *error);
int status_of_events(Manager *manager, const Caller *caller, uint64_t after, json_t **ret, Error *error);
int status_of_job(Manager *manager, const Caller *caller, uint64_t id, json_t **ret, Error *error);
/* A guest's latest events and QEMU's first error, even if it is gone or was never admitted. */
int status_explain(Manager *manager, const Caller *caller, const char *uuid_or_name, json_t **ret,
                   Error *error);
int status_of_pools(Manager *manager, json_t **ret, Error *error);
