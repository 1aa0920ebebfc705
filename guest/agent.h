/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "guest/progress.h"

/*
 * Answers the tenant for as long as the guest runs, and writes one Grant to `grants`. The host can send it
 * anything and reads all of its answers. Returns only if it fails.
 */
int agent_run(Progress *progress, int grants, Error *error);
