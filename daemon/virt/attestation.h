/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <libvirt/libvirt.h>

#include "daemon/virt/call.h"

/* The calls whose `text` and `reply` are JSON. */
int virt_get_platform(VirtCall *call, virConnectPtr connection);
int virt_examine(VirtCall *call, virConnectPtr connection, virDomainPtr domain);
int virt_set_secret(VirtCall *call, virConnectPtr connection, virDomainPtr domain);
int virt_read_files(VirtCall *call);
