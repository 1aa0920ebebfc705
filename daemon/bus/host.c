/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/handlers.h"

#include "daemon/core/drain.h"
#include "daemon/core/host.h"
#include "daemon/core/preflight.h"
#include "daemon/core/runtime-check.h"
#include "daemon/core/undrain.h"
#include "daemon/ledger/usage.h"
#include "lib/base/input.h"
#include "lib/base/text.h"

#define RECONCILE_PATIENCE_SEC 120.0

static void answer_unless_failed(BusRequest *request, int r, const Error *error) {
    if (request_take(request, r, error) != 0)
        request_fail(request, r);
    else
        request_run(request, request_answer);
}

/* Also handles Uncordon, which has no `reason` argument. A NULL reason lifts the cordon. */
int method_cordon(BusRequest *request) {
    int r = host_set_cordon(request->core, request->arguments.reason, &request->error);

    put_bool(request_result(request), "cordoned", request->core->cordon);
    put_string(request_result(request), "cordon_reason", request->core->cordon);
    return r != 0 ? r : request_answer(request);
}

static void on_drained(void *request, int r, const Error *error, const StringList *remaining) {
    put_bool(request_result(request), "cordoned", true);
    put_strings(request_result(request), "remaining", remaining);
    answer_unless_failed(request, r, error);
}

int method_drain(BusRequest *request) {
    DrainOrder order = {request->arguments.reason, request->arguments.timeout_sec,
                        request->method->flags & FORCED, on_drained, request};

    return drain_begin(request->core, &order, &request->error);
}

/* The reasons may quote a tenant's XML, which an operator who is not root may not read. */
static void on_start_tried(void *userdata, const JobOrder *guest, int r, const Error *error) {
    BusRequest *request = userdata;
    Writer *writer = request_result(request);

    IN_DICTIONARY (writer, NULL) {
        put_string(writer, "name", guest->name);
        put_string(writer, "uuid", guest->uuid.text);
        put_string(writer, "error", r != 0 ? result_to_error_name(r) : NULL);
        put_strings(writer, "reasons",
                    r != 0 && caller_acts_for(&request->caller, guest->tenant) ? &error->reasons
                                                                               : &(StringList){0});
    }
}

static void on_undrained(void *request, int r, const Error *error) {
    close_member(request_result(request), "guests");
    put_bool(request_result(request), "cordoned", false);
    answer_unless_failed(request, r, error);
}

int method_undrain(BusRequest *request) {
    open_list(request_result(request), "guests");
    return undrain_begin(request->core, &(UndrainOrder){on_start_tried, on_undrained, request},
                         &request->error);
}

int method_reload(BusRequest *request) {
    int r = host_reload_policy(request->core, &request->error);

    put_number(request_result(request), "n_rules", request->core->policy.n_rules);
    put_strings(request_result(request), "warnings", &request->core->policy.warnings);
    return r != 0 ? r : request_answer(request);
}

static int answer_reconciled(BusRequest *request) {
    _cleanup_(string_list_done) StringList warnings = {0};

    if (*request->stale)
        return refuse(&request->error, request->core->link == LINK_DOWN ? REFUSAL_UNREACHABLE : REFUSAL_BUSY,
                      "nsevd could not compare every guest with libvirt: %s; see 'journalctl -u nsevd'",
                      request->stale);
    runtime_check_say_unanswered(request->core, &warnings);
    put_staleness(request);
    put_strings(request_result(request), "warnings", &warnings);
    return request_answer(request);
}

/* Starts a new comparison, because one that is under way may have missed what the caller has just done. */
int method_reconcile(BusRequest *request) {
    reconcile_now(request->core);
    return request_wait(request, RECONCILE_PATIENCE_SEC, false, answer_reconciled);
}

static void on_preflight(void *request, int r, const Error *error, const Preflight *preflight) {
    Writer *writer = request_result(request);

    put_bool(writer, "admitted", preflight->refusal.reasons.count == 0);
    put_strings(writer, "reasons", &preflight->refusal.reasons);
    put_strings(writer, "unseen_files", &preflight->unseen_files);
    put_strings(writer, "changed_inputs", &preflight->changed_inputs);
    answer_unless_failed(request, r, error);
}

int method_forecast(BusRequest *request) {
    put_string(request_result(request), "name", request->guest.name);
    put_string(request_result(request), "uuid", request->guest.uuid.text);
    return preflight_launch(request->core, &request->guest.uuid, on_preflight, request);
}

static void put_refusal(const Guest *guest, const Verdict *verdict, void *writer) {
    IN_DICTIONARY (writer, NULL) {
        put_string(writer, "name", guest->name);
        put_string(writer, "uuid", guest->uuid.text);
        put_string(writer, "tenant", guest->tenant);
        put_string(writer, "error", result_to_error_name(verdict->refusal));
        put_strings(writer, "reasons", &verdict->reasons);
    }
}

int method_try_policy(BusRequest *request) {
    _cleanup_(policy_done) Policy policy = {0};
    Writer *writer = request_result(request);
    _cleanup_free_ char *text = NULL;
    const Target *target = request->core->target;
    Amounts unmanaged, totals = host_pool_totals(&target->host, &target->settings);

    int r = input_from_string("policy", request->arguments.policy, &text, &request->error);
    if (r == 0)
        r = policy_parse("policy", text, &policy, &request->error);
    if (r == 0)
        r = ledger_read_unmanaged(request->core->ledger, &unmanaged, &request->error);
    if (r != 0)
        return r;

    IN_LIST (writer, "guests")
        r = preflight_policy(request->core, &policy, put_refusal, writer, &request->error);
    policy_check_guarantees(&policy, &totals, &policy.warnings);
    put_strings(writer, "warnings", &policy.warnings);
    put_bool(writer, "refuses_unmanaged",
             policy.refuse_unmanaged && memcmp(&unmanaged, &(Amounts){0}, sizeof(unmanaged)) != 0);
    put_staleness(request);
    return r != 0 ? r : request_answer(request);
}

static int answer_domains(BusRequest *request) {
    const DomainList *domains = request->state;
    Writer *writer = request_result(request);

    if (request->call.result != 0)
        return request_take(request, request->call.result, &request->call.error);
    IN_LIST (writer, "domains")
        for (size_t i = 0; i < domains->uuids.count; i++)
            IN_DICTIONARY (writer, NULL) {
                put_escaped(writer, "name", domains->names.items[i]);
                put_string(writer, "uuid", domains->uuids.items[i]);
            }
    return request_answer(request);
}

static void domains_done(void *domains) {
    domain_list_done(domains);
}

int method_list_domains(BusRequest *request) {
    if (!request_new_state(request, sizeof(DomainList), domains_done))
        return -ENOMEM;
    return request_call(request, (Call){.verb = VERB_LIST, .list = request->state}, answer_domains);
}
