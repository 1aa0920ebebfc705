/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include <limits.h>

#include "lib/base/json-file.h"

/* Makes the kernel count KVM's exits by thread and reason, in a tracing instance of our own. */

typedef struct ExitTrace {
    char directory[PATH_MAX]; /* empty if there is no instance */
    json_t *names;            /* of the reasons, by number */
} ExitTrace;

/* Fails if the kernel has no tracefs or no histogram triggers. */
int exit_trace_start(ExitTrace *trace, Error *error);
void exit_trace_done(ExitTrace *trace);

/*
 * `threads` has a guest for each thread's id. Adds the counts so far to that guest's objects "reasons" and,
 * for exits from its own guests, "nested". `ret_dropped` tells whether the kernel had no room for some.
 */
int exit_trace_read(const ExitTrace *trace, json_t *threads, bool *ret_dropped, Error *error);
