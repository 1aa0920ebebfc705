/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The methods that act on a guest that exists. */

#include "daemon/bus/methods.h"
#include "daemon/bus/objects.h"
#include "daemon/job.h"
#include "daemon/reconcile.h"
#include "daemon/reservation.h"
#include "daemon/status.h"

typedef struct GuestCall {
    const char *verb; /* the method's name, without "Queue" */
    bool queued;
    const char *guest;
    int force;
    uint32_t seconds;
    Caller caller;
} GuestCall;

/* The manager's methods name the guest first; a guest's own have it in their path. */
static int read_call(Manager *manager, sd_bus_message *request, Uuid *path_uuid, GuestCall *call,
                     Error *error) {
    const char *method = sd_bus_message_get_member(request), *rest = startswith(method, "Queue");
    int r = 0;

    *call = (GuestCall){.verb = rest ? rest : method, .queued = rest != NULL, .guest = path_uuid->text};
    if (!bus_guest_from_path(sd_bus_message_get_path(request), path_uuid))
        r = sd_bus_message_read(request, "s", &call->guest);
    if (r >= 0 && (streq(call->verb, "Stop") || streq(call->verb, "Delete")))
        r = sd_bus_message_read(request, "b", &call->force);
    if (r >= 0 && (streq(call->verb, "Stop") || streq(call->verb, "Renew")))
        r = sd_bus_message_read(request, "u", &call->seconds);
    return r < 0 ? r : bus_identify(manager, request, &call->caller, error);
}

static OperationKind kind_of(const GuestCall *call) {
    if (streq(call->verb, "Stop"))
        return call->force ? OPERATION_DESTROY : OPERATION_SHUTDOWN;
    return startswith(call->verb, "Start") ? OPERATION_START : OPERATION_DELETE;
}

/* A reservation that libvirt knows nothing of is cancelled here and now, whatever state libvirt is in. */
static int cancel_reservation(Manager *manager, const Guest *guest, json_t **ret, Error *error) {
    Guest rest;

    int r = ledger_release(manager->ledger, &guest->uuid, "cancelled", error);
    if (r == 0 && ret)
        r = ledger_find_guest(manager->ledger, guest->uuid.text, &rest, error);
    if (r != REFUSAL_NOT_FOUND || !ret)
        return r;
    *ret = json_pack("{s:s}", "uuid", guest->uuid.text);
    return *ret ? 0 : -ENOMEM;
}

/* Leaves `ret` alone if a job will answer. */
static int act(Manager *manager, sd_bus_message *request, const GuestCall *call, json_t **ret, Error *error) {
    Guest guest;
    Uuid uuid;

    int r = status_find_guest(manager, call->guest, &guest, error);
    /* A control plane that retries names its guest by UUID. A name that is not found is more likely a slip.
     */
    if (r == REFUSAL_NOT_FOUND && streq(call->verb, "Delete") && manager->link == LINK_UP &&
        uuid_parse(call->guest, &uuid))
        return (*ret = json_pack("{s:s}", "uuid", uuid.text)) ? 0 : -ENOMEM;
    if (r == 0)
        r = caller_check_tenant(&call->caller, guest.tenant, error);
    if (r != 0)
        return r;

    if (streq(call->verb, "Renew")) {
        r = reservation_renew(manager, &guest, call->seconds, error);
        return r != 0 ? r : status_of_guest(manager, &call->caller, &guest, ret, error);
    }
    if (guest.expires_usec > 0 && !startswith(call->verb, "Start") &&
        !operation_find_job(manager, &guest.uuid)) {
        r = cancel_reservation(manager, &guest, call->queued ? NULL : ret, error);
        if (r != 0 || *ret)
            return r;
    }

    JobOrder order = job_order_for(&guest, kind_of(call), &call->caller);
    order.request = call->queued ? NULL : request;
    order.force = call->force;
    order.stay_paused = streq(call->verb, "StartPaused");
    order.timeout_sec = call->seconds;
    r = job_submit(manager, &order, error);
    if (r != 0 || !call->queued)
        return r;
    if (order.id == 0)
        return fault(error, -EIO, "the job is under way, but could not be recorded");
    *ret = json_pack("{s:I, s:s}", "job", (json_int_t)order.id, "uuid", guest.uuid.text);
    return *ret ? 0 : -ENOMEM;
}

static void submit_guest_job(Manager *manager, sd_bus_message *request, _unused_ bool stale) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;
    Uuid path_uuid = {0};
    GuestCall call;

    int r = read_call(manager, request, &path_uuid, &call, &error);
    if (r == 0)
        r = act(manager, request, &call, &result, &error);
    if (r != 0 || result)
        bus_reply(request, r, result, &error);
}

static void await_guest_job(Manager *manager, sd_bus_message *request) {
    bool quick = method_is(request, "Renew") || startswith(sd_bus_message_get_member(request), "Queue");

    reconcile_wait(manager, request, quick ? STATUS_PATIENCE_SEC : JOB_PATIENCE_SEC, submit_guest_job);
}

DEFINE_METHOD(bus_method_guest_job) {
    return bus_authorize(manager, request, ACTION_MANAGE_GUESTS, await_guest_job);
}

static int submit_adoption_order(Manager *manager, sd_bus_message *request, Error *error) {
    JobOrder order = {.kind = method_is(request, "Adopt") ? OPERATION_ADOPT : OPERATION_DISOWN,
                      .request = request};
    int change_firmware = false, dry_run = false;
    RequestOptions options = {0};
    const char *source;

    int r = sd_bus_message_read(request, "s", &order.name);
    if (r >= 0 && order.kind == OPERATION_ADOPT &&
        (r = bus_read_options(request, &options, &source, error)) != 0)
        return r;
    if (r >= 0 && order.kind == OPERATION_ADOPT)
        r = sd_bus_message_read(request, "b", &change_firmware);
    if (r >= 0)
        r = sd_bus_message_read(request, "b", &dry_run);
    if (r >= 0)
        r = bus_identify(manager, request, &order.caller, error);
    if (r != 0)
        return r;
    if (!uuid_parse(order.name, &order.uuid))
        return refuse(error, REFUSAL_INVALID, "\"%.80s\" is not a UUID; ListDomains gives those", order.name);

    order.tenant = "";
    order.options = &options;
    order.force = change_firmware;
    order.dry_run = dry_run;
    return job_submit(manager, &order, error);
}

static void submit_adoption(Manager *manager, sd_bus_message *request) {
    _cleanup_(error_done) Error error = {0};

    int r = submit_adoption_order(manager, request, &error);
    if (r != 0)
        bus_reply(request, r, NULL, &error);
}

/* These reach domains that are not nsev's, which no tenant may touch. */
DEFINE_METHOD(bus_method_adopt) {
    return bus_authorize(manager, request, NULL, submit_adoption);
}
