/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"

/* Keeps a connection to libvirt, and compares every domain with the ledger each time that it is made. */
int reconcile_start(Manager *manager, const char *uri, Error *error);
/* Something could not be settled now; compare everything again shortly. */
void reconcile_later(Manager *manager);
/* Probes the host again, and then compares everything. */
void reconcile_now(Manager *manager);
void reconcile_note_progress(Manager *manager);

/* `stale` says that the ledger may be behind libvirt. */
typedef void (*SettledHandler)(Manager *manager, sd_bus_message *request, bool stale);

/*
 * Runs the handler once all that libvirt has announced so far is in the ledger, or when patience runs out. So
 * "virsh define; nsevctl show" finds its guest, and a hung libvirt delays a caller only briefly.
 */
void reconcile_wait(Manager *manager, sd_bus_message *request, double patience_sec, SettledHandler handler);
/* The same, but libvirt must also answer a call meanwhile: a hung one announces nothing, like an idle one. */
void reconcile_wait_and_ping(Manager *manager, sd_bus_message *request, double patience_sec,
                             SettledHandler handler);
void reconcile_drop_waiters(Manager *manager);
