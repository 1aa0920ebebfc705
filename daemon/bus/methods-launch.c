/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The host's side of attestation. */

#include "daemon/bus/errand.h"
#include "daemon/bus/methods.h"
#include "daemon/job.h"
#include "daemon/launch-record.h"
#include "daemon/reconcile.h"
#include "daemon/status.h"
#include "lib/attest/secret.h"

/* As these are not jobs, they need a limit of their own for when libvirt hangs. */
#define PLATFORM_CALLS_MAX 2

int bus_read_launch(Manager *manager, sd_bus_message *request, Caller *ret_caller, Guest *ret_guest,
                    uint64_t *ret_number, Error *error) {
    const char *name;

    int r = sd_bus_message_read(request, "st", &name, ret_number);
    if (r >= 0)
        r = bus_identify(manager, request, ret_caller, error);
    if (r == 0)
        r = status_find_guest(manager, name, ret_guest, error);
    return r != 0 ? r : caller_check_tenant(ret_caller, ret_guest->tenant, error);
}

static void answer_launch(Manager *manager, sd_bus_message *request, bool stale) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;
    uint64_t number;
    Caller caller;
    Guest guest;

    int r = bus_read_launch(manager, request, &caller, &guest, &number, &error);
    if (r == 0)
        r = launch_record_read(manager, &guest, number, &result, &error);
    if (r == 0 && json_object_set_new(result, "stale", json_boolean(stale)) < 0)
        r = -ENOMEM;
    bus_reply(request, r, result, &error);
}

/* What goes on to QEMU is base64 of nsevd's own writing. */
static int read_base64(sd_bus_message *request, const char *name, size_t min, size_t max, json_t *packet,
                       Error *error) {
    _cleanup_blob_ Blob blob = {0};
    const char *text;

    int r = sd_bus_message_read(request, "s", &text);
    if (r < 0)
        return r;

    bool fits = strlen(text) <= 2 * max;
    if (fits && (r = blob_from_base64(name, text, &blob, error)) != 0)
        return r;
    if (!fits || blob.size < min || blob.size > max)
        return refuse(error, REFUSAL_INVALID,
                      "the packet's %s is truncated or oversized; give what 'nsevctl session seal' wrote",
                      name);

    _cleanup_free_ char *canonical = base64_format(blob.bytes, blob.size);
    return json_object_set_new(packet, name, json_string(canonical)) < 0 ? -ENOMEM : 0;
}

static int read_packet(sd_bus_message *request, char **ret, Error *error) {
    _cleanup_json_ json_t *packet = json_object();

    int r = read_base64(request, "header", SECRET_HEADER_SIZE, SECRET_HEADER_SIZE, packet, error);
    if (r == 0)
        r = read_base64(request, "payload", AES_IV_SIZE, SECRET_TABLE_SIZE_MAX, packet, error);
    if (r != 0)
        return r;
    *ret = json_dumps(packet, JSON_COMPACT);
    return *ret ? 0 : -ENOMEM;
}

static int submit_launch_order(Manager *manager, sd_bus_message *request, Error *error) {
    OperationKind kind = method_is(request, "Resume") ? OPERATION_RESUME : OPERATION_INJECT;
    _cleanup_free_ char *packet = NULL;
    uint64_t number;
    Caller caller;
    Guest guest;

    int r = bus_read_launch(manager, request, &caller, &guest, &number, error);
    if (r == 0 && kind == OPERATION_INJECT)
        r = read_packet(request, &packet, error);
    if (r != 0)
        return r;

    JobOrder order = job_order_for(&guest, kind, &caller);
    order.request = request;
    order.launch = number;
    order.packet = packet;
    return job_submit(manager, &order, error);
}

static void submit_launch_job(Manager *manager, sd_bus_message *request, _unused_ bool stale) {
    _cleanup_(error_done) Error error = {0};

    int r = submit_launch_order(manager, request, &error);
    if (r != 0)
        bus_reply(request, r, NULL, &error);
}

static void await_launch(Manager *manager, sd_bus_message *request) {
    if (method_is(request, "GetLaunch"))
        reconcile_wait_and_ping(manager, request, STATUS_PATIENCE_SEC, answer_launch);
    else
        reconcile_wait(manager, request, JOB_PATIENCE_SEC, submit_launch_job);
}

/* Even reading needs the right, as a kernel's command line may hold what only its tenant should see. */
DEFINE_METHOD(bus_method_launch) {
    return bus_authorize(manager, request, ACTION_MANAGE_GUESTS, await_launch);
}

static int ask_for_platform(Manager *manager, sd_bus_message *message, Error *error) {
    if (manager->target.rehearse)
        return refuse(error, REFUSAL_UNSUPPORTED,
                      "this is a rehearsal, which has no Secure Processor and so no certificates");
    if (manager->platform_calls == PLATFORM_CALLS_MAX)
        return refuse(error, REFUSAL_BUSY, "libvirt is being asked for the certificates already; try again");

    _cleanup_json_ json_t *result =
        json_pack("{s:i, s:b}", "format", 1, "emulated", manager->target.host.emulated);
    Errand errand = {manager, message, result, &manager->platform_calls, .finish = errand_add_reply};
    return errand_submit(&errand, VIRT_PLATFORM, NULL, NULL);
}

static void answer_platform(Manager *manager, sd_bus_message *request, _unused_ bool stale) {
    _cleanup_(error_done) Error error = {0};

    int r = ask_for_platform(manager, request, &error);
    if (r != 0)
        bus_reply(request, r, NULL, &error);
}

static void await_platform(Manager *manager, sd_bus_message *request) {
    reconcile_wait(manager, request, JOB_PATIENCE_SEC, answer_platform);
}

DEFINE_METHOD(bus_method_platform) {
    return bus_authorize(manager, request, ACTION_MANAGE_GUESTS, await_platform);
}
