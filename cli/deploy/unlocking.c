/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/deploy/unlocking.h"

#include "cli/common/client.h"
#include "cli/common/output.h"
#include "cli/deploy/attest.h"
#include "cli/deploy/remembered.h"
#include "cli/deploy/ssh.h"
#include "cli/tenant/checks.h"
#include "lib/base/clock.h"

#define WAIT_DEFAULT_SEC 600
/* A call may wait for SSH to log in, for polkit, and for a disk. */
#define PATIENCE_SEC 120

OPTION(wait_option, "wait", "SECONDS", "How long a guest may take to boot or shut down (default: 600)");

int unlocking_prepare(const Deployment *deployment, Error *error) {
    client_patience_sec = PATIENCE_SEC;

    int r = remembered_apply(json_object_get(deployment->record, "options"));
    keep_first(&r, option_get_number(&wait_option, 1, TIMEOUT_MAX_SEC, &(uint64_t){0}, error));
    return r != 0 ? r : options_require(OPTION_LIST(&host_option), error);
}

uint64_t unlocking_wait_sec(void) {
    uint64_t seconds = WAIT_DEFAULT_SEC;

    option_get_number(&wait_option, 1, TIMEOUT_MAX_SEC, &seconds, NO_REASONS);
    return seconds;
}

int unlocking_show(const Deployment *deployment, json_t **ret, Error *error) {
    return client_call(CALL_QUERY, "Show", ret, error, "s", member_text(deployment->record, "uuid"));
}

static bool is_in(json_t *answer, InitState state) {
    return member_is(answer, "state", init_state_names[state]);
}

static int seal_grant(const Deployment *deployment, json_t *statement, char **ret, Error *error) {
    _cleanup_disk_key_ DiskKey key = {0};
    _cleanup_blob_ Blob recipient = {0};

    int r = blob_from_hex("the guest's key", member_text(statement, "key"), &recipient, error);
    if (r == 0 && recipient.size != X25519_SIZE)
        r = refuse(error, REFUSAL_INVALID, "the guest's key is not an X25519 key");
    if (r != 0 || (r = deployment_read_key(deployment, &key, error)) != 0)
        return r;

    /* If the guest decided for itself, a host could wipe its disk, and it would start afresh in silence. */
    _cleanup_json_ json_t *grant =
        json_pack("{s:s, s:s, s:b}", "initdata", member_text(deployment->record, "initdata"), "disk_key",
                  HEX_OF(key.bytes), "may_format", !member_is_true(deployment->record, "formatted"));
    _cleanup_free_ char *text = json_dumps(grant, JSON_COMPACT);
    return text ? box_seal(recipient.bytes, text, ret, error) : -ENOMEM;
}

static int note(Deployment *deployment, const char *fact, Error *error) {
    if (member_is_true(deployment->record, fact))
        return 0;

    int r = deployment_set(deployment, fact, json_true());
    return r != 0 ? r : deployment_save(deployment, error);
}

static int release_key(const Conversation *conversation, const Proof *proof, Error *error) {
    _cleanup_json_ json_t *answer = NULL;
    _cleanup_free_ char *box = NULL;

    int r = seal_grant(conversation->deployment, proof->statement, &box, error);
    if (r != 0 || (r = note(conversation->deployment, "released", error)) != 0)
        return r;
    deployment_log(conversation->deployment, "launch %" PRIu64 ": key released, %s %s", conversation->launch,
                   json_object_get(proof->result, "guest") ? "on the word of the L1 with the measurement"
                                                           : "to the guest with the measurement",
                   member_text(proof->result, "measurement"));
    return conversation_ask(conversation, json_pack("{s:s, s:s}", "request", "unlock", "box", box), &answer,
                            error);
}

static int refuse_failure(const Deployment *deployment, json_t *status, Error *error) {
    string_list_say_lines(&error->reasons,
                          member_text(status, is_in(status, INIT_FAILED) ? "cause" : "damage"));
    return refuse(
        error, REFUSAL_UNVERIFIED,
        "the guest cannot be relied on; 'nsevctl undeploy %s' and a new deploy restore its root, and only "
        "a backup restores its data",
        deployment->name);
}

