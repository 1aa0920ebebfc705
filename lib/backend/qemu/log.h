/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/uuid.h"

/*
 * The first error in libvirt's log of the latest launch with that name and UUID. Gives NULL if there is none,
 * or if that launch began before `since_usec` on CLOCK_REALTIME.
 */
char *qemu_log_first_error(const char *name, const Uuid *uuid, uint64_t since_usec);
