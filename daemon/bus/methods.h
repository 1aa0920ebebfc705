/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/authorize.h"
#include "daemon/bus/reply.h"

/* Every method answers through bus_reply(), now or later, and so its handler returns 1. */
#define DECLARE_METHOD(name) int name(sd_bus_message *request, void *manager, sd_bus_error *bus_error)
#define DEFINE_METHOD(name) int name(sd_bus_message *request, void *manager, _unused_ sd_bus_error *bus_error)

/* How long a call waits for the ledger to catch up with libvirt. A status call must answer within a second.
 */
#define STATUS_PATIENCE_SEC 0.7
#define JOB_PATIENCE_SEC 10.0

static inline bool method_is(sd_bus_message *request, const char *name) {
    return streq(sd_bus_message_get_member(request), name);
}

/* methods-domain.c: Plan and Render; Define, Create and CreatePaused; Reserve. */
DECLARE_METHOD(bus_method_plan);
DECLARE_METHOD(bus_method_define);
DECLARE_METHOD(bus_method_reserve);
void bus_drop_reservations(Manager *manager);
int bus_read_options(sd_bus_message *request, RequestOptions *options, const char **source, Error *error);

/* methods-guest.c: Start, StartPaused, Stop, Delete, their Queue forms and Renew; Adopt and Disown. */
DECLARE_METHOD(bus_method_guest_job);
DECLARE_METHOD(bus_method_adopt);

/* methods-launch.c: GetLaunch, InjectSecret and Resume; GetPlatform. */
DECLARE_METHOD(bus_method_launch);
DECLARE_METHOD(bus_method_platform);
/* Reads the guest and the number of a launch that begin a call, and checks that the guest is the caller's. */
int bus_read_launch(Manager *manager, sd_bus_message *request, Caller *ret_caller, Guest *ret_guest,
                    uint64_t *ret_number, Error *error);

/* methods-evidence.c: GetEvidence. */
DECLARE_METHOD(bus_method_evidence);

/* methods-status.c: List, CountGuests, Show, Explain, Capacity, Events and GetJob; GetGuest; ListDomains. */
DECLARE_METHOD(bus_method_status);
DECLARE_METHOD(bus_method_get_guest);
DECLARE_METHOD(bus_method_list_domains);

/* methods-forecast.c: Forecast and TryPolicy. */
DECLARE_METHOD(bus_method_forecast);

/* methods-host.c: Cordon, Uncordon, Drain and Reload; Reconcile. */
DECLARE_METHOD(bus_method_host);
DECLARE_METHOD(bus_method_reconcile);
void bus_drop_drain(Manager *manager);
