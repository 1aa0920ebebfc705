/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"
#include "lib/base/error.h"

/* What is wrong with a domain's XML, for each mechanism and variant. Zeroed, nothing is. */
typedef struct Findings {
    Error problems[_MECHANISM_MAX][_VARIANT_MAX]; /* each rules that choice out */
    Error warnings[_MECHANISM_MAX][_VARIANT_MAX];
    Error general; /* the problems that rule out every choice */
    bool failed;   /* out of memory */
} Findings;

void findings_done(Findings *findings);
void findings_add(Findings *findings, ChoiceSet choices, bool fatal, const char *text);

static inline const StringList *findings_problems(const Findings *findings, Choice choice) {
    return &findings->problems[choice.mechanism][choice.variant].reasons;
}
