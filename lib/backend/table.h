/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/backend/common/backend.h"

/* The kernel and hypervisor that a host runs. The first is that of a host with no other's marker. */
typedef enum Stack {
    STACK_UPSTREAM,
    STACK_NSEV,
    STACK_KYUTECH,
    _STACK_MAX,
} Stack;

extern const char *const stack_names[];

/* A row for each stack, then the rehearsal's, then NULL. */
extern const Backend *const backends[];

#define FOREACH_BACKEND(row) for (const Backend *const *row = backends; *(row); (row)++)
