/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <libvirt/libvirt.h>

#include "daemon/core/call.h"

/* Carries a call's verb out. It can block indefinitely, so only worker threads may call it. */
int verb_run(Call *call, virConnectPtr connection, const LibvirtDriver *driver);
