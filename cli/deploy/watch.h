/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/error.h"

/* Unlocks each new launch of the deployment with that name, or with NULL of every one, until it is ended. */
int watch_deployments(const char *only, Error *error);
