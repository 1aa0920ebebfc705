/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"

/* Every method, by interface. Each list ends with a zeroed row. */
extern const Method manager_methods[];
extern const Method guest_methods[];
