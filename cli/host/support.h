/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"

/* Descriptions of a host that its owner can send away. They leave out all text that may quote a guest's XML.
 */

/* nsev's and the kernel's versions, the probe, doctor's checks, and the kernel's lines about SEV. */
json_t *support_describe_host(void);

/* Those, the settings and the policy, and nsevd's pools, guests and events. */
json_t *support_bundle(void);
