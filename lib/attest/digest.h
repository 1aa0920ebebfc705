/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/launch-plan.h"
#include "lib/sev/crypto.h"
#include "lib/sev/firmware.h"

/* The launch digest: what the Secure Processor computes over all that is put into a guest before it runs. */
typedef struct Digest {
    uint8_t bytes[SHA384_SIZE];
    size_t size; /* SHA-256's for SEV and ES */
} Digest;

static inline size_t digest_size(Variant variant) {
    return variant == VARIANT_SNP ? SHA384_SIZE : SHA256_SIZE;
}

typedef struct KernelHashes {
    uint8_t cmdline[SHA256_SIZE];
    uint8_t initrd[SHA256_SIZE];
    uint8_t kernel[SHA256_SIZE];
} KernelHashes;

/* What is in the files that a plan names. */
typedef struct LaunchImage {
    Blob firmware;
    bool firmware_is_mapped;
    FirmwareTable table;
    KernelHashes hashes; /* only if the plan has them measured */
} LaunchImage;

void launch_image_done(LaunchImage *image);

/* Refuses a plan that QEMU would, or whose digest cannot be known. */
int launch_image_load(const LaunchPlan *plan, LaunchImage *ret, Error *error);
/* The part of that which judges the firmware's table. */
int launch_image_check(const LaunchPlan *plan, const LaunchImage *image, Error *error);

int launch_digest(const LaunchPlan *plan, const LaunchImage *image, Digest *ret, Error *error);
