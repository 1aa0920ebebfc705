/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/json-file.h"

int command_doctor(char **operands, json_t **ret, Error *error);
