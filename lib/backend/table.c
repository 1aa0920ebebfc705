/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/table.h"

extern const Backend upstream_backend, nsev_backend, kyutech_backend, rehearsal_backend;

const char *const stack_names[] = {"upstream", "nsev", "kyutech", NULL};

const Backend *const backends[] = {
    [STACK_UPSTREAM] = &upstream_backend,
    [STACK_NSEV] = &nsev_backend,
    [STACK_KYUTECH] = &kyutech_backend,
    [_STACK_MAX] = &rehearsal_backend,
    NULL,
};
