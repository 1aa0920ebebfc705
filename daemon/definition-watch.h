/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/manager.h"

/*
 * libvirt sends no event for some edits of a stored definition, such as 'virsh setmaxmem --config'. So a
 * guest is also synced whenever libvirt writes its file.
 */
int definition_watch_start(Manager *manager, Error *error);
/* For each new connection, as it is libvirt that makes the directory. */
void definition_watch_renew(Manager *manager);
void definition_watch_stop(Manager *manager);
