/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The table at the end of a firmware image. Whatever is accepted must be safe to measure. */

#include "lib/attest/digest.h"
#include "lib/attest/expectation.h"
#include "tests/fuzz/fuzz.h"

/* Beyond this, a digest only takes longer. */
#define SECTION_BYTES_MAX MIB

static bool is_quick(const FirmwareTable *table) {
    uint64_t total = 0;

    for (size_t i = 0; i < table->n_sections; i++)
        total += table->sections[i].area.size;
    return total <= SECTION_BYTES_MAX;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const Blob exact = {(uint8_t *)data, size};
    _cleanup_(launch_image_done) LaunchImage image = {0};
    _cleanup_(error_done) Error error = {0};

    if (!accepted(firmware_refuse_known_holes(FUZZ_SOURCE, &exact, &error), &error) ||
        !accepted(firmware_table_parse(FUZZ_SOURCE, &exact, &image.table, &error), &error) ||
        !is_quick(&image.table))
        return 0;

    /* The input is the image's end, so that a short one will do. */
    image.firmware.size = (size / GUEST_PAGE_SIZE + 1) * GUEST_PAGE_SIZE;
    ensure((image.firmware.bytes = calloc(image.firmware.size, 1)));
    memcpy(image.firmware.bytes + image.firmware.size - size, data, size);

    for (Variant variant = VARIANT_SEV; variant <= VARIANT_SNP; variant++)
        for (int hashes = 0; hashes <= 1; hashes++) {
            LaunchPlan plan = {
                .variant = variant, .firmware = FUZZ_SOURCE, .kernel_hashes = hashes, .vcpus = 3};
            Digest digest;

            if (accepted(launch_image_check(&plan, &image, &error), &error))
                ensure(launch_digest(&plan, &image, &digest, &error) == 0 &&
                       digest.size == digest_size(variant));
        }
    return 0;
}
