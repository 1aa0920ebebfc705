/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/command.h"

/* Commands that run and inspect guests through nsevd. */
extern const Command adopt_commands[], launch_commands[], lifecycle_commands[], plan_commands[],
    status_commands[];
