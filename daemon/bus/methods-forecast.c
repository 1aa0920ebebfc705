/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What would happen at a guest's next launch, or under another policy. Nothing here changes anything. */

#include "daemon/bus/errand.h"
#include "daemon/bus/methods.h"
#include "daemon/launch-record.h"
#include "daemon/launch.h"
#include "daemon/reconcile.h"
#include "daemon/status.h"
#include "lib/attest/launch-inputs.h"
#include "lib/base/input.h"
#include "lib/base/text.h"

/* Each has a worker hash a kernel and an initrd. */
#define FORECAST_CALLS_MAX 2

static int set_forecast(Errand *errand, const StringList *reasons, const StringList *unseen,
                        const StringList *changed) {
    json_t *members = json_pack("{s:b, s:o, s:o, s:o}", "admitted", reasons->count == 0, "reasons",
                                json_from_string_list(reasons), "unseen_files", json_from_string_list(unseen),
                                "changed_inputs", json_from_string_list(changed));

    return json_object_update_new(errand->result, members) < 0 ? -ENOMEM : 0;
}

static int compare_with_last_launch(Errand *errand, VirtCall *call) {
    _cleanup_json_ json_t *next = json_loads(call->reply, 0, NULL), *last = NULL;
    _cleanup_(string_list_done) StringList changed = {0};
    _cleanup_(error_done) Error unrecorded = {0};
    Guest guest;

    int r = next ? status_find_guest(errand->manager, call->uuid.text, &guest, &call->error) : -ENOMEM;
    if (r != 0)
        return r;
    r = launch_record_read(errand->manager, &guest, 0, &last, &unrecorded);
    if (r < 0)
        return r;
    if (last)
        launch_record_changes(last, next, &changed);
    return set_forecast(errand, &(StringList){0}, &call->names, &changed);
}

/* As the hook will, which is stricter about files, but on an empty host: a shortage passes. */
static int judge_launch(Manager *manager, const char *rendered_xml, Error *error) {
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;

    int r = domain_parse_request(LIBVIRT_XML_SOURCE, rendered_xml, NULL, &domain, error);
    if (r == 0)
        r = admission_run(&manager->policy, &manager->target, &(Usage){0}, domain, ADMIT_AS_WRITTEN,
                          &admission);
    return r != 0 ? r : admission_result(&admission, error);
}

static int judge_definition(Errand *errand, VirtCall *call) {
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(error_done) Error refusal = {0};
    _cleanup_free_ char *draft = NULL;

    if (!call->info.stored_xml)
        return refuse(&call->error, REFUSAL_NOT_FOUND,
                      "libvirt has no definition of the guest, so it has no next launch");

    int r = domain_parse_request(LIBVIRT_XML_SOURCE, call->info.stored_xml, NULL, &domain, &refusal);
    if (r == 0 && !domain->managed)
        r = refuse(
            &refusal, REFUSAL_UNFIT,
            "its stored definition has lost <nsev:guest>, so nothing would guard its next start; run 'nsevctl adopt'");
    if (r == 0)
        r = manager_admit(errand->manager, domain, ADMIT_STORED_DEFINITION, &admission, &refusal);
    if (r == 0)
        r = admission_result(&admission, &refusal);
    if (r == 0)
        r = judge_launch(errand->manager, admission.rendering.xml, &refusal);
    if (r == 0)
        r = launch_record_foresee(admission.rendering.xml, admission.verdict.protection, &draft, &refusal);
    if (r != 0)
        return r < 0 ? r : set_forecast(errand, &refusal.reasons, &(StringList){0}, &(StringList){0});
    return errand_continue(errand, VIRT_READ_FILES, &call->uuid, draft, compare_with_last_launch);
}

static int begin_forecast(Manager *manager, sd_bus_message *request, Error *error) {
    const char *name;
    Guest guest;

    int r = sd_bus_message_read(request, "s", &name);
    if (r >= 0)
        r = status_find_guest(manager, name, &guest, error);
    if (r != 0)
        return r;
    if (manager->forecast_calls >= FORECAST_CALLS_MAX)
        return refuse(error, REFUSAL_BUSY, "other forecasts are under way; try again");

    _cleanup_json_ json_t *result = json_pack("{s:s, s:s}", "name", guest.name, "uuid", guest.uuid.text);
    Errand errand = {manager, request, result, &manager->forecast_calls, .finish = judge_definition};
    return errand_submit(&errand, VIRT_INSPECT, &guest.uuid, NULL);
}

