/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "guest/agent.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "guest/grant.h"
#include "guest/port.h"
#include "lib/base/file.h"
#include "lib/sev/guest-device.h"

typedef struct Agent {
    Progress *progress;
    int grants;
    EVP_PKEY *key; /* of this launch alone */
    uint8_t public_key[X25519_SIZE];
    Error damage;
} Agent;

static bool find_address(char ret[static INET_ADDRSTRLEN]) {
    _cleanup_close_ int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "eth0"};

    return ioctl(fd, SIOCGIFADDR, &request) == 0 &&
           inet_ntop(AF_INET, &((struct sockaddr_in *)&request.ifr_addr)->sin_addr, ret, INET_ADDRSTRLEN);
}

/* Connecting would have sshd start a process, and log a failure. */
static bool ssh_is_listening(void) {
    _cleanup_free_ char *ipv4 = NULL, *ipv6 = NULL;

    file_read_all("/proc/net/tcp", 16 * MIB, &ipv4);
    file_read_all("/proc/net/tcp6", 16 * MIB, &ipv6);
    return (ipv4 && strstr(ipv4, ":0016 00000000:0000 0A")) ||
           (ipv6 && strstr(ipv6, ":0016 00000000000000000000000000000000:0000 0A"));
}

static int tell_status(Agent *agent, json_t **ret) {
    Progress *progress = agent->progress;
    InitState state = progress->state;
    char address[INET_ADDRSTRLEN];

    bool has_address = state == INIT_BOOTING && find_address(address);
    if (state == INIT_BOOTING && agent->damage.reasons.count == 0)
        progress_find_damage(progress, false, &agent->damage);
    *ret = json_pack("{s:s, s:s*, s:s*, s:s*}", "state",
                     init_state_names[has_address && ssh_is_listening() ? INIT_READY : state], "address",
                     has_address ? address : NULL, "cause", state == INIT_FAILED ? progress->cause : NULL,
                     "damage", agent->damage.reasons.count > 0 ? agent->damage.reasons.items[0] : NULL);
    return 0;
}

static void add_base64(json_t **object, const char *key, const void *bytes, size_t size) {
    _cleanup_free_ char *text = base64_format(bytes, size);

    json_build_member(object, key, json_string(text));
}

/* The report data is always a hash of our own statement, so nobody gets a report that vouches for other keys.
 */
static int attest(Agent *agent, json_t *request, json_t **ret, Error *error) {
    InitState state = agent->progress->state;
    uint8_t report_data[REPORT_DATA_SIZE];
    _cleanup_blob_ Blob challenge = {0};
    static OwnReport own;

    int r = blob_from_hex("the challenge", member_text(request, "challenge"), &challenge, error);
    if (r != 0 || challenge.size != CHALLENGE_SIZE)
        return r != 0 ? r : refuse(error, REFUSAL_INVALID, "a challenge has %d bytes", CHALLENGE_SIZE);

    _cleanup_json_ json_t *facts =
        json_pack("{s:s, s:s, s:s*}", "state", init_state_names[state], "key", HEX_OF(agent->public_key),
                  "host_key", state == INIT_BOOTING ? agent->progress->host_key : NULL);
    _cleanup_free_ char *statement = json_dumps(facts, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!statement)
        return -ENOMEM;
    *ret = json_pack("{s:s}", "statement", statement);

    /* A passthrough guest gets no report. L1 vouches for its answer instead. */
    if (file_is_absent(GUEST_DEVICE))
        return 0;
    r = statement_bind(challenge.bytes, statement, report_data, error);
    if (r != 0 || (r = own_report_get(report_data, &own, error)) != 0)
        return r;
    add_base64(ret, "report", &own.report, REPORT_SIZE);
    if (!bytes_are_zero(own.certificates, sizeof(own.certificates)))
        add_base64(ret, "certificates", own.certificates, sizeof(own.certificates));
    return 0;
}

/* A tenant who missed the answer may ask again. */
static int unlock(Agent *agent, json_t *request, json_t **ret, Error *error) {
    _cleanup_free_ char *text = NULL;
    static Grant grant;

    if (agent->progress->state != INIT_LOCKED)
        return tell_status(agent, ret);

    int r = box_open(agent->key, member_text(request, "box"), &text, error);
    if (r != 0)
        return r;
    r = grant_read(text, &grant, error);
    if (r == 0) {
        agent->progress->state = INIT_UNLOCKING;
        EVP_PKEY_free(TAKE_PTR(agent->key));
        r = fd_write_all(agent->grants, &grant, sizeof(grant));
    }
    OPENSSL_cleanse(text, strlen(text));
    disk_key_done(&grant.key);
    return r != 0 ? r : tell_status(agent, ret);
}

static char *answer(const char *message, void *agent) {
    _cleanup_json_ json_t *request = json_loads(message, 0, NULL), *result = NULL;
    _cleanup_(error_done) Error error = {0};

    int r = member_is(request, "request", "status")   ? tell_status(agent, &result)
            : member_is(request, "request", "attest") ? attest(agent, request, &result, &error)
            : member_is(request, "request", "unlock")
                ? unlock(agent, request, &result, &error)
                : refuse(&error, REFUSAL_INVALID, "the requests are status, attest and unlock");
    if (r != 0) {
        _cleanup_free_ char *text = error_text(&error, r, "; ");

        json_decref(result);
        result = json_pack("{s:s}", "error", text);
    }
    return json_dumps(result, JSON_COMPACT | JSON_ENSURE_ASCII);
}

int agent_run(Progress *progress, int grants, Error *error) {
    Agent agent = {progress, grants, .key = NULL};

    int r = box_key_new(&agent.key, agent.public_key, error);
    return r != 0 ? r : port_serve(answer, &agent, error);
}
