/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/arguments.h"
#include "lib/base/json-file.h"

/* nsevctl's one way to nsevd: its D-Bus API. */

/* How long an answer may take. A job lasts as long as libvirt takes, once nsevd has shown that it is there.
 */
typedef enum CallKind {
    CALL_QUERY,
    CALL_JOB,
} CallKind;

int client_call(CallKind kind, const char *method, json_t **ret, Error *error, const char *types, ...);

/* For the methods that take domain XML: sends the file named by the operand, and the request's options. */
int client_call_with_domain(CallKind kind, const char *method, const Arguments *arguments, json_t **ret,
                            Error *error);
