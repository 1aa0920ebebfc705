/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * An SNP report in any spelling, or a passthrough guest's evidence. With no certificate, every check must
 * cope with it and none may prove it.
 */

#include "lib/attest/evidence-check.h"
#include "lib/sev/bundle.h"
#include "tests/fuzz/fuzz.h"

static void ensure_round_trip(const Blob *blob) {
    _cleanup_free_ char *text = base64_format(blob->bytes, blob->size);
    _cleanup_(error_done) Error error = {0};
    _cleanup_blob_ Blob again = {0};

    ensure(text && blob_from_base64(FUZZ_SOURCE, text, &again, &error) == 0);
    ensure(again.size == blob->size && memcmp(again.bytes, blob->bytes, blob->size) == 0);
}

static void check_as_evidence(const Blob *raw) {
    _cleanup_(evidence_demands_done) EvidenceDemands demands = {
        .l1_digest.size = SHA384_SIZE,
        .record = json_pack("{s:s, s:{s:i}}", "name", "guest", "inputs", "vcpus", 1),
    };
    _cleanup_(passthrough_evidence_done) PassthroughEvidence evidence = {0};
    _cleanup_(error_done) Error error = {0};
    _cleanup_checks_ Checks checks = {0};

    if (!accepted(passthrough_evidence_parse(FUZZ_SOURCE, raw, &evidence, &error), &error))
        return;
    ensure(evidence_check(&evidence, &demands, &checks, &error) == 0);
    ensure(checks_verdict(&checks, &error) == REFUSAL_UNVERIFIED);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const ReportDemands demands = {.has_report_data = true, .has_host_data = true};
    _cleanup_(endorsement_done) Endorsement endorsement = {0};
    _cleanup_(error_done) Error error = {0};
    _cleanup_checks_ Checks checks = {0};
    _cleanup_blob_ Blob blob = {0};
    bool complete = true;
    Report report;

    check_as_evidence(&(Blob){(uint8_t *)data, size});
    if (!accepted(blob_decode(FUZZ_SOURCE, data, size, &blob, &error), &error))
        return 0;
    ensure_round_trip(&blob);

    Unwrapped parts = report_unwrap(&blob);
    if (!accepted(report_parse(FUZZ_SOURCE, &parts.report, &report, &error), &error))
        return 0;

    endorsement_choose(&endorsement, &report);
    ensure(report_check(&report, &endorsement, &demands, &(Expectation){.digest.size = SHA384_SIZE}, &checks,
                        &complete, &error) == 0);
    ensure(!complete && checks_verdict(&checks, &error) >= 0);

    _cleanup_json_ json_t *shown = report_to_json(&report, endorsement.product);
    ensure(shown);
    return 0;
}
