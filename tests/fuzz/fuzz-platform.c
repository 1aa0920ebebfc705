/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What an SEV or ES host sends a tenant: its certificates, and a launch's measurement. Neither may come out
 * proved. */

#include <openssl/err.h>

#include "lib/attest/document.h"
#include "lib/attest/platform.h"
#include "lib/attest/session.h"
#include "lib/base/input.h"
#include "tests/fuzz/fuzz.h"

static void try_platform(const Blob *input) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_checks_ Checks checks = {0};
    Kds nowhere = {.url = "", .offline = true};
    Platform platform = {0};
    Product product;

    if (!accepted(platform_add_input(&platform, FUZZ_SOURCE, input, &error), &error) ||
        platform_complete(&platform, &nowhere, &error) != 0)
        return;
    ensure(platform_check(&platform, &checks, &product, &error) == 0);
    ensure(checks_verdict(&checks, &error) == REFUSAL_UNVERIFIED);
}

static void try_measurement(const Blob *input) {
    _cleanup_(json_file_done) JsonFile file = {0};
    _cleanup_(error_done) Error error = {0};
    _cleanup_checks_ Checks checks = {0};
    _cleanup_free_ char *text = NULL;
    LaunchMeasurement measurement;

    if (!accepted(input_decode(FUZZ_SOURCE, (const char *)input->bytes, input->size, &text, &error),
                  &error) ||
        !accepted(document_parse(&file, FUZZ_SOURCE, text, &error), &error) ||
        !accepted(launch_measurement_read(&file, &measurement), &error))
        return;

    _cleanup_(expectation_done) Expectation expectation = {.digest.size = SHA256_SIZE};
    if (!accepted(expectation_read_record(&expectation, &file), &error))
        return;
    ensure(launch_measurement_check(&measurement, &(SessionKeys){.tik = {1}}, &expectation, &checks,
                                    &error) == 0);
    ensure(checks_verdict(&checks, &error) == REFUSAL_UNVERIFIED);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const Blob input = {(uint8_t *)data, size};

    ERR_clear_error();
    try_platform(&input);
    try_measurement(&input);
    return 0;
}
