/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <libvirt/libvirt.h>

#include "lib/base/error.h"

/* Turns the thread's last libvirt error into a result. */
int virt_failure(virConnectPtr connection, Error *error);
