/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/arguments.h"
#include "lib/base/json-file.h"

/* nsevctl's one way to nsevd: its D-Bus API. */

/* Sends all later calls to that host, through one SSH connection that lasts until client_disconnect(). */
void client_use_host(const char *host);
void client_disconnect(void);

/* How long an answer may take. A job lasts as long as libvirt takes, once nsevd has shown that it is there.
 */
typedef enum CallKind {
    CALL_QUERY,
    CALL_JOB,
} CallKind;

int client_call(CallKind kind, const char *method, json_t **ret, Error *error, const char *types, ...);

/* These send a subject and the request's options before their own values. The second's is the operand's XML.
 */
int client_call_with_options(CallKind kind, const char *method, const char *subject,
                             const Arguments *arguments, json_t **ret, Error *error, const char *types, ...);
int client_call_with_domain(CallKind kind, const char *method, const Arguments *arguments, json_t **ret,
                            Error *error, const char *types, ...);

/* Turns the answer of Plan or Render into 0, or its refusal with the reasons. */
int client_plan_result(json_t *plan, Error *error);

typedef struct ClientWatch ClientWatch;

int client_watch_events(ClientWatch **ret, Error *error);
/* Returns once nsevd has signalled an event since the last return. */
int client_watch_wait(ClientWatch *watch, Error *error);
void client_watch_free(ClientWatch *watch);
DEFINE_CLEANUP(ClientWatch *, client_watch_free)
