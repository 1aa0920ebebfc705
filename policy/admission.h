/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/domain/domain.h"
#include "lib/domain/rendering.h"
#include "policy/decide.h"

/* Joins the compatibility checks, the decision and rendering, the same way for nsevctl, a definition and a
 * launch. */

typedef enum AdmissionMode {
    /* Could it start now? */
    ADMIT_NOW,
    /* The same, without rendering it, which the start does. */
    ADMIT_RESERVATION,
    /* Could it start some day? A definition holds nothing, so a pool that is full today is only a warning. */
    ADMIT_DEFINITION,
    /* The same, but a mechanism that the XML already sets up stays while it is allowed. */
    ADMIT_STORED_DEFINITION,
    /* Could it start now with the mechanism that the XML sets up? */
    ADMIT_AS_WRITTEN,
} AdmissionMode;

/* Whether a claim may follow, so that what other guests hold counts in full. */
static inline bool admission_is_for_now(AdmissionMode mode) {
    return mode != ADMIT_DEFINITION && mode != ADMIT_STORED_DEFINITION;
}

typedef struct Admission {
    Verdict verdict;
    Rendering rendering; /* if admitted, and not only reserved */
} Admission;

void admission_done(Admission *admission);

/*
 * Decides about a domain that its back end has checked. Like policy_decide(), it fails only on a fault. An
 * admitted domain is rendered in place, unless it is only reserved.
 */
int admission_decide(const Policy *policy, const Target *target, const Usage *usage, Domain *domain,
                     const Compatibility *compatibility, AdmissionMode mode, Admission *ret);
/* Checks and decides, on an empty host. It reads the guest's files, and so may block. */
int admission_run(const Policy *policy, const Target *target, Domain *domain, Admission *ret);

/* Returns the verdict as a result: 0, or its refusal with the reasons. */
int admission_result(const Admission *admission, Error *error);

json_t *admission_to_json(const Admission *admission, const Target *target, const Domain *domain,
                          bool with_xml);
