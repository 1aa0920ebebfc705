/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/deploy/attest.h"

#include "cli/common/client.h"
#include "cli/deploy/remembered.h"
#include "cli/tenant/certificates.h"
#include "cli/tenant/checks.h"
#include "cli/tenant/report-options.h"
#include "cli/tenant/verification.h"
#include "lib/backend/table.h"
#include "lib/base/clock.h"

#define SOURCE "the deployment's domain"

/* All that a launch is held to. One of the last two is used, by mechanism. */
typedef struct Wanted {
    bool passthrough;
    Verification verification;
    Expectation own;
    EvidenceDemands vouched;
} Wanted;

static void wanted_done(Wanted *wanted) {
    verification_done(&wanted->verification);
    expectation_done(&wanted->own);
    evidence_demands_done(&wanted->vouched);
}

void proof_done(Proof *proof) {
    json_decref(proof->statement);
    json_decref(proof->result);
    *proof = (Proof){0};
}

static int use_own_copies(const Deployment *deployment, LaunchPlan *plan) {
    int r = launch_plan_set(&plan->firmware, deployment_file(deployment, "firmware").text);

    keep_first(&r, launch_plan_set(&plan->kernel, deployment_file(deployment, "kernel").text));
    keep_first(&r, launch_plan_set(&plan->initrd, deployment_file(deployment, "initrd").text));
    return r;
}

static int expect_own_report(const Deployment *deployment, Expectation *ret, Error *error) {
    Target target = {.host = {DEFAULT_BACKEND, .cbitpos = AMOUNT_UNKNOWN}, .settings = default_settings};

    int r = launch_plan_from_xml(SOURCE, member_text(deployment->record, "xml"), NULL, VARIANT_SNP, &target,
                                 &ret->plan, error);
    if (r == 0)
        r = use_own_copies(deployment, &ret->plan);
    if (r == 0)
        r = launch_image_load(&ret->plan, &ret->image, error);
    return r != 0 ? r : launch_digest(&ret->plan, &ret->image, &ret->digest, error);
}

static int expect_evidence(const Deployment *deployment, EvidenceDemands *ret, Error *error) {
    _cleanup_(launch_plan_done) LaunchPlan plan = {0};

    ret->l1_digest.size = trusted_l1_option.value ? SHA384_SIZE : 0;

    int r = option_get_hex(&trusted_l1_option, SHA384_SIZE, SHA384_SIZE, ret->l1_digest.bytes, error);
    if (r == 0)
        r = evidence_expect_domain(ret, SOURCE, member_text(deployment->record, "xml"), &default_settings,
                                   &plan, error);
    if (r == 0)
        r = use_own_copies(deployment, &plan);
    return r != 0 ? r : evidence_expect_inputs(ret, &plan, error);
}

/* Without any of the other required checks, the key could go to the host itself. */
static int read_wanted(const Deployment *deployment, Wanted *ret, Error *error) {
    Option *const *const inputs[_REQUIRED_MAX] = {
        [REQUIRED_REVOCATION] = OPTION_LIST(&crl_option), [REQUIRED_MIN_TCB] = OPTION_LIST(&min_tcb_option)};

    int r =
        checks_read_skip(&waive_option, REQUIRED_BIT(REQUIRED_REVOCATION) | REQUIRED_BIT(REQUIRED_MIN_TCB),
                         inputs, &ret->verification.checks, error);
    keep_first(&r, remembered_mechanism(&ret->passthrough, error));
    keep_first(&r, ret->passthrough ? expect_evidence(deployment, &ret->vouched, error)
                                    : expect_own_report(deployment, &ret->own, error));
    return r;
}

int attestation_check_options(const Deployment *deployment, Error *error) {
    _cleanup_(wanted_done) Wanted wanted = {0};

    int r = read_wanted(deployment, &wanted, error);
    return r != 0 ? r : verification_read(&wanted.verification, error);
}

/* With a nonce, the reply is also L1's evidence. */
static int call(const Conversation *conversation, json_t *request, const char *nonce, json_t **ret,
                Error *error) {
    _cleanup_json_ json_t *taken = request;
    _cleanup_free_ char *message = json_dumps(taken, JSON_COMPACT | JSON_ENSURE_ASCII);

    while (message) {
        _cleanup_(error_done) Error attempt = {0};

        int r = client_call(CALL_QUERY, "AskGuest", ret, &attempt, "stss",
                            member_text(conversation->deployment->record, "uuid"), conversation->launch,
                            message, nonce);
        if (r != REFUSAL_BUSY || clock_usec(CLOCK_MONOTONIC) > conversation->deadline_usec) {
            error_extend(error, &attempt.reasons);
            return r;
        }
        usleep(USEC_PER_SEC / 2);
    }
    return -ENOMEM;
}

static int parse_answer(const char *text, json_t **ret, Error *error) {
    *ret = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_object(*ret))
        return refuse(error, REFUSAL_UNVERIFIED,
                      "the answer is not that of a guest from 'nsevctl image build'");
    if (json_object_get(*ret, "error"))
        return refuse(error, REFUSAL_UNVERIFIED, "the guest says: %.500s", member_text(*ret, "error"));
    return 0;
}

