/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/confinement.h"

extern const AllowList qemu_allow_list;
