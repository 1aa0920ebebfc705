/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "policy/rules.h"

/* With no path, reads the system's policy, or gives the default if there is none. */
int policy_load(const char *path, Policy *ret, Error *error);
