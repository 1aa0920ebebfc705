/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <libvirt/libvirt.h>

#include "daemon/core/call.h"

/* Does what a call's verb says. It blocks for as long as libvirt likes, so it is only for the worker's
 * threads. */
int verb_run(Call *call, virConnectPtr connection);
/* Turns the thread's last libvirt error into a result. */
int virt_failure(virConnectPtr connection, Error *error);
