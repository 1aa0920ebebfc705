/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/bus/handlers.h"

#include "daemon/core/evidence.h"
#include "daemon/core/job-inject.h"
#include "daemon/core/job-start.h"
#include "daemon/core/launch-record.h"
#include "daemon/core/launch.h"
#include "lib/attest/secret.h"
#include "lib/base/bytes.h"
#include "lib/base/guest-channel.h"

static void certificates_done(void *state) {
    Certificates *certificates = state;

    free(certificates->pdh);
    free(certificates->chain);
    free(certificates->cpu0_id);
}

static int answer_platform(BusRequest *request) {
    const Certificates *certificates = request->state;
    Writer *writer = request_result(request);

    put_number(writer, "format", 1);
    put_bool(writer, "emulated", request->core->target->host.emulated);
    put_string(writer, "pdh", certificates->pdh);
    put_string(writer, "cert_chain", certificates->chain);
    put_string(writer, "cpu0_id", certificates->cpu0_id);
    return request->call.result != 0 ? request_take(request, request->call.result, &request->call.error)
                                     : request_answer(request);
}

int method_get_platform(BusRequest *request) {
    if (!target_encrypts(request->core->target))
        return refuse(&request->error, REFUSAL_UNSUPPORTED,
                      "this is a rehearsal, which has no Secure Processor and so no certificates");
    if (!request_new_state(request, sizeof(Certificates), certificates_done))
        return -ENOMEM;
    return request_call(request, (Call){.verb = VERB_GET_CERTIFICATES, .certificates = request->state},
                        answer_platform);
}

int method_get_launch(BusRequest *request) {
    _cleanup_json_ json_t *record = NULL;

    int r = launch_record_load(request->core, &request->guest, request->arguments.launch, &record,
                               &request->error);
    if (r != 0)
        return r;
    put_json_members(request_result(request), record, NULL);
    return request_answer(request);
}

static void put_base64(Writer *writer, const char *key, const void *bytes, size_t size) {
    _cleanup_free_ char *text = base64_format(bytes, size);

    writer->result = text ? writer->result : -ENOMEM;
    put_string(writer, key, text);
}

static int answer_evidence(BusRequest *request) {
    const OwnReport *own = &((Evidence *)request->state)->report;

    int r = evidence_end(request->core, request->state,
                         request_take(request, request->call.result, &request->call.error), &request->error);
    if (r != 0)
        return r;
    put_base64(request_result(request), "report", &own->report, REPORT_SIZE);
    if (!bytes_are_zero(own->certificates, sizeof(own->certificates)))
        put_base64(request_result(request), "certificates", own->certificates, sizeof(own->certificates));
    return request_answer(request);
}

static void get_report(Call *call) {
    Evidence *evidence = ((BusRequest *)call->userdata)->state;

    call->result = own_report_get(evidence->report_data, &evidence->report, &call->error);
}

static void evidence_done(void *state) {
    Evidence *evidence = state;

    free(evidence->record);
    free(evidence->question.answer);
}

static int refuse_if_stale(BusRequest *request) {
    if (*request->stale)
        return refuse(
            &request->error, REFUSAL_BUSY,
            "nsevd is not in step with libvirt, so it cannot say that the guest still runs; try again");
    return 0;
}

static int vouch(BusRequest *request) {
    Evidence *evidence = request->state;

    int r = refuse_if_stale(request);
    if (r == 0)
        r = evidence_begin(request->core, &request->guest.uuid, request->arguments.launch,
                           request->arguments.nonce, evidence, &request->error);
    if (r != 0)
        return r;

    put_number(request_result(request), "format", 1);
    put_string(request_result(request), "record", evidence->record);
    if (target_encrypts(request->core->target))
        return request_call(request, (Call){.lane = LANE_REPORT, .work = get_report}, answer_evidence);
    put_string(request_result(request), "no_report", "this is a rehearsal, which has no Secure Processor");
    return request_answer(request);
}

int method_get_evidence(BusRequest *request) {
    return request_new_state(request, sizeof(Evidence), evidence_done) ? vouch(request) : -ENOMEM;
}

/* The UUID may have passed to another launch, even another tenant's, while the question was on its way. */
static int pass_answer_on(BusRequest *request) {
    const Evidence *evidence = request->state;
    Guest guest;

    int r = refuse_if_stale(request);
    if (r == 0)
        r = launch_check_present(request->core, &request->guest.uuid, request->arguments.launch, &guest,
                                 &request->error);
    if (r == 0)
        r = caller_check_tenant(&request->caller, guest.tenant, &request->error);
    if (r != 0)
        return r;
    put_string(request_result(request), "answer", evidence->question.answer);
    return *request->arguments.nonce ? vouch(request) : request_answer(request);
}

static int on_guest_answered(BusRequest *request) {
    int r = request_take(request, request->call.result, &request->call.error);

    return r != 0 ? r : request_wait(request, JOB_PATIENCE_SEC, true, pass_answer_on);
}

int method_ask_guest(BusRequest *request) {
    Evidence *evidence = request_new_state(request, sizeof(Evidence), evidence_done);
    Guest guest;

    if (!channel_text_is_valid(request->arguments.message))
        return refuse(&request->error, REFUSAL_INVALID,
                      "a message is one line of up to %d printable ASCII characters", CHANNEL_TEXT_MAX);

    int r = evidence ? refuse_if_stale(request) : -ENOMEM;
    if (r == 0)
        r = launch_check_present(request->core, &request->guest.uuid, request->arguments.launch, &guest,
                                 &request->error);
    if (r != 0)
        return r;
    request->arguments.launch = guest.launches;
    evidence->question.message = request->arguments.message;
    return request_call(request,
                        (Call){VERB_ASK_GUEST, LANE_GUESTS, guest.uuid, .question = &evidence->question},
                        on_guest_answered);
}

/* Decodes the text and encodes it again, so that none of the caller's own text reaches QEMU. */
static int read_base64(const char *name, const char *text, size_t min, size_t max, char **ret, Error *error) {
    _cleanup_blob_ Blob blob = {0};

    int r = strlen(text) <= 2 * max ? blob_from_base64(name, text, &blob, error) : 0;
    if (r == 0 && (blob.size < min || blob.size > max))
        r = refuse(error, REFUSAL_INVALID,
                   "the packet's %s is truncated or oversized; give what 'nsevctl session seal' wrote", name);
    return r != 0 || (*ret = base64_format(blob.bytes, blob.size)) ? r : -ENOMEM;
}

static void secret_done(void *secret) {
    free(((SealedSecret *)secret)->header);
    free(((SealedSecret *)secret)->payload);
}

int method_inject_secret(BusRequest *request) {
    SealedSecret *secret = request_new_state(request, sizeof(SealedSecret), secret_done);
    const Arguments *arguments = &request->arguments;

    int r = secret ? read_base64("header", arguments->header, SECRET_HEADER_SIZE, SECRET_HEADER_SIZE,
                                 &secret->header, &request->error)
                   : -ENOMEM;
    if (r == 0)
        r = read_base64("payload", arguments->payload, AES_IV_SIZE, SECRET_TABLE_SIZE_MAX, &secret->payload,
                        &request->error);
    if (r != 0)
        return r;

    JobOrder order = order_for(request);
    return job_inject(request->core, &order, arguments->launch, secret, &request->error);
}

int method_resume(BusRequest *request) {
    JobOrder order = order_for(request);

    return job_resume(request->core, &order, request->arguments.launch, &request->error);
}
