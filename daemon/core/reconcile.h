/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"

/* Keeps nsevd connected to libvirt, and compares every domain with the ledger after each connection. */

int reconcile_start(Core *core);
void reconcile_stop(Core *core);
/* Acts on all that this turn of the loop has changed. */
void reconcile_end_turn(Core *core);
/* Probes the host again, and then compares everything with libvirt and QEMU. */
void reconcile_now(Core *core);

/* The worker calls these when libvirt announces an event. */
void reconcile_domain_changed(Core *core, const Uuid *uuid);
void reconcile_connection_lost(Core *core);

/* A caller that waits for the ledger. It fills in the first members, and keeps this until `done` runs. */
typedef struct Waiter {
    double patience_sec;
    bool needs_ping; /* also ping libvirt, since a hung one sends no events and looks idle */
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
