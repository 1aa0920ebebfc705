/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/command.h"

/* Commands that manage and diagnose a host. */
extern const Command capacity_commands[], diagnostics_commands[], doctor_commands[], export_commands[],
    policy_commands[], probe_commands[];