/* A host that forges a status can only keep the guest from running, which it could anyway. */
static int await_ready(const Conversation *conversation, json_t **status, Error *error) {
    for (uint64_t start = clock_usec(CLOCK_MONOTONIC);;) {
        json_decref(TAKE_PTR(*status));

        int r = conversation_ask(conversation, json_pack("{s:s}", "request", "status"), status, error);
        if (r == REFUSAL_BUSY || r == REFUSAL_CONFLICT)
            error_add(
                error,
                "the guest has stopped while it booted, as it does if systemd's own blocks were changed");
        if (r == 0 && (is_in(*status, INIT_BOOTING) || is_in(*status, INIT_READY)))
            r = note(conversation->deployment, "formatted", error);
        if (r == 0 && (is_in(*status, INIT_FAILED) || json_object_get(*status, "damage")))
            r = refuse_failure(conversation->deployment, *status, error);
        if (r != 0 || is_in(*status, INIT_READY))
            return r;

        uint64_t now = clock_usec(CLOCK_MONOTONIC);
        if (now > conversation->deadline_usec)
            return refuse(
                error, REFUSAL_BUSY,
                "the guest is still %.20s, with %s; try again, or build its image with --console to see why",
                member_text(*status, "state"),
                json_object_get(*status, "address") ? "no sshd on port 22" : "no address");
        /* Each question costs the guest some exits. */
        usleep((useconds_t)MIN_OF(USEC_PER_SEC / 2 + (now - start) / 8, 5 * USEC_PER_SEC));
    }
}

static int attest(const Conversation *conversation, Proof *proof, Error *error) {
    proof_done(proof);
    return conversation_attest(conversation, proof, error);
}

static int unlock_launch(const Conversation *conversation, Proof *proof, bool *ret_released,
                         json_t **ret_status, Error *error) {
    int r = attest(conversation, proof, error);

    *ret_released = r == 0 && is_in(proof->statement, INIT_LOCKED);
    if (*ret_released)
        r = release_key(conversation, proof, error);
    if (r == 0)
        r = await_ready(conversation, ret_status, error);
    /* The host key is on the data disk, so only a later report can have it. */
    if (r == 0 && !json_object_get(proof->statement, "host_key"))
        r = attest(conversation, proof, error);
    if (r == 0 && !json_object_get(proof->statement, "host_key"))
        return refuse(error, REFUSAL_UNVERIFIED,
                      "the host says that the guest is ready, and the guest that it is not");
    return r != 0 ? r
                  : ssh_pin(conversation->deployment, member_text(proof->statement, "host_key"),
                            member_text(*ret_status, "address"), host_option.value, error);
}

int unlock_guest(Deployment *deployment, json_t *guest, json_t **ret, Error *error) {
    Conversation conversation = {deployment, member_number(guest, "launches"),
                                 clock_usec(CLOCK_MONOTONIC) + unlocking_wait_sec() * USEC_PER_SEC};
    _cleanup_(proof_done) Proof proof = {0};
    _cleanup_json_ json_t *status = NULL;
    bool released = false;

    int r = unlock_launch(&conversation, &proof, &released, &status, error);
    const char *host_key = member_text(proof.statement, "host_key");
    _cleanup_free_ char *why = r != 0 ? error_text(error, r, "; ") : NULL;
    if (r != 0)
        deployment_log(deployment, "launch %" PRIu64 ": %s: %s", conversation.launch,
                       released ? "no login" : "no key released", why ? why : "");
    else
        deployment_log(deployment, "launch %" PRIu64 ": %s, with the host key %s", conversation.launch,
                       released ? "running" : "unlocked already", host_key);

    *ret = json_pack("{s:s, s:s, s:s, s:I, s:b, s:b, s:O*, s:s*, s:s*}", "name", deployment->name, "uuid",
                     member_text(deployment->record, "uuid"), "host", host_option.value, "launch",
                     (json_int_t)conversation.launch, "l1", as_l1_option.value != NULL, "key_released",
                     released, "verification", proof.result, "address",
                     r == 0 ? member_text(status, "address") : NULL, "host_key", r == 0 ? host_key : NULL);
    return *ret ? r : -ENOMEM;
}

void print_unlocked(json_t *result) {
    json_t *verification = json_object_get(result, "verification");
    const char *name = member_text(result, "name"), *measurement = member_text(verification, "measurement");

    if (!json_object_get(result, "host_key"))
        return;
    print_warnings(verification);
    if (member_count(verification, "skipped") > 0)
        print_line(stderr, STYLE_WARNING, "turned off with --skip: %s",
                   member_words(verification, "skipped").text);
    print_line(stdout, STYLE_GOOD, "%s is attested and unlocked on %s.", name, member_text(result, "host"));
    if (json_object_get(verification, "guest"))
        printf("The proof is L1's word. L1 can read and change the guest, and its measurement is %s.\n",
               measurement);
    else
        printf("The proof is the Secure Processor's report, with the measurement %s.\n", measurement);
    if (member_is_true(result, "l1"))
        puts("Give that to the tenants of passthrough guests, for --l1-measurement.");
    printf("Log in with: ssh %s\n", name);
}
