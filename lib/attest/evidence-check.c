/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/evidence-check.h"

#include "lib/attest/launch-inputs.h"

void evidence_demands_done(EvidenceDemands *demands) {
    json_decref(demands->record);
    *demands = (EvidenceDemands){0};
}

/* Takes the members over. */
static int expect_members(EvidenceDemands *demands, json_t *members) {
    if (!demands->record)
        demands->record = json_object();
    return json_object_update_new(demands->record, members) < 0 ? -ENOMEM : 0;
}

/* XML with no request may have been given one by nsevctl's options, so it rules nothing out by default. */
static bool needs_own_key(const Domain *domain) {
    const Request *request = &domain->request;

    return domain->owner_security.variant != VARIANT_NONE ||
           (domain->managed && (!request->trusts_l1 || request->mechanism == MECHANISM_VIRTUALIZATION ||
                                request->attestation == ATTESTATION_HARDWARE));
}

int evidence_expect_domain(EvidenceDemands *demands, const char *source, const char *xml,
                           const Settings *settings, LaunchPlan *ret, Error *error) {
    _cleanup_(domain_freep) Domain *domain = NULL;

    int r = domain_parse_request(source, xml, NULL, &domain, error);
    if (r == 0)
        r = launch_plan_from_rendered(domain, VARIANT_SNP, ret, error);
    if (r == 0 && !ret->firmware && !domain_is_paravirtual(domain))
        r = launch_plan_set(&ret->firmware, settings->passthrough_firmware);
    if (r != 0)
        return r;

    demands->needs_own_key = needs_own_key(domain);
    return expect_members(demands, json_pack("{s:s, s:s*, s:I}", "name", domain->name, "uuid",
                                             *domain->uuid.text ? domain->uuid.text : NULL, "memory_mib",
                                             (json_int_t)domain->size.memory_mib));
}

int evidence_expect_inputs(EvidenceDemands *demands, const LaunchPlan *plan, Error *error) {
    if (!plan->kernel)
        return refuse(
            error, REFUSAL_INVALID,
            "a passthrough guest boots a kernel directly; give the domain a <kernel>, or give --kernel");

    _cleanup_json_ json_t *inputs = launch_inputs_new(plan);
    int r = inputs ? launch_inputs_add_plan(inputs, plan, error) : -ENOMEM;
    return r != 0 ? r : expect_members(demands, json_pack("{s:O}", "inputs", inputs));
}

static void check_l1(const Report *report, const Digest *expected, Checks *checks) {
    if (expected->size == 0)
        checks_warn(checks,
                    "nothing shows who L1 is, so anybody with an SNP guest could have made this evidence");
    if (!checks_require(checks, REQUIRED_L1_MEASUREMENT))
        return;
    if (expected->size == 0)
        check_not_made(checks, "l1-measurement", "any SNP guest could pose as L1; give --l1-measurement");
    else if (memcmp(expected->bytes, report->measurement, sizeof(report->measurement)) != 0)
        check_failed(checks, "l1-measurement", "the report has %.96s, but %.96s was expected",
                     HEX_OF(report->measurement), HEX_OF(expected->bytes));
    else
        check_passed(checks, "l1-measurement", "L1 was launched with the given digest");
}

static int check_binding(const PassthroughEvidence *evidence, const Nonce *nonce, Checks *checks,
                         Error *error) {
    uint8_t expected[REPORT_DATA_SIZE];

    int r = evidence_bind(nonce, evidence->record_text, expected, error);
    if (r != 0)
        return r;
    if (memcmp(expected, evidence->report.report_data, sizeof(expected)) != 0)
        check_failed(
            checks, "binding",
            "the report is not for this nonce and record; it is an old one, or the record was changed");
    else
        check_passed(checks, "binding", "L1 asked for the report with this nonce and record");
    return 0;
}

static void check_launch(json_t *record, const EvidenceDemands *demands, Checks *checks) {
    uint64_t number = member_number(record, "launch");

    if (!member_is(record, "mechanism", mechanism_names[MECHANISM_PASSTHROUGH]) ||
        !member_is(record, "variant", variant_names[VARIANT_SNP]))
        check_failed(checks, "launch", "the record is not that of an SNP passthrough guest");
    else if (!json_is_false(json_object_get(record, "rehearsal")))
        check_failed(checks, "launch", "the record is that of a rehearsal, where nothing is encrypted");
    else if (!json_is_false(json_object_get(record, "void")))
        check_failed(checks, "launch", "launch %" PRIu64 " had ended, which voids its evidence", number);
    else if (demands->launch != 0 && demands->launch != number)
        check_failed(checks, "launch", "the evidence is for launch %" PRIu64 ", not %" PRIu64, number,
                     demands->launch);
    else if (demands->needs_own_key)
        check_failed(checks, "launch", "the domain asks for a key of its own, but this guest has L1's");
    else
        check_passed(checks, "launch", "L1 says that launch %" PRIu64 " is under way, with L1's key", number);
    if (member_is_true(record, "emulated"))
        checks_warn(checks, "L1 says that its machine is emulated, which hides nothing from the real one");
}

static json_t *find_member(json_t *record, const char *parent, const char *key) {
    return json_object_get(parent ? json_object_get(record, parent) : record, key);
}

static void check_guest(json_t *record, json_t *expected, Checks *checks) {
    static const struct {
        const char *parent, *key, *name;
    } compared[] = {
        {NULL, "name", "the name"},
        {NULL, "uuid", "the UUID"},
        {NULL, "memory_mib", "the memory in MiB"},
        {"inputs", "firmware_sha256", "the firmware"},
        {"inputs", "kernel_sha256", "the kernel"},
        {"inputs", "initrd_sha256", "the initrd"},
        {"inputs", "cmdline", "the command line"},
        {"inputs", "vcpus", "the number of vCPUs"},
    };

    if (!checks_require(checks, REQUIRED_GUEST))
        return;
    if (!expected) {
        check_not_made(checks, "guest", "nothing says what the guest should run; give --domain");
        return;
    }
    for (size_t i = 0; i < ELEMENTSOF(compared); i++) {
        json_t *ours = find_member(expected, compared[i].parent, compared[i].key),
               *theirs = find_member(record, compared[i].parent, compared[i].key);

        if (ours && !json_equal(ours, theirs))
            launch_say_difference(compared[i].name, ours, theirs ? theirs : json_null(),
                                  &checks->differences);
    }
    if (checks->differences.count > 0)
        check_failed(checks, "guest", "L1 says that it launched something else");
    else
        check_passed(checks, "guest",
                     "L1 says that it launched the expected firmware, kernel, initrd and command line");
}

int evidence_check(const PassthroughEvidence *evidence, const EvidenceDemands *demands, Checks *checks,
                   Error *error) {
    checks_warn(checks, "this evidence is as good as L1's word: the Secure Processor measured only L1, which "
                        "can read and change the guest");
    expectation_check_policy(&(Expectation){.allow_debug = demands->allow_debug}, VARIANT_SNP,
                             REPORT_NUMBER(&evidence->report, policy), checks);
    check_l1(&evidence->report, &demands->l1_digest, checks);

    int r = check_binding(evidence, &demands->nonce, checks, error);
    check_launch(evidence->record, demands, checks);
    check_guest(evidence->record, demands->record, checks);
    string_list_say(&checks->not_measured, "whatever L1 runs beyond what its own digest covers");
    string_list_say(&checks->not_measured,
                    "the guest's disks, devices and ACPI tables, and all that it loads "
                    "after its initrd");
    return r;
}
