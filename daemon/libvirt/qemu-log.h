/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/uuid.h"

/* The first error in libvirt's log of a domain's latest launch, or NULL. A name alone may be another
 * domain's. */
char *qemu_log_first_error(const char *name, const Uuid *uuid);
