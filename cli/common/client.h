/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/common/option.h"
#include "lib/base/blob.h"
#include "lib/base/json-file.h"

/* Calls nsevd's D-Bus methods, and returns their replies as JSON. */

extern Option host_option;
/* How long a query may take. */
extern uint64_t client_patience_sec;

/* Refuses a malformed --host. */
int client_check_host(Error *error);
/* The first call opens the connection, to this host or the one that --host names. Later calls reuse it. */
void client_disconnect(void);

typedef enum CallKind {
    CALL_QUERY, /* times out */
    CALL_JOB,   /* waits for as long as libvirt takes, once nsevd has answered a ping */
} CallKind;

/* The first arguments of a method that takes a domain. The values of `request_options` are sent after it. */
typedef struct DomainArgument {
    const char *guest;
    const char *path; /* or else the file with its XML */
} DomainArgument;

/* `types` and what follows are the method's other arguments, as for sd_bus_message_append(). */
int client_call_for(const DomainArgument *domain, CallKind kind, const char *method, json_t **ret,
                    Error *error, const char *types, ...);
#define client_call(...) client_call_for(NULL, __VA_ARGS__)
#define client_call_for_file(file, ...) client_call_for(&(DomainArgument){.path = (file)}, __VA_ARGS__)

int client_upload(const char *tenant, const char *name, uint64_t size, uint64_t offset, const Blob *data,
                  Error *error);

/* Only on this host, as SSH carries no descriptors. */
int client_open_console(const char *guest, int *ret_fd, Error *error);

/* Gets "guests", with every guest and reservation, and "sequence" and "stale". */
int client_list_guests(json_t **ret, Error *error);

/* Turns the reply to Plan or Render into 0, or into its refusal with the reasons. */
int client_plan_result(json_t *plan, Error *error);

int client_subscribe_events(Error *error);
/* Blocks until nsevd has signalled an event since the last call, or has been silent for that long. */
int client_wait_for_event(uint64_t timeout_usec, Error *error);
