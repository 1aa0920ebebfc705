/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/host/backend.h"

/* Boots a kernel as a tiny guest of one kind, and checks its console and what its hypervisor reports. */

typedef struct Selftest {
    char kernel[64];    /* a copy, since libvirt changes the file's owner to QEMU's user */
    const char *tenant; /* NULL for the default */
    uint64_t timeout_sec;
    const Backend *stack;
} Selftest;

int selftest_prepare(Selftest *test, const char *kernel, Error *error);
void selftest_done(Selftest *test);

/* Returns "mechanism", "variant", "passed", "failures", and as far as it got, "effect" and "console". */
json_t *selftest_run(const Selftest *test, Choice choice);
