/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Host facts, settings and policy. Whatever one of the readers accepts must be safe to decide with. */

#include "lib/backend/table.h"
#include "lib/base/input.h"
#include "policy/admission.h"
#include "tests/fuzz/fuzz.h"

static const char plain_host[] =
    "{\"format\": 1, \"stack\": \"upstream\", \"rmp_mib\": 65536, \"virtualization\": {\"variants\": [\"sev\", "
    "\"sev-snp\"], \"asid_max\": 16, \"asid_min_sev\": 8, \"memory_mib\": 65536}}";
static const char plain_policy[] = "{\"format\": 1, \"rules\": [{}]}";
static const char guest[] = "<domain type='kvm'><name>guest</name><memory unit='GiB'>3</memory>"
                            "<os><type>hvm</type><kernel>/k</kernel></os></domain>";

static void decide(const Policy *policy, const Target *target) {
    static const RequestOptions options = {.values[REQUEST_L1] = "trusted"};
    _cleanup_(admission_done) Admission admission = {0};
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(error_done) Error error = {0};

    ensure(domain_parse_request("guest", guest, &options, &domain, &error) == 0);
    ensure(admission_run(policy, target, domain, &admission) == 0);
    if (admission.verdict.refusal == 0)
        ensure(host_offers(&target->host, admission.verdict.protection.choice));
    else
        ensure(admission.verdict.reasons.count > 0);
}

static int reply_with(void *text, _unused_ const char *command, char **ret_reply) {
    return (*ret_reply = strdup(text)) ? 0 : -ENOMEM;
}

static bool confirms(Choice choice, bool debug, char *reply) {
    Inquiry inquiry = {.monitor = reply_with, .guest = reply, .choice = choice, .debug = debug};

    ensure(backends[0]->hypervisor->confirm(&inquiry) == 0);
    free(inquiry.answer);
    return inquiry.confirmed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_(policy_done) Policy policy = {0};
    _cleanup_free_ char *text = NULL;
    Target target = {.settings = default_settings};

    if (!accepted(input_decode(FUZZ_SOURCE, (const char *)data, size, &text, &error), &error))
        return 0;

    bool is_host = accepted(host_facts_parse(backends, FUZZ_SOURCE, text, &target.host, &error), &error);
    bool is_settings = accepted(settings_parse(FUZZ_SOURCE, text, &target.settings, &error), &error);
    bool is_policy = accepted(policy_parse(FUZZ_SOURCE, text, &policy, &error), &error);

    /* No reply from QEMU confirms a guest both with debugging and without. */
    FOREACH_CHOICE (choice)
        if (choice->mechanism == MECHANISM_VIRTUALIZATION)
            ensure(!confirms(*choice, true, text) || !confirms(*choice, false, text));
    if (!is_host && !is_settings && !is_policy)
        return 0;

    ensure(is_host || host_facts_parse(backends, "host", plain_host, &target.host, &error) == 0);
    ensure(is_policy || policy_parse("policy", plain_policy, &policy, &error) == 0);
    decide(&policy, &target);
    return 0;
}
