/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <sys/types.h>

#include "lib/domain/domain.h"

/* Root and nsevd's own user may act for any tenant, and other users only for their own. */
typedef struct Caller {
    uid_t uid;
    bool privileged;
    char tenant[TENANT_SIZE];
} Caller;

/* nsevd itself. */
extern const Caller own_caller;

/* Fills in the tenant. It may block, as accounts can be on a server. */
void caller_look_up(Caller *caller);

bool caller_acts_for(const Caller *caller, const char *tenant);
int caller_check_tenant(const Caller *caller, const char *tenant, Error *error);

/* Makes the caller the domain's tenant, and refuses XML that could reach the host's files or devices. */
int caller_bind_domain(const Caller *caller, Domain *domain, const Target *target, Error *error);
/* Whether every file that the domain names is the caller's to use, as it must be for a definition. */
bool caller_may_use_files(const Caller *caller, const Domain *domain, const Target *target);
