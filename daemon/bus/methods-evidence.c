/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* L1 vouches for one of its SNP passthrough guests. */

#include "daemon/bus/errand.h"
#include "daemon/bus/methods.h"
#include "daemon/launch-record.h"
#include "daemon/reconcile.h"
#include "lib/attest/evidence.h"
#include "lib/sev/guest-device.h"

/* They wait their turn for the Secure Processor, which L0 may make slow. */
#define EVIDENCE_CALLS_MAX 32

static int add_report(Errand *errand, VirtCall *call) {
    Guest guest;

    int r = launch_check_present(errand->manager, &call->uuid, errand->launch, &guest, &call->error);
    return r != 0 ? r : errand_add_reply(errand, call);
}

static void note_failure(Errand *errand, const VirtCall *call) {
    if (call->result == OWN_REPORTS_LOST)
        errand->manager->l1_reports_lost = true;
}

static int ask_for_report(Manager *manager, sd_bus_message *message, const Guest *guest,
                          const char *report_data, json_t *result, Error *error) {
    if (manager->evidence_calls == EVIDENCE_CALLS_MAX)
        return refuse(error, REFUSAL_BUSY, "%d requests for evidence are waiting already; try again",
                      EVIDENCE_CALLS_MAX);

    Errand errand = {manager,
                     message,
                     result,
                     &manager->evidence_calls,
                     guest->launches,
                     .finish = add_report,
                     .note_failure = note_failure};
    return errand_submit(&errand, VIRT_L1_REPORT, &guest->uuid, report_data);
}

static int read_request(Manager *manager, sd_bus_message *request, bool stale, Guest *ret_guest,
                        Nonce *ret_nonce, Error *error) {
    const char *nonce;
    uint64_t number;
    Caller caller;
    Guest named;

    int r = bus_read_launch(manager, request, &caller, &named, &number, error);
    if (r == 0)
        r = MIN_OF(sd_bus_message_read(request, "s", &nonce), 0);
    if (r == 0)
        r = nonce_parse("the nonce", nonce, ret_nonce, error);
    if (r != 0)
        return r;
    if (stale)
        return refuse(
            error, REFUSAL_BUSY,
            "nsevd is not in step with libvirt, so it cannot say that the guest still runs; try again");
    return launch_check_present(manager, &named.uuid, number, ret_guest, error);
}

static int give_evidence(Manager *manager, sd_bus_message *request, bool stale, Error *error) {
    uint8_t report_data[REPORT_DATA_SIZE];
    _cleanup_free_ char *record = NULL;
    Nonce nonce;
    Guest guest;

    int r = read_request(manager, request, stale, &guest, &nonce, error);
    if (r == 0)
        r = launch_record_vouch(manager, &guest, &record, error);
    if (r == 0)
        r = evidence_bind(&nonce, record, report_data, error);
    if (r != 0)
        return r;

    bool rehearse = manager->target.rehearse;
    _cleanup_json_ json_t *result =
        json_pack("{s:i, s:s, s:s*}", "format", 1, "record", record, "no_report",
                  rehearse ? "this is a rehearsal, which has no Secure Processor" : NULL);
    if (!result)
        return -ENOMEM;
    if (!rehearse)
        return ask_for_report(manager, request, &guest, HEX_OF(report_data), result, error);
    bus_reply(request, 0, result, error);
    return 0;
}

static void answer_evidence(Manager *manager, sd_bus_message *request, bool stale) {
    _cleanup_(error_done) Error error = {0};

    int r = give_evidence(manager, request, stale, &error);
    if (r != 0)
        bus_reply(request, r, NULL, &error);
}

static void await_evidence(Manager *manager, sd_bus_message *request) {
    reconcile_wait_and_ping(manager, request, JOB_PATIENCE_SEC, answer_evidence);
}

DEFINE_METHOD(bus_method_evidence) {
    return bus_authorize(manager, request, ACTION_MANAGE_GUESTS, await_evidence);
}
