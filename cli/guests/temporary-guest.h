/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"
#include "lib/domain/domain.h"

/* A guest that a command starts through nsevd for its own use, and deletes again. */

typedef struct TemporaryGuest {
    Uuid uuid;      /* empty unless there may be something to delete */
    json_t *status; /* as from 'show' */
} TemporaryGuest;

/* Refuses a domain whose name or UUID is in use, since it would replace that guest and then delete it. */
int temporary_guest_check_unused(const Domain *domain, Error *error);

/* `domain` must already have its <nsev:guest> element. */
int temporary_guest_start(TemporaryGuest *guest, Domain *domain, Error *error);

/* Updates the status from what nsevd already knows. */
int temporary_guest_refresh(TemporaryGuest *guest, Error *error);

/* Makes nsevd query QEMU and KVM again, and then updates the status. */
int temporary_guest_reconcile(TemporaryGuest *guest, Error *error);

/* Refuses unless the hypervisor reports everything that the guest asked for. */
int temporary_guest_check_runtime(const TemporaryGuest *guest, Error *error);

void temporary_guest_done(TemporaryGuest *guest);
