/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/command.h"

/* Commands that manage and diagnose a host. */
extern const Command capacity_commands[], diagnostics_commands[], doctor_commands[], export_commands[],
    policy_commands[], probe_commands[];

/* A support bundle holds the results of these. */
int command_doctor(char **operands, json_t **ret, Error *error);
int command_probe(char **operands, json_t **ret, Error *error);
