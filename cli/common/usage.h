/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/table.h"

/* Prints what tenants use of their quotas and guarantees. Each table follows an empty line, if it has rows.
 */

void print_tenants(json_t *tenants);
void print_guarantees(json_t *result);