int conversation_ask(const Conversation *conversation, json_t *request, json_t **ret, Error *error) {
    _cleanup_json_ json_t *reply = NULL;

    int r = call(conversation, request, "", &reply, error);
    return r != 0 ? r : parse_answer(member_text(reply, "answer"), ret, error);
}

static int read_report(json_t *answer, Verification *verification, Report *ret, Error *error) {
    _cleanup_blob_ Blob report = {0}, table = {0};

    if (!json_object_get(answer, "report"))
        return refuse(error, REFUSAL_UNVERIFIED,
                      "the guest gets no report from a Secure Processor, so it is not running under SNP");

    int r = blob_from_base64("the guest's report", member_text(answer, "report"), &report, error);
    if (r == 0)
        r = report_parse("the guest's report", &report, ret, error);
    if (r == 0)
        r = blob_from_base64("the host's certificates", member_text(answer, "certificates"), &table, error);
    if (r == 0)
        r = verification_add_table(verification, "the host's certificates", &table, error);
    return r > 0 ? REFUSAL_UNVERIFIED : r;
}

/* The host's record proves nothing, but can name the input that differs. */
static void fetch_record(const Conversation *conversation, Expectation *expectation) {
    _cleanup_json_ json_t *record = NULL;

    client_call(CALL_QUERY, "GetLaunch", &record, NO_REASONS, "st",
                member_text(conversation->deployment->record, "uuid"), conversation->launch);
    expectation->record.inputs = json_incref(json_object_get(record, "inputs"));
}

static int verify_own_report(const Conversation *conversation, Wanted *wanted, const Nonce *challenge,
                             json_t *reply, json_t **ret_answer, json_t **ret, Error *error) {
    Verification *verification = &wanted->verification;
    Report report;

    int r = parse_answer(member_text(reply, "answer"), ret_answer, error);
    if (r == 0)
        r = read_report(*ret_answer, verification, &report, error);
    if (r == 0)
        r = verification_read(verification, error);
    if (r == 0)
        r = statement_bind(challenge->bytes, member_text(*ret_answer, "statement"),
                           verification->required.report_data, error);
    if (r != 0)
        return r;
    verification->required.has_report_data = true;
    if (memcmp(report.measurement, wanted->own.digest.bytes, sizeof(report.measurement)) != 0)
        fetch_record(conversation, &wanted->own);

    r = verification_check_report(verification, &report, &wanted->own, ret, error);
    if (member_is(member_find(*ret, "checks", "name", "report-data"), "result",
                  check_result_names[CHECK_FAILED]))
        error_add(error,
                  "the host has replayed an old report, or changed the guest's SSH host key or unlock key");
    if (member_is(member_find(*ret, "checks", "name", "host-data"), "result",
                  check_result_names[CHECK_FAILED]))
        error_add(error, "the host has launched the guest with other SSH keys or settings than yours");
    return r;
}

/* Only the answer inside the record counts, since that is what L1 has had signed. */
static int verify_evidence(Wanted *wanted, const Nonce *challenge, json_t *reply, json_t **ret_answer,
                           json_t **ret, Error *error) {
    _cleanup_(passthrough_evidence_done) PassthroughEvidence evidence = {0};
    _cleanup_free_ char *text = json_dumps(reply, 0);
    Verification *verification = &wanted->verification;

    wanted->vouched.nonce = *challenge;

    int r = text ? passthrough_evidence_parse("L1's evidence", &(Blob){(uint8_t *)text, strlen(text)},
                                              &evidence, error)
                 : -ENOMEM;
    if (r == 0)
        r = verification_add_table(verification, "the host's certificates", &evidence.certificates, error);
    if (r != 0)
        return r > 0 ? REFUSAL_UNVERIFIED : r;

    r = verification_read(verification, error);
    if (r == 0)
        r = verification_check_evidence(verification, &evidence, &wanted->vouched, ret, error);
    return r != 0 ? r : parse_answer(member_text(evidence.record, "answer"), ret_answer, error);
}

int conversation_attest(const Conversation *conversation, Proof *ret, Error *error) {
    _cleanup_json_ json_t *reply = NULL, *answer = NULL;
    _cleanup_(wanted_done) Wanted wanted = {0};
    Nonce challenge = {.size = CHALLENGE_SIZE};

    int r = read_wanted(conversation->deployment, &wanted, error);
    if (r != 0 || (r = random_bytes(challenge.bytes, challenge.size, error)) != 0)
        return r;

    HexText hex = hex_format(challenge.bytes, challenge.size);
    r = call(conversation, json_pack("{s:s, s:s}", "request", "attest", "challenge", hex.text),
             wanted.passthrough ? hex.text : "", &reply, error);
    if (r == 0)
        r = wanted.passthrough
                ? verify_evidence(&wanted, &challenge, reply, &answer, &ret->result, error)
                : verify_own_report(conversation, &wanted, &challenge, reply, &answer, &ret->result, error);
    return r != 0 ? r : parse_answer(member_text(answer, "statement"), &ret->statement, error);
}
