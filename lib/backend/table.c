/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/table.h"

extern const Backend upstream_backend, nsev_backend, kyutech_backend, xen_backend;

const Backend *const backends[] = {&upstream_backend, &nsev_backend, &kyutech_backend, &xen_backend, NULL};

const Backend *backend_find(const char *name) {
    const Backend *const *row = backends;

    while (*row && !streq((*row)->name, name))
        row++;
    return *row;
}
