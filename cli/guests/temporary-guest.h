/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/arguments.h"
#include "lib/base/json-file.h"
#include "lib/domain/domain.h"

/* A guest that a command starts through nsevd for its own use, and deletes again. */

typedef struct TemporaryGuest {
    Uuid uuid;      /* empty unless there may be something to delete */
    json_t *status; /* as from 'show' */
} TemporaryGuest;

/* Refuses a domain whose name or UUID is in use, since it would replace that guest and then delete it. */
int temporary_guest_check_unused(const Domain *domain, Error *error);

/* The domain has its request. */
int temporary_guest_start(TemporaryGuest *guest, Domain *domain, Error *error);

/* Renews the status from what nsevd knows already. */
int temporary_guest_refresh(TemporaryGuest *guest, Error *error);

/* Has nsevd ask QEMU and KVM again, and renews the status. */
int temporary_guest_reconcile(TemporaryGuest *guest, Error *error);

/* Refuses unless the status shows all that the guest asked for to be in effect. */
int temporary_guest_check_runtime(const TemporaryGuest *guest, Error *error);

void temporary_guest_done(TemporaryGuest *guest);
