/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The methods that take domain XML. */

#include "daemon/bus/methods.h"
#include "daemon/job.h"
#include "daemon/reconcile.h"
#include "daemon/reservation.h"
#include "daemon/status.h"
#include "lib/base/input.h"
#include "lib/base/text.h"

/* XML is parsed on the loop, so anybody may send only as much as takes no time to speak of. */
#define USER_XML_SIZE_MAX (128 * (size_t)1024)

int bus_read_options(sd_bus_message *request, RequestOptions *options, const char **source, Error *error) {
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
    if (r >= 0)
        r = sd_bus_message_exit_container(request);
    return MIN_OF(r, 0);
}

static int read_domain(Manager *manager, sd_bus_message *request, Caller *ret_caller, Domain **ret,
                       Error *error) {
    _cleanup_free_ char *text = NULL;
    RequestOptions options = {0};
    const char *xml, *source = "xml";
    char label[1024];

    int r = sd_bus_message_read(request, "s", &xml);
    if (r >= 0)
        r = bus_read_options(request, &options, &source, error);
    if (r == 0)
        r = bus_identify(manager, request, ret_caller, error);
    if (r != 0)
        return r;

    TEXT_COPY(label, source);
    if (!ret_caller->privileged && strlen(xml) > USER_XML_SIZE_MAX)
        return refuse(error, REFUSAL_INVALID, "%s: larger than 128 KiB, the limit for users other than root",
                      label);
    r = input_from_string(label, xml, &text, error);
    return r != 0 ? r : domain_parse_new(label, text, &options, ret, error);
}

/* For the methods that change something. */
static int read_own_domain(Manager *manager, sd_bus_message *request, Caller *ret_caller, Domain **ret,
                           Error *error) {
    int r = read_domain(manager, request, ret_caller, ret, error);

    return r != 0 ? r : caller_bind_domain(ret_caller, *ret, &manager->target, error);
}

DEFINE_METHOD(bus_method_plan) {
    bool render = method_is(request, "Render");
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(error_done) Error error = {0};
    _cleanup_json_ json_t *result = NULL;
    Caller caller;

    int r = read_domain(manager, request, &caller, &domain, &error);
    if (r == 0) {
        domain->files_off_limits = !caller_may_use_files(&caller, domain, &((Manager *)manager)->target);
        r = manager_admit(manager, domain, render ? ADMIT_DEFINITION : ADMIT_NOW, &admission, &error);
    }
    if (r == 0)
        result = admission_to_json(&admission, &((Manager *)manager)->target, domain, render);
    bus_reply(request, r, result, &error);
    return 1;
}

static void submit_definition(Manager *manager, sd_bus_message *request, _unused_ bool stale) {
    JobOrder order = {.kind = method_is(request, "Define") ? OPERATION_DEFINE : OPERATION_CREATE,
                      .stay_paused = method_is(request, "CreatePaused"),
                      .request = request};
    _cleanup_(error_done) Error error = {0};

    int r = read_own_domain(manager, request, &order.caller, &order.domain, &error);
    if (r == 0)
        r = domain_ensure_uuid(order.domain);
    if (r == 0)
        r = reservation_check_newcomer(manager, &order.caller, order.domain, &error);
    if (r == 0) {
        order.uuid = order.domain->uuid;
        order.name = order.domain->name;
        order.tenant = order.domain->request.tenant;
        r = job_submit(manager, &order, &error);
    }
    if (r != 0)
        bus_reply(request, r, NULL, &error);
    domain_free(order.domain);
}

static void await_definition(Manager *manager, sd_bus_message *request) {
    reconcile_wait(manager, request, JOB_PATIENCE_SEC, submit_definition);
}

DEFINE_METHOD(bus_method_define) {
    return bus_authorize(manager, request, ACTION_MANAGE_GUESTS, await_definition);
}

typedef struct Outcome {
    int result;
    Error error;
    json_t *guest;
} Outcome;

static int reserve(Manager *manager, sd_bus_message *request, json_t **ret, Error *error) {
    _cleanup_(domain_freep) Domain *domain = NULL;
    uint32_t lifetime_sec;
    Caller caller;
    Guest guest;

    int r = read_own_domain(manager, request, &caller, &domain, error);
    if (r != 0)
        return r;
    r = sd_bus_message_read(request, "u", &lifetime_sec);
    if (r >= 0)
        r = reservation_make(manager, &caller, domain, lifetime_sec, &guest, error);
    return r != 0 ? r : status_of_guest(manager, &caller, &guest, ret, error);
}

void bus_drop_reservations(Manager *manager) {
    ev_prepare_stop(manager->loop, &manager->reserve_batch.watcher);
    while (manager->reserve_batch.count > 0)
        sd_bus_message_unref(manager->reserve_batch.requests[--manager->reserve_batch.count]);
}

/* The requests that came together share one commit, and none is answered before it is on disk. */
static void commit_reservations(Manager *manager) {
    sd_bus_message **requests = manager->reserve_batch.requests;
    _cleanup_(error_done) Error error = {0};
    Outcome outcomes[RESERVE_BATCH_MAX] = {0};

    int r = ledger_begin(manager->ledger, &error);
    if (r == 0) {
        for (size_t i = 0; i < manager->reserve_batch.count; i++)
            outcomes[i].result = reserve(manager, requests[i], &outcomes[i].guest, &outcomes[i].error);
        r = ledger_end(manager->ledger, 0, &error);
    }

    for (size_t i = 0; i < manager->reserve_batch.count; i++) {
        bus_reply(requests[i], r != 0 ? r : outcomes[i].result, outcomes[i].guest,
                  r != 0 ? &error : &outcomes[i].error);
        json_decref(outcomes[i].guest);
        error_done(&outcomes[i].error);
    }
    bus_drop_reservations(manager);
}

static void on_turn_ended(_unused_ struct ev_loop *loop, ev_prepare *watcher, _unused_ int events) {
    commit_reservations(watcher->data);
}

static void queue_reservation(Manager *manager, sd_bus_message *request) {
    ev_prepare *watcher = &manager->reserve_batch.watcher;

    if (manager->reserve_batch.count == 0) {
        ev_prepare_init(watcher, on_turn_ended);
        /* Ahead of the bus's own, which sends what this leaves. */
        ev_set_priority(watcher, EV_MAXPRI);
        watcher->data = manager;
        ev_prepare_start(manager->loop, watcher);
    }
    manager->reserve_batch.requests[manager->reserve_batch.count++] = sd_bus_message_ref(request);
    if (manager->reserve_batch.count == RESERVE_BATCH_MAX)
        commit_reservations(manager);
}

DEFINE_METHOD(bus_method_reserve) {
    return bus_authorize(manager, request, ACTION_MANAGE_GUESTS, queue_reservation);
}
