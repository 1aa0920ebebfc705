/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/option.h"
#include "lib/domain/request.h"

/* Options that commands in several folders take. */

extern Option json_option, settings_option;

/* A group with an option for each attribute of <nsev:guest>. */
extern Option request_options;
RequestOptions request_from_options(void);
