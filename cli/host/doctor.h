/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/command.h"

int command_doctor(const Arguments *arguments, json_t **ret, Error *error);
void print_doctor(json_t *result);
