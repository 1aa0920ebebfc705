/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/backend/qemu/qemu.h"

extern const Backend rehearsal_backend;
