/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/command.h"

/* Commands that measure the performance of guests. */
extern const Command compare_commands[], exits_commands[];
