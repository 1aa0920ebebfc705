/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/uuid.h"

/* The first error in libvirt's log of the latest launch with that name and UUID, or NULL. */
char *qemu_log_first_error(const char *name, const Uuid *uuid);
