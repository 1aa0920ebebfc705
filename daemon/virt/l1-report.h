/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/virt/call.h"

/* Has the Secure Processor report on this machine. It blocks for up to a minute if L0 throttles requests. */
int virt_get_l1_report(VirtCall *call);
