/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/arguments.h"
#include "lib/base/json-file.h"
#include "lib/domain/domain.h"

/* A guest that a command starts through nsevd for its own use, and deletes again. */

typedef struct Trial {
    Uuid uuid;      /* empty unless there may be something to delete */
    json_t *status; /* as from 'show' */
} Trial;

/* Refuses a domain whose name or UUID is in use, since it would replace that guest and then delete it. */
int trial_check_unused(const Domain *domain, Error *error);

/* The domain has its request. */
int trial_start(Trial *trial, Domain *domain, Error *error);

/* Renews the status from what nsevd knows already. */
int trial_refresh(Trial *trial, Error *error);

/* Has nsevd ask QEMU and KVM again, and renews the status. */
int trial_observe(Trial *trial, Error *error);

/* Refuses unless the status shows all that the guest asked for to be in effect. */
int trial_check_effect(const Trial *trial, Error *error);

void trial_done(Trial *trial);
