/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <ev.h>

#include "daemon/virt/call.h"

/*
 * The only part of nsevd that calls libvirt. Any libvirt call can block behind a hook that is waiting for the
 * loop, so calls run on threads of their own, and the loop only ever takes a lock that is never held over
 * one.
 */
typedef struct VirtWorker VirtWorker;

/* All run on the loop. */
typedef struct VirtListener {
    void (*domain_changed)(void *userdata, const Uuid *uuid);
    /* QEMU is exiting where it would have reset its guest. */
    void (*guest_rebooted)(void *userdata, const Uuid *uuid);
    /* QEMU has reset its guest, and goes on. */
    void (*guest_reset)(void *userdata, const Uuid *uuid);
    /* The connection is gone, or events were lost. Either way, connect afresh and look at everything. */
    void (*connection_lost)(void *userdata);
    void *userdata;
} VirtListener;

/* There can be one worker in a process. */
int virt_worker_new(struct ev_loop *loop, const char *uri, VirtListener listener, VirtWorker **ret,
                    Error *error);
/* Drops unfinished calls. Returns false, having freed nothing, if a thread is stuck in libvirt. */
bool virt_worker_stop(VirtWorker *worker);

void virt_worker_submit(VirtWorker *worker, VirtCall *call);
