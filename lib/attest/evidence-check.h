/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/attest/evidence.h"
#include "lib/attest/verify.h"

/* What a tenant expects of a passthrough guest and of the L1 that vouches for it. */
typedef struct EvidenceDemands {
    Nonce nonce;
    Digest l1_digest; /* of size 0 for none */
    bool allow_debug; /* of L1, and so of the guest */
    uint64_t launch;  /* or 0 for any */
    json_t *record;   /* the members that the record must have, or NULL */
    bool needs_own_key;
} EvidenceDemands;

void evidence_demands_done(EvidenceDemands *demands);

/* Expects the guest that a domain's XML describes, rendered or not, and gives the plan of its launch. */
int evidence_expect_domain(EvidenceDemands *demands, const char *source, const char *xml,
                           const Settings *settings, LaunchPlan *ret, Error *error);
/* Expects a plan's inputs, for which it reads the files. */
int evidence_expect_inputs(EvidenceDemands *demands, const LaunchPlan *plan, Error *error);

/* Adds all the checks but those of report_check_origin(), with no I/O. */
int evidence_check(const PassthroughEvidence *evidence, const EvidenceDemands *demands, Checks *checks,
                   Error *error);
