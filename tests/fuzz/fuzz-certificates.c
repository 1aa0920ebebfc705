/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* X.509 certificates, revocation lists and the certificate table. No input may lead to AMD's root. */

#include <openssl/err.h>

#include "lib/attest/verify.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const Report report = {.version = {3}, .signature_algorithm = {1}, .chip_id = {1}};
    _cleanup_(endorsement_done) Endorsement endorsement = {0};
    _cleanup_(error_done) Error error = {0};
    _cleanup_checks_ Checks checks = {0};
    _cleanup_blob_ Blob blob = {0};
    bool complete;

    ERR_clear_error();
    if (!accepted(blob_decode(FUZZ_SOURCE, data, size, &blob, &error), &error) ||
        !accepted(bundle_add(&endorsement.given, FUZZ_SOURCE, &blob, &error), &error))
        return 0;

    endorsement_choose(&endorsement, &report);
    ensure(report_check(&report, &endorsement, &(ReportDemands){0}, &(Expectation){0}, &checks, &complete,
                        &error) == 0);
    ensure(!complete || checks_verdict(&checks, &error) == REFUSAL_UNVERIFIED);

    _cleanup_json_ json_t *shown = checks_to_json(&checks, false);
    ensure(shown);
    return 0;
}
