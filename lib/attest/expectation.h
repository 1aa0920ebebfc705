/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/checks.h"
#include "lib/attest/digest.h"

/* What a tenant expects of a launch, under any variant. Zeroed, it expects only a safe policy. */
typedef struct Expectation {
    Digest digest;   /* of size 0 for none */
    LaunchPlan plan; /* what the digest was made from; VARIANT_NONE if it was given as it is */
    LaunchImage image;
    bool allow_debug;

    uint64_t launch; /* the number that the host's record must have, or 0 */

    /* The host's own account of the launch. Zeroed if there is none. */
    struct {
        uint64_t launch;
        bool is_void;
        json_t *inputs;
    } record;
} Expectation;

void expectation_done(Expectation *expectation);

/* Takes what there is of a record in what 'nsevctl launch show --json' printed. */
int expectation_read_record(Expectation *expectation, JsonFile *document);

static inline const LaunchPlan *expectation_plan(const Expectation *expectation) {
    return expectation->plan.variant != VARIANT_NONE ? &expectation->plan : NULL;
}

/* What the Secure Processor says of a launch. */
typedef struct Attested {
    Variant variant;
    uint64_t policy;
    /* SEV and ES give only a MAC of the digest, so an expected one can be tested but not read. */
    int (*has_digest)(const void *evidence, const Digest *digest, bool *ret, Error *error);
    const void *evidence;
    const char *mismatch; /* what to say if it has another */
} Attested;

void expectation_check_policy(const Expectation *expectation, Variant variant, uint64_t policy,
                              Checks *checks);
/* Adds the checks "policy", "measurement", "kernel" and "launch". */
int expectation_check(const Expectation *expectation, const Attested *attested, Checks *checks, Error *error);

/*
 * Refuses firmware that is known to boot other programs than the kernel whose hash it was given.
 * Firmware that passes may still have holes that leave no such trace.
 */
int firmware_refuse_known_holes(const char *source, const Blob *image, Error *error);
