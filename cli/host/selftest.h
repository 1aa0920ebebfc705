/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/arguments.h"
#include "lib/base/json-file.h"

/* Boots a kernel as a tiny guest of one kind, and checks it from inside and out. */

typedef struct Selftest {
    char kernel[64]; /* a copy, since libvirt gives the file to QEMU's user */
    RequestOptions request;
    uint64_t timeout_sec;
} Selftest;

int selftest_prepare(Selftest *test, const char *kernel, Error *error);
void selftest_done(Selftest *test);

/* Gives "mechanism", "variant", "passed", "failures", and as far as it got, "effect" and "console". */
json_t *selftest_run(const Selftest *test, Choice choice);
