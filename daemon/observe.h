/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/operation.h"

/* Compares what each running guest asked for with what QEMU and KVM report: at its launch, and now and then.
 */

/* Belongs in the transaction that makes the launch's claim. */
int observe_note_launch(Manager *manager, const Domain *domain, Choice choice, Error *error);

/* For a guest that runs already, perhaps since a release that noted nothing. `domain` is its live XML. */
int observe_note_if_new(Manager *manager, const Domain *domain, Choice choice, Error *error);

/* The last step of a sync. */
int observe_if_due(Operation *operation);

/*
 * Whether the guest's QEMU is overdue with an answer. It lives, then, but libvirt holds back all other calls
 * about it, except the one that kills it. If so, the guest is synced once the answer comes or QEMU has gone.
 */
bool observe_is_stuck(Manager *manager, const Uuid *uuid);
void observe_say_unanswered(Manager *manager, StringList *lines);
void observe_drop_questions(Manager *manager);

/* Makes every observation so far too old, so that each guest's next sync makes another. */
void observe_expire(Manager *manager);
void observe_start_timer(Manager *manager);

/* Adds "effect" and its age to a running guest's status, once there is an observation. */
int observe_add_status(Manager *manager, const Guest *guest, json_t *status, Error *error);
