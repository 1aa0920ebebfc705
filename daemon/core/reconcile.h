/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/* Keeps a connection to libvirt, and compares every domain with the ledger each time that it is made. */

int reconcile_start(Core *core);
void reconcile_stop(Core *core);
/* Acts on all that this turn of the loop has changed. */
void reconcile_end_turn(Core *core);
/* Probes the host again, and then compares everything with libvirt and QEMU. */
void reconcile_now(Core *core);

/* What libvirt has announced. */
void reconcile_domain_changed(Core *core, const Uuid *uuid);
void reconcile_connection_lost(Core *core);

/* Its owner fills in the first part, and keeps it until `done` has run. */
typedef struct Waiter {
    double patience_sec;
    bool needs_ping; /* libvirt must also answer a call: a hung one announces nothing, like an idle one */
    /* `stale` is NULL, or says why the ledger may be behind libvirt. */
    void (*done)(void *userdata, const char *stale);
    void *userdata;

    uint64_t serial;
    bool impatient;
    ev_timer timer;
    TAILQ_ENTRY(Waiter) link;
} Waiter;

/*
 * Waits until all that libvirt has announced so far is in the ledger, or patience runs out. So
 * "virsh define; nsevctl show" finds its guest, and a hung libvirt delays a caller only briefly.
 */
void reconcile_wait(Core *core, Waiter *waiter);
