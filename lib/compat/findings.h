/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/choice.h"
#include "lib/base/error.h"

/* What is wrong with a domain's XML, for each choice. Zeroed, nothing is. */
typedef struct Findings {
    Error problems[ELEMENTSOF(all_choices)]; /* each rules the choice out */
    Error warnings[ELEMENTSOF(all_choices)];
    Error general; /* the problems that rule out every choice */
} Findings;

void findings_done(Findings *findings);
void findings_add(Findings *findings, ChoiceSet choices, bool fatal, const char *text);
bool findings_failed(const Findings *findings);

const StringList *findings_problems(const Findings *findings, Choice choice);
const StringList *findings_warnings(const Findings *findings, Choice choice);
