/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* org.nsev.Manager1. Every method answers through bus_reply(), now or later, and so returns 1. */

#include "daemon/bus/objects.h"
#include "daemon/bus/reply.h"
#include "daemon/job.h"
#include "daemon/reconcile.h"
#include "daemon/status.h"
#include "lib/base/input.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

/* How long a call waits for the ledger to catch up with libvirt. A status call must answer within a second.
 */
#define STATUS_PATIENCE_SEC 0.7
#define JOB_PATIENCE_SEC 10.0

static int read_options(sd_bus_message *request, RequestOptions *options, const char **source, Error *error) {
    const char *key, *value;

    int r = sd_bus_message_enter_container(request, 'a', "{ss}");
    while (r >= 0 && (r = sd_bus_message_read(request, "{ss}", &key, &value)) > 0) {
        int field = word_lookup(request_field_names, key);

        if (field >= 0)
            options->values[field] = value;
        else if (streq(key, "source"))
            *source = value;
        else
            return refuse(error, REFUSAL_INVALID, "unknown option \"%.80s\"; %s", key,
                          word_hint(request_field_names, key).text);
    }
    return r < 0 ? r : MIN_OF(sd_bus_message_exit_container(request), 0);
}

static int read_domain(sd_bus_message *request, Domain **ret, Error *error) {
    _cleanup_free_ char *text = NULL;
    RequestOptions options = {0};
    const char *xml, *source = "xml";
    char label[1024];

    int r = sd_bus_message_read(request, "s", &xml);
    if (r >= 0)
        r = read_options(request, &options, &source, error);
    if (r != 0)
        return r;

    TEXT_COPY(label, source);
    r = input_from_string(label, xml, &text, error);
    return r != 0 ? r : domain_parse_request(label, text, &options, ret, error);
}

static int method_plan(sd_bus_message *request, void *userdata, _unused_ sd_bus_error *bus_error) {
    bool render = streq(sd_bus_message_get_member(request), "Render");
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;
    Manager *manager = userdata;

    int r = read_domain(request, &domain, &error);
    if (r == 0)
        r = manager_admit(manager, domain, render ? ADMIT_DEFINITION : ADMIT_NOW, &admission, &error);
    if (r == 0)
        result = admission_to_json(&admission, &manager->target, domain, render);
    bus_reply(request, r, result, &error);
    return 1;
}

static void submit_definition(Manager *manager, sd_bus_message *request, _unused_ bool stale) {
    bool create = streq(sd_bus_message_get_member(request), "Create");
    JobOrder order = {.kind = create ? OPERATION_CREATE : OPERATION_DEFINE, .request = request};
    _cleanup_(error_done) Error error = {0};

    int r = read_domain(request, &order.domain, &error);
    if (r == 0)
        r = domain_ensure_uuid(order.domain);
    if (r == 0) {
        order.uuid = order.domain->uuid;
        r = job_submit(manager, &order, &error);
    }
    if (r != 0)
        bus_reply(request, r, NULL, &error);
    domain_free(order.domain);
}

static int read_job_order(Manager *manager, sd_bus_message *request, JobOrder *order, Error *error) {
    const char *method = sd_bus_message_get_member(request), *name = order->uuid.text;
    int force = false, r = 0;
    Guest guest;

    if (!bus_guest_from_path(sd_bus_message_get_path(request), &order->uuid))
        r = sd_bus_message_read(request, "s", &name);
    if (r >= 0 && !streq(method, "Start"))
        r = sd_bus_message_read(request, "b", &force);
    if (r >= 0 && streq(method, "Stop"))
        r = sd_bus_message_read(request, "u", &order->timeout_sec);
    if (r < 0)
        return r;

    order->force = force;
    order->kind = streq(method, "Start")    ? OPERATION_START
                  : streq(method, "Delete") ? OPERATION_DELETE
                  : force                   ? OPERATION_DESTROY
                                            : OPERATION_SHUTDOWN;
    r = status_find_guest(manager, name, &guest, error);
    if (r == 0)
        order->uuid = guest.uuid;
    return r;
}

static void submit_guest_job(Manager *manager, sd_bus_message *request, _unused_ bool stale) {
    _cleanup_(error_done) Error error = {0};
    JobOrder order = {.request = request};

    int r = read_job_order(manager, request, &order, &error);
    if (r == 0)
        r = job_submit(manager, &order, &error);
    if (r != 0)
        bus_reply(request, r, NULL, &error);
}

static int show_guest(Manager *manager, sd_bus_message *request, json_t **ret, Error *error) {
    const char *name;
    Guest guest;

    int r = sd_bus_message_read(request, "s", &name);
    if (r >= 0)
        r = status_find_guest(manager, name, &guest, error);
    return r != 0 ? r : status_of_guest(manager, &guest, ret, error);
}

