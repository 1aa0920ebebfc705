/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/command.h"

/* Commands that a tenant runs on its own machine. None of them talks to nsevd. */
extern const Command measure_commands[], session_commands[], verify_commands[];
