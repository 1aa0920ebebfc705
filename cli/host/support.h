/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"

/* Describes a host for a bug report. Text that may quote a guest's XML is left out. */

/* nsev's and the kernel's versions, the probe, doctor's checks, and the kernel's lines about SEV. */
json_t *support_describe_host(void);

/* The same, plus the settings and the policy, and nsevd's pools, guests and events. */
json_t *support_bundle(void);
