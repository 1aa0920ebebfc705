/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <libvirt/libvirt.h>
#include <pthread.h>

#include "daemon/core/core.h"

/* What libvirt has announced, as lists of UUIDs. */
typedef struct Announcements {
    StringList changed;
    StringList rebooted; /* QEMU is exiting in place of a reboot or reset */
    StringList reset;    /* QEMU has reset its guest, and goes on */
    bool lost;
} Announcements;

/* The connection to libvirt, which the worker's threads share. */
typedef struct Connection {
    const char *uri;
    const LibvirtDriver *driver;
    struct ev_loop *loop;
    ev_async *wakeup; /* signalled after each announcement */
    int callback_ids[4];
    int monitor_callback_id;

    pthread_mutex_t lock; /* protects the members below */
    virConnectPtr handle;
    Announcements announcements;
} Connection;

/* These two block, and only one thread at a time may be in them. */
int connection_reopen(Connection *connection, Error *error);
void connection_close(Connection *connection);

/* A reference for virConnectClose(), or NULL. */
virConnectPtr connection_borrow(Connection *connection);
Announcements connection_take_announcements(Connection *connection);
void announcements_done(Announcements *announcements);