typedef struct PolicyTrial {
    Manager *manager;
    Policy policy;
    json_t *refused;
} PolicyTrial;

/* The ledger has all that a policy looks at, so what is wrong with a guest's XML or files does not count. */
static int judge_claim(const Guest *guest, void *userdata, Error *error) {
    static const Findings no_findings;
    _cleanup_(verdict_done) Verdict verdict = {0};
    _cleanup_(usage_done) Usage usage = {0};
    Choice choice = guest->protection.choice;
    PolicyTrial *trial = userdata;
    Demand demand = {
        .request = {.trusts_l1 = true, .variant = choice.variant, .min_variant = VARIANT_SEV},
        .memory_mib = guest->memory_mib,
        .vcpus = guest->vcpus,
        .only = choice.mechanism,
        .findings = &no_findings,
        .l1.asids = guest->nested_asids,
        .debug_location = guest->protection.debug && choice.mechanism == MECHANISM_VIRTUALIZATION
                              ? "<launchSecurity>"
                              : NULL,
    };

    if (guest->state == GUEST_DEFINED || choice.mechanism == MECHANISM_NONE)
        return 0;
    TEXT_COPY(demand.request.tenant, guest->tenant);

    int r = ledger_read_usage(trial->manager->ledger, &guest->uuid, guest->tenant, &usage, error);
    /* Nor does a pool that others have overdrawn. */
    usage.used = (Amounts){0};
    usage.n_ranges = 0;
    if (r == 0)
        r = policy_decide(&trial->policy, &trial->manager->target, &usage, &demand, &verdict);
    if (r != 0 || (verdict.refusal != REFUSAL_POLICY && verdict.refusal != REFUSAL_QUOTA))
        return r;

    json_t *entry = json_pack("{s:s, s:s, s:s, s:s, s:o}", "name", guest->name, "uuid", guest->uuid.text,
                              "tenant", guest->tenant, "error", result_to_error_name(verdict.refusal),
                              "reasons", json_from_string_list(&verdict.reasons));
    return json_array_append_new(trial->refused, entry) < 0 ? -ENOMEM : 0;
}

static int try_policy(Manager *manager, sd_bus_message *request, bool stale, Error *error) {
    _cleanup_json_ json_t *refused = json_array(), *result = NULL;
    PolicyTrial trial = {.manager = manager, .refused = refused};
    _cleanup_free_ char *text = NULL;
    const char *given;
    Amounts unmanaged;

    int r = sd_bus_message_read(request, "s", &given);
    if (r >= 0)
        r = input_from_string("policy", given, &text, error);
    if (r == 0)
        r = policy_parse("policy", text, &trial.policy, error);
    if (r == 0)
        r = ledger_list_guests(manager->ledger, judge_claim, &trial, error);
    if (r == 0)
        r = ledger_read_unmanaged(manager->ledger, &unmanaged, error);
    if (r == 0) {
        result = json_pack("{s:O, s:b, s:b}", "guests", refused, "refuses_unmanaged",
                           trial.policy.refuse_unmanaged &&
                               memcmp(&unmanaged, &(Amounts){0}, sizeof(unmanaged)) != 0,
                           "stale", stale);
        bus_reply(request, 0, result, error);
    }
    policy_done(&trial.policy);
    return r;
}

static void answer_forecast(Manager *manager, sd_bus_message *request, bool stale) {
    _cleanup_(error_done) Error error = {0};

    int r = method_is(request, "TryPolicy") ? try_policy(manager, request, stale, &error)
                                            : begin_forecast(manager, request, &error);
    if (r != 0)
        bus_reply(request, r, NULL, &error);
}

static void await_forecast(Manager *manager, sd_bus_message *request) {
    reconcile_wait(manager, request, JOB_PATIENCE_SEC, answer_forecast);
}

DEFINE_METHOD(bus_method_forecast) {
    return bus_authorize(manager, request, ACTION_MANAGE_HOST, await_forecast);
}
