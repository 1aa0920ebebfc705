/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The methods that only read. */

#include "daemon/bus/errand.h"
#include "daemon/bus/methods.h"
#include "daemon/bus/objects.h"
#include "daemon/reconcile.h"
#include "daemon/status.h"
#include "lib/base/text.h"

static int find_named_guest(Manager *manager, sd_bus_message *request, Guest *ret, Error *error) {
    const char *name;

    int r = sd_bus_message_read(request, "s", &name);
    return r < 0 ? r : status_find_guest(manager, name, ret, error);
}

static int read_status(Manager *manager, sd_bus_message *request, json_t **ret, Error *error) {
    uint64_t number;
    Caller caller;
    Guest guest;

    int r = bus_identify(manager, request, &caller, error);
    if (r != 0)
        return r;

    if (method_is(request, "List"))
        return status_of_guests(manager, &caller, ret, error);
    if (method_is(request, "CountGuests"))
        return status_count_guests(manager, ret, error);
    if (method_is(request, "Capacity"))
        return status_of_pools(manager, ret, error);
    if (method_is(request, "Explain")) {
        const char *name;

        r = sd_bus_message_read(request, "s", &name);
        return r < 0 ? r : status_explain(manager, &caller, name, ret, error);
    }
    if (method_is(request, "Show")) {
        r = find_named_guest(manager, request, &guest, error);
        return r != 0 ? r : status_of_guest(manager, &caller, &guest, ret, error);
    }

    if ((r = sd_bus_message_read(request, "t", &number)) < 0)
        return r;
    return method_is(request, "Events") ? status_of_events(manager, &caller, number, ret, error)
                                        : status_of_job(manager, &caller, number, ret, error);
}

static void answer_status(Manager *manager, sd_bus_message *request, bool stale) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;

    int r = read_status(manager, request, &result, &error);
    if (r == 0 && json_object_set_new(result, "stale", json_boolean(stale)) < 0)
        r = -ENOMEM;
    bus_reply(request, r, result, &error);
}

DEFINE_METHOD(bus_method_status) {
    reconcile_wait_and_ping(manager, request, STATUS_PATIENCE_SEC, answer_status);
    return 1;
}

static void answer_guest_path(Manager *manager, sd_bus_message *request, _unused_ bool stale) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_free_ char *path = NULL;
    Guest guest;

    int r = find_named_guest(manager, request, &guest, &error);
    if (r == 0 && (path = bus_guest_path(&guest.uuid)))
        sd_bus_reply_method_return(request, "o", path);
    else
        bus_reply(request, r, NULL, &error);
}

DEFINE_METHOD(bus_method_get_guest) {
    reconcile_wait(manager, request, STATUS_PATIENCE_SEC, answer_guest_path);
    return 1;
}

static int add_domains(Errand *errand, VirtCall *call) {
    for (size_t i = 0; i < call->uuids.count; i++) {
        _cleanup_free_ char *name = text_escape(call->names.items[i]);

        if (json_array_append_new(json_object_get(errand->result, "domains"),
                                  json_pack("{s:s, s:s}", "name", name, "uuid", call->uuids.items[i])) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void list_domains(Manager *manager, sd_bus_message *request, _unused_ bool stale) {
    _cleanup_json_ json_t *result = json_pack("{s:[]}", "domains");

    int r = errand_submit(&(Errand){manager, request, result, .finish = add_domains}, VIRT_LIST, NULL, NULL);
    if (r != 0)
        bus_reply(request, r, NULL, &(Error){0});
}

static void await_domains(Manager *manager, sd_bus_message *request) {
    reconcile_wait(manager, request, JOB_PATIENCE_SEC, list_domains);
}

DEFINE_METHOD(bus_method_list_domains) {
    return bus_authorize(manager, request, NULL, await_domains);
}
