/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/task.h"

/* Compares what each running guest asked for with what its hypervisor reports, at launch and periodically. */

/* A step of a sync. It goes on to `next` when QEMU has answered, or has been silent for too long. */
int runtime_check_if_due(Task *task, Step next);
/* Call this in that `next` step. */
void runtime_check_stop_waiting(Task *task);

/*
 * Whether the guest's QEMU is overdue with an answer. libvirt then blocks every other call about that
 * guest, except the one that kills it. If so, this arranges a sync for when QEMU answers or exits.
 */
bool runtime_check_is_stuck(Core *core, const Uuid *uuid);
/* For a task that would block on such a guest, and so hold up a forced stop. */
int runtime_check_refuse_stuck(Task *task);
void runtime_check_say_unanswered(Core *core, StringList *lines);
void runtime_check_drop_all(Core *core);
