/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/core/core.h"
#include "lib/base/hook-protocol.h"

/* XML that the filter has caught on its way into libvirt. */

/* Adds the policy's default request if it has none. It may get none, as when the policy has just changed. */
void intake_parse(Core *core, Candidate *candidate);
int intake_judge(Core *core, HookEvent event, Candidate *candidate, char **ret_xml, Error *error);