static void answer_status(Manager *manager, sd_bus_message *request, bool stale) {
    const char *method = sd_bus_message_get_member(request);
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;
    int r;

    if (streq(method, "List"))
        r = status_of_guests(manager, &result, &error);
    else if (streq(method, "Capacity"))
        r = status_of_pools(manager, &result, &error);
    else
        r = show_guest(manager, request, &result, &error);
    if (r == 0 && json_object_set_new(result, "stale", json_boolean(stale)) < 0)
        r = -ENOMEM;
    bus_reply(request, r, result, &error);
}

static void answer_guest_path(Manager *manager, sd_bus_message *request, _unused_ bool stale) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_free_ char *path = NULL;
    const char *name;
    Guest guest;

    int r = sd_bus_message_read(request, "s", &name);
    if (r >= 0)
        r = status_find_guest(manager, name, &guest, &error);
    if (r == 0 && (path = bus_guest_path(&guest.uuid)))
        sd_bus_reply_method_return(request, "o", path);
    else
        bus_reply(request, r, NULL, &error);
}

static int when_settled(void *manager, sd_bus_message *request, double patience_sec, SettledHandler handler) {
    int r = reconcile_wait(manager, request, patience_sec, handler);

    return r < 0 ? r : 1;
}

static int method_define(sd_bus_message *request, void *manager, _unused_ sd_bus_error *error) {
    return when_settled(manager, request, JOB_PATIENCE_SEC, submit_definition);
}

int bus_method_guest_job(sd_bus_message *request, void *manager, _unused_ sd_bus_error *error) {
    return when_settled(manager, request, JOB_PATIENCE_SEC, submit_guest_job);
}

static int method_status(sd_bus_message *request, void *manager, _unused_ sd_bus_error *error) {
    return when_settled(manager, request, STATUS_PATIENCE_SEC, answer_status);
}

static int method_get_guest(sd_bus_message *request, void *manager, _unused_ sd_bus_error *error) {
    return when_settled(manager, request, STATUS_PATIENCE_SEC, answer_guest_path);
}

static int get_version(_unused_ sd_bus *bus, _unused_ const char *path, _unused_ const char *interface,
                       _unused_ const char *property, sd_bus_message *reply, _unused_ void *manager,
                       _unused_ sd_bus_error *error) {
    return sd_bus_message_append(reply, "s", PACKAGE_VERSION);
}

static int get_rehearsal(_unused_ sd_bus *bus, _unused_ const char *path, _unused_ const char *interface,
                         _unused_ const char *property, sd_bus_message *reply, void *manager,
                         _unused_ sd_bus_error *error) {
    return sd_bus_message_append(reply, "b", ((Manager *)manager)->target.rehearse);
}

/* sd-bus lets only root and our own user call a method that is not marked open. */
#define OPEN SD_BUS_VTABLE_UNPRIVILEGED
#define DOMAIN_ARGUMENTS SD_BUS_ARGS("s", xml, "a{ss}", options)
#define RESULT SD_BUS_RESULT("a{sv}", result)

static const sd_bus_vtable manager_vtable[] = {
    SD_BUS_VTABLE_START(0),
    SD_BUS_PROPERTY("Version", "s", get_version, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Rehearsal", "b", get_rehearsal, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_METHOD_WITH_ARGS("Plan", DOMAIN_ARGUMENTS, RESULT, method_plan, OPEN),
    SD_BUS_METHOD_WITH_ARGS("Render", DOMAIN_ARGUMENTS, RESULT, method_plan, OPEN),
    SD_BUS_METHOD_WITH_ARGS("Define", DOMAIN_ARGUMENTS, RESULT, method_define, 0),
    SD_BUS_METHOD_WITH_ARGS("Create", DOMAIN_ARGUMENTS, RESULT, method_define, 0),
    SD_BUS_METHOD_WITH_ARGS("Start", SD_BUS_ARGS("s", guest), RESULT, bus_method_guest_job, 0),
    SD_BUS_METHOD_WITH_ARGS("Stop", SD_BUS_ARGS("s", guest, "b", force, "u", timeout_sec), RESULT,
                            bus_method_guest_job, 0),
    SD_BUS_METHOD_WITH_ARGS("Delete", SD_BUS_ARGS("s", guest, "b", force), RESULT, bus_method_guest_job, 0),
    SD_BUS_METHOD_WITH_ARGS("List", SD_BUS_NO_ARGS, RESULT, method_status, OPEN),
    SD_BUS_METHOD_WITH_ARGS("Show", SD_BUS_ARGS("s", guest), RESULT, method_status, OPEN),
    SD_BUS_METHOD_WITH_ARGS("Capacity", SD_BUS_NO_ARGS, RESULT, method_status, OPEN),
    SD_BUS_METHOD_WITH_ARGS("GetGuest", SD_BUS_ARGS("s", guest), SD_BUS_RESULT("o", path), method_get_guest,
                            OPEN),
    SD_BUS_VTABLE_END,
};

int bus_add_manager_object(sd_bus *bus, Manager *manager) {
    return sd_bus_add_object_vtable(bus, NULL, NSEV_BUS_PATH, NSEV_BUS_INTERFACE, manager_vtable, manager);
}
